"""The built-in stage: a list of optimiser steps, repeated."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor, nn

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.roles import Loss
from zoo_core.interfaces.stage import Optimiser, Session, Stage, Step, StepOptions, Term


def make_optimiser(settings: Optimiser, weights: list[nn.Parameter]) -> torch.optim.Optimizer:
    if settings.kind == "sgd":
        return torch.optim.SGD(
            weights, settings.rate, settings.betas[0], weight_decay=settings.weight_decay, fused=True
        )
    return torch.optim.Adam(
        weights,
        settings.rate,
        settings.betas,
        weight_decay=settings.weight_decay,
        amsgrad=settings.kind == "amsgrad",
        fused=True,
    )


class Steps(Stage):
    """Each step sums its losses, and updates the parts that it names and the losses' own weights.

    The other parts are in evaluation mode and take no gradients, though gradients pass through them.
    """

    Options = StepOptions
    options: StepOptions

    def iterations(self, session: Session) -> int:
        assert session.batches is not None
        return session.batches.per_epoch(len(session.data))

    @contextmanager
    def running(self, session: Session) -> Iterator[None]:
        steps = self.options.steps.values()
        self._taught = list(dict.fromkeys(slot for step in steps for slot in [*step.update, *step.losses]))
        for slot in self._taught:
            self.parts[slot].begin_stage()
        losses = [self.parts[loss] for step in steps for loss in step.losses]
        asked = any("unseen vectors" in loss.needs(loss.options) for loss in losses)
        self._class_vectors = session.data.class_vectors[: None if asked else session.data.seen]
        trainable = {
            slot: [weight for weight in self.parts[slot].parameters() if weight.requires_grad]
            for slot in self.parts
        }
        named = (name.partition(".") for name in self.options.frozen)
        self._resting = [self.parts[slot].get_submodule(inside) for slot, _, inside in named]
        for module in self._resting:
            module.requires_grad_(False)
        self._weights = {
            slot: [each for each in weights if each.requires_grad] for slot, weights in trainable.items()
        }
        if self.options.fixed_statistics:
            modules = (module for slot in self.parts for module in self.parts[slot].modules())
            self._resting += [
                module for module in modules if isinstance(module, nn.modules.batchnorm._BatchNorm)
            ]
        self._optimisers = {
            slot: make_optimiser(self._settings(slot), self._weights[slot])
            for slot in self._taught
            if self._weights[slot]
        }
        try:
            yield
        finally:
            for slot, weights in trainable.items():
                self.parts[slot].eval().zero_grad()
                for weight in weights:
                    weight.requires_grad_()
            self._optimisers = {}

    def _settings(self, slot: str) -> Optimiser:
        return self.options.optimisers.get(slot, self.options.optimiser)

    def epoch(self, session: Session, epoch: int) -> Iterator[list[Term]]:
        assert session.batches is not None
        decay = self.options.decay ** (epoch // self.options.decay_every)
        for slot, optimiser in self._optimisers.items():
            optimiser.param_groups[0]["lr"] = self._settings(slot).rate * decay
            optimiser.zero_grad()
        stream = session.batches.stream(session.data, session.rng)
        rows, taught = None, None
        for _ in range(self.iterations(session)):
            terms = []
            for name, step in self.options.steps.items():
                if taught is not step:
                    self._teach({*step.update, *step.losses})
                    taught = step
                for _ in range(step.times):
                    rows = next(stream) if step.batch == "fresh" or rows is None else rows
                    terms += self._update(
                        session, name, step, Batch(rows, self._class_vectors, self.parts, epoch)
                    )
            yield terms

    def _teach(self, slots: set[str]) -> None:
        for slot, weights in self._weights.items():
            self.parts[slot].train(slot in slots)
            for weight in weights:
                weight.requires_grad_(slot in slots)
        for module in self._resting:
            module.eval()

    def _update(self, session: Session, name: str, step: Step, batch: Batch) -> list[Term]:
        losses = {slot: cast(Loss, self.parts[slot]) for slot in step.losses}
        weights = {
            slot: session.loss_weights[slot].at(batch.epoch) * loss.factor() for slot, loss in losses.items()
        }
        with session.autocast():
            values: dict[str, Tensor] = {slot: loss(batch).float() for slot, loss in losses.items()}
        total = torch.stack([weights[slot] * value for slot, value in values.items()]).sum()
        if not total.requires_grad:
            raise ZooError(
                f"The step '{name}' trains nothing: its losses ({', '.join(step.losses)}) reach no weight "
                f"of what it updates ({', '.join(step.update)}). Change one of the two."
            )
        total.backward()
        for slot in dict.fromkeys([*step.update, *step.losses]):
            if optimiser := self._optimisers.get(slot):
                optimiser.step()
                if slot not in self.options.accumulate:
                    optimiser.zero_grad()
        with torch.no_grad():
            for slot in dict.fromkeys([*step.update, *step.losses]):
                self.parts[slot].after_update(batch)
        return [Term(name, loss, value.detach(), weights[loss]) for loss, value in values.items()]
