"""Trains one model on one task, stage after stage."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import torch

from zoo_core.data.splits import Task
from zoo_core.interfaces.errors import refuse
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.part import Sizes
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.stage import Batches, Session, Stage
from zoo_core.recipes.check import Wiring
from zoo_core.recipes.recipe import Recipe, part_and_options, weight_of
from zoo_core.registry.plugins import Registry
from zoo_core.training.log import EpochTerms, Write
from zoo_core.training.model import Model
from zoo_core.training.seeds import derive, seeded
from zoo_core.training.upstream import identity, load_or_train


@dataclass(frozen=True)
class Workshop:
    """What stays the same through a run."""

    registry: Registry
    hardware: Hardware
    seed: int
    progress: Progress
    log: Write


class Runner:
    """Holds a `Task`, and so never a row that it will be scored on."""

    def __init__(self, recipe: Recipe, task: Task, shop: Workshop, name: str) -> None:
        self.shop, self.name = shop, name
        classes, attributes = task.class_vectors.shape
        inputs = task.train.inputs
        sizes = Sizes(0 if isinstance(inputs, Photos) else inputs.shape[1], attributes, task.seen, classes)
        self.model = Model(recipe, sizes, shop.registry, shop.seed).to(shop.hardware.device)
        self._refuse_untrained_parts()
        if self.model.upstream:
            self._train_upstream(self.model.upstream, task)
        self.data = self.model.adopt(task, shop.progress)
        self.stages = {slot: self._stage(slot) for slot in recipe.stages}

    def _train_upstream(self, upstream: Model, task: Task) -> None:
        """To its last epoch and on this pass's own task, so that it sees no row or class that is held out."""
        shop, name = self.shop, f"{self.name}, {upstream.recipe.name} features"

        def train() -> Model:
            runner = Runner(upstream.recipe, task, shop, name)
            list(runner.train())
            return runner.model

        key = identity(
            upstream.recipe, shop.registry, task.fingerprint(), shop.seed, shop.hardware.describe()
        )
        if load_or_train(upstream, key, train):
            shop.progress.say(f"{name}: from the cache")
            shop.log({"pass": name, "cached": key})

    def _refuse_untrained_parts(self) -> None:
        wiring = Wiring(self.model.recipe, self.shop.registry)
        problems = [
            f"{reader} reads {wiring.names[slot]}, whose weights no loss trains. "
            f"Add a loss for it, and name it in that step's `update`."
            for slot, reader in wiring.untrained().items()
            if slot != "embedder"
            and any(weight.requires_grad for weight in self.model.parts[slot].parameters())
        ]
        refuse(f"The recipe {self.model.recipe.name} cannot run", problems)

    def _stage(self, slot: str) -> tuple[Stage, Session]:
        recipe, parts, registry = self.model.recipe, self.model.parts, self.shop.registry
        stage, options = part_and_options(registry, "stage", recipe.stages[slot])
        batches = None
        if table := recipe.stages[slot].get("batches"):
            part, drawing = part_and_options(registry, "batches", table)
            batches = cast(Batches, part(drawing, parts))
        weights = {loss: weight_of(table) for loss, table in recipe.losses.items()}
        session = Session(self.data, weights, batches, torch.Generator(), self.shop.hardware.autocast)
        return cast(Stage, stage(options, parts)), session

    @property
    def epochs(self) -> int:
        """The last stage's, which is the one that selection cuts short. 0 if there is no stage."""
        return [0, *(stage.options.epochs for stage, _ in self.stages.values())][-1]

    def candidates(self) -> set[int]:
        """Evenly spaced epochs of the last stage, its last one among them."""
        count = [1, *(stage.options.candidates for stage, _ in self.stages.values())][-1]
        return {-(-self.epochs * number // count) for number in range(1, count + 1)}

    def train(self, epochs: int | None = None, then: float = 0) -> Iterator[int]:
        """Train, pausing after each epoch of the last stage to yield its number (from 1).

        `then` says how much training follows, as a multiple of this, for the estimate of the time left.
        """
        if not self.stages:
            yield 0
            return
        last = list(self.stages)[-1]
        plan = {slot: stage.options.epochs for slot, (stage, _) in self.stages.items()}
        plan[last] = epochs or plan[last]
        total = sum(plan[slot] * stage.iterations(session) for slot, (stage, session) in self.stages.items())
        with self.shop.progress.task(self.name, total, then=round(total * then)) as advance:
            for slot, (stage, session) in self.stages.items():
                with stage.running(session):
                    for epoch in range(plan[slot]):
                        for _ in self._epoch(slot, epoch):
                            advance(1)
                        if slot == last:
                            yield epoch + 1

    def _epoch(self, slot: str, epoch: int) -> Iterator[None]:
        stage, session = self.stages[slot]
        started = time.perf_counter()
        terms = EpochTerms(f"epoch {epoch + 1} (stage '{slot}', {self.name} pass)")
        # Seeded by the epoch, so that what is measured between epochs cannot change the training.
        session.rng.manual_seed(derive(self.shop.seed, "rows", slot, epoch))
        with seeded(derive(self.shop.seed, "noise", slot, epoch), self.model.device):
            for iteration, values in enumerate(stage.epoch(session, epoch)):
                terms.add(iteration, values)
                yield
        losses = terms.means()
        seconds = round(time.perf_counter() - started, 3)
        self.shop.log(
            {"pass": self.name, "stage": slot, "epoch": epoch + 1, "seconds": seconds, "losses": losses}
        )
