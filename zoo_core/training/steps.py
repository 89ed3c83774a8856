"""The built-in stage: a list of optimiser steps, repeated."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from zoo_core.interfaces.batch import Batch, Rows
from zoo_core.interfaces.descent import Descent
from zoo_core.interfaces.errors import NotFinite, ZooError
from zoo_core.interfaces.roles import Loss
from zoo_core.interfaces.stage import Session, Stage, Step, StepOptions, Term
from zoo_core.training.replay import Recorder, Replays


class Steps(Stage):
    """Each step sums its losses, and updates the parts that it names and the losses' own weights.

    The other parts are in evaluation mode and take no gradients, though gradients pass through them.

    Shapes: a batch for each step -> a scalar for each loss.
    Source: this project.
    """

    class Options(StepOptions):
        pass

    options: StepOptions
    recorder: Recorder | None = None  # set by the trainer, if every part is capturable

    def iterations(self, session: Session) -> int:
        assert session.batches is not None
        return session.batches.per_epoch(len(session.data))

    @contextmanager
    def running(self, session: Session) -> Iterator[None]:
        options, parts = self.options, self.parts
        updated = dict.fromkeys(slot for step in options.steps.values() for slot in step.updated)
        for slot in updated:
            parts[slot].begin_stage()
        asked = any("unseen vectors" in parts[slot].needs(parts[slot].options) for slot in updated)
        self._class_vectors = session.data.class_vectors[: None if asked else session.data.seen]

        trainable = [weight for slot in parts for weight in parts[slot].parameters() if weight.requires_grad]
        self._frozen = [
            parts[slot].get_submodule(inside)
            for slot, _, inside in (name.partition(".") for name in options.frozen)
        ]
        for module in self._frozen:
            module.requires_grad_(False)
        if options.fixed_statistics:
            modules = (module for slot in parts for module in parts[slot].modules())
            self._frozen += [
                module for module in modules if isinstance(module, nn.modules.batchnorm._BatchNorm)
            ]
        self._weights = {
            slot: [each for each in parts[slot].parameters() if each.requires_grad] for slot in parts
        }
        self.optimisers = {
            slot: Descent(self._weights[slot], options.optimisers.get(slot, options.optimiser))
            for slot in updated
        }
        # Whether an accumulated gradient is there yet changes the operations, and torch's classes count on the host.
        plain = options.accumulate or not all(each.settings.fused for each in self.optimisers.values())
        self._replays = Replays(self.recorder) if self.recorder and not plain else None
        try:
            yield
        finally:
            self.optimisers, self._replays = {}, None
            for slot in parts:
                parts[slot].eval().zero_grad()
            for weight in trainable:
                weight.requires_grad_()

    def begin_epoch(self, session: Session, epoch: int, done: int) -> None:
        assert session.batches is not None
        self._epoch = epoch
        self._current: Step | None = None
        for optimiser in self.optimisers.values():
            optimiser.begin_epoch(epoch, self.options.epochs)
            optimiser.rate *= self.options.decay ** (epoch // self.options.decay_every)
            if not done:
                optimiser.zero_grad()
        if self._replays:
            rates = [optimiser.rate for optimiser in self.optimisers.values()]
            self._replays.hold([*rates, *(weight.at(epoch) for weight in session.loss_weights.values())])
        self._stream = session.batches.stream(session.data, session.rng)
        for _ in range(done):
            list(self._draws())

    def _draws(self) -> Iterator[Rows]:
        """The rows of each of an iteration's updates."""
        rows = None
        for _, step in self._updates():
            rows = next(self._stream) if step.batch == "fresh" or rows is None else rows
            yield rows

    def _updates(self) -> list[tuple[str, Step]]:
        return [(name, step) for name, step in self.options.steps.items() for _ in range(step.times)]

    def iterate(self, session: Session) -> list[Term]:
        if not self._replays:
            return self._iterate_on(session, self._draws())
        phases = tuple(self.parts[slot].replay_phase(self._epoch) for slot in self.parts)
        return self._replays.run(partial(self._iterate_on, session), list(self._draws()), phases)

    def _iterate_on(self, session: Session, drawn: Iterable[Rows]) -> list[Term]:
        terms = []
        for (name, step), rows in zip(self._updates(), drawn, strict=True):
            self._switch_to(step)
            terms += self._update(
                session,
                name,
                step,
                Batch(rows, self._class_vectors, self.parts, self._epoch, session.data.unlabelled),
            )
        return terms

    def _switch_to(self, step: Step) -> None:
        if step is self._current:
            return
        self._current = step
        for slot, weights in self._weights.items():
            self.parts[slot].train(slot in step.updated)
            for weight in weights:
                weight.requires_grad = slot in step.updated
        for module in self._frozen:
            module.eval()

    def _update(self, session: Session, name: str, step: Step, batch: Batch) -> list[Term]:
        losses = {slot: cast(Loss, self.parts[slot]) for slot in step.losses}
        weights = [
            session.loss_weights[slot].at(batch.epoch) * loss.factor() for slot, loss in losses.items()
        ]
        with session.autocast():
            values = [self.parts.checked(slot, loss(batch), ()).float() for slot, loss in losses.items()]
        terms = [Term(name, *term) for term in zip(losses, map(Tensor.detach, values), weights, strict=True)]
        total = torch.stack([weight * value for weight, value in zip(weights, values, strict=True)]).sum()
        # A GPU's terms are read later, so as not to stall it.
        if total.is_cpu and not self._replays and not total.isfinite():
            term = next((term for term in terms if not term.value.isfinite()), terms[0])
            raise NotFinite(name, term.loss, float(term.value * term.weight), batch.first_not_finite())
        if not total.requires_grad:
            raise ZooError(
                f"The step '{name}' trains nothing: its losses ({', '.join(step.losses)}) reach no weight "
                f"of what it updates ({', '.join(step.update)}). Change one of the two."
            )
        total.backward()
        for slot in step.updated:
            self.optimisers[slot].step()
            if slot not in self.options.accumulate:
                self.optimisers[slot].zero_grad()
        with torch.no_grad():
            for slot in step.updated:
                self.parts[slot].after_update(batch)
        return terms
