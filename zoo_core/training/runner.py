"""Trains one model on one task, stage after stage."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch import Tensor

from zoo_core.data.splits import Task
from zoo_core.interfaces.errors import NotFinite, ZooError, some
from zoo_core.interfaces.hardware import Hardware, fast_cuda
from zoo_core.interfaces.part import Sizes
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import FinalClassifier, Scaler
from zoo_core.interfaces.stage import Batches, Session, Stage
from zoo_core.interfaces.tensors import prefixed, under
from zoo_core.recipes.recipe import Recipe, part_and_options, weight_of
from zoo_core.registry.plugins import Registry
from zoo_core.training.checkpoints import Checkpoints, Place
from zoo_core.training.log import EpochTerms, Write
from zoo_core.training.model import Model
from zoo_core.training.replay import CudaGraphs, Recorder
from zoo_core.training.seeds import derive, reseed, seeded
from zoo_core.training.steps import Steps
from zoo_core.training.upstream import Identities, load_or_train


@dataclass(frozen=True)
class Workshop:
    """What stays the same through a run."""

    registry: Registry
    hardware: Hardware
    seed: int
    progress: Progress
    log: Write = lambda record: None
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    recorder: Recorder | None = None  # in place of CUDA's graphs, which `fast_cuda` turns on


class Runner:
    """Holds a `Task`, and so never a row that it will be scored on."""

    def __init__(self, recipe: Recipe, task: Task, shop: Workshop, name: str, key: str = "") -> None:
        """`name` is the pass's. A checkpoint is taken up only under the `key` that it was saved with."""
        self.shop, self.name, self._checkpoint = shop, name, f"{name} {key}".strip()
        classes, attributes = task.class_vectors.shape
        inputs = task.train.inputs
        sizes = Sizes(0 if isinstance(inputs, Photos) else inputs.shape[1], attributes, task.seen, classes)
        self.model = Model(recipe, sizes, shop.registry, shop.seed).to(shop.hardware.device)
        self.model.refuse_untrained_parts()
        self._found = shop.checkpoints.load(self._checkpoint)
        weights = under("model", self._found[1])
        if weights:  # fitted again on other hardware, the front would give other rows than these weights know
            with self._fitting_checkpoint():
                self.model.take_front(weights)
        elif self.model.upstream:
            self._train_upstream(self.model.upstream, task)
        self.data = self.model.adopt(task, shop.progress, fitted=bool(weights))
        self.stages = {slot: self._stage(slot) for slot in recipe.stages}
        self.place = Place()
        self.kept: dict[str, Tensor] = {}  # what the caller has found between epochs; checkpoints hold it

    def log(self, record: dict[str, Any]) -> None:
        self.place.log.append({"pass": self.name} | record)
        self.shop.log(self.place.log[-1])

    def _train_upstream(self, upstream: Model, task: Task) -> None:
        """To its last epoch and on this pass's own task, so that it sees no row or class that is held out."""
        shop, name = self.shop, f"{self.name}, {upstream.recipe.name} features"

        def train() -> Model:
            runner = Runner(upstream.recipe, task, shop, name, key)
            if upstream.learns("embedder"):  # nothing else reaches the next recipe
                list(runner.train())
            return runner.model

        key = Identities(shop.registry).of(
            upstream.recipe, task.fingerprint(), shop.seed, shop.hardware.describe(), torch.__version__
        )
        if load_or_train(upstream, key, train):
            shop.progress.say(f"{name}: from the cache")
            shop.log({"pass": name, "cached": key})

    def _stage(self, slot: str) -> tuple[Stage, Session]:
        recipe, parts, registry = self.model.recipe, self.model.parts, self.shop.registry
        stage, options = part_and_options(registry, "stage", recipe.stages[slot])
        batches = None
        if table := recipe.stages[slot].get("batches"):
            part, drawing = part_and_options(registry, "batches", table)
            batches = cast(Batches, part(drawing, parts))
        weights = {loss: weight_of(table) for loss, table in recipe.losses.items()}
        session = Session(self.data, weights, batches, torch.Generator(), self.shop.hardware.autocast)
        with seeded(derive(self.shop.seed, "start", slot), self.model.device):
            built = cast(Stage, stage(options, parts).to(self.model.device))
        if isinstance(built, Steps):
            built.recorder = self._recorder(slot, batches)
        return built, session

    def _recorder(self, stage: str, batches: Batches | None) -> Recorder | None:
        if not (self.shop.recorder or fast_cuda(self.model.device)):
            return None
        parts = self.model.parts
        trained = [slot for slot in parts if not isinstance(parts[slot], Scaler | FinalClassifier)]
        plain = [parts.describe(slot) for slot in trained if not parts[slot].capturable]
        plain += [] if batches and batches.capturable else ["batches"]
        if plain:
            self.shop.progress.say(
                f"Stage '{stage}' runs without CUDA graphs. Not capturable: {some(plain)}."
            )
            return None
        return self.shop.recorder or CudaGraphs()

    @property
    def epochs(self) -> int:
        """The last stage's, which is the one that selection cuts short. 0 if there is no stage."""
        return [0, *(stage.options.epochs for stage, _ in self.stages.values())][-1]

    def candidates(self) -> set[int]:
        """Evenly spaced epochs of the last stage, its last one among them."""
        count = [1, *(stage.options.candidates for stage, _ in self.stages.values())][-1]
        return {-(-self.epochs * number // count) for number in range(1, count + 1)}

    def train(self, epochs: int | None = None, then: float = 0) -> Generator[int, None, None]:
        """Train, pausing after each epoch of the last stage to yield its number (from 1).

        `then` says how much training follows, as a multiple of this, for the estimate of the time left.
        """
        if not self.stages:
            yield 0
            return
        plan = [stage.options.epochs for stage, _ in self.stages.values()]
        plan[-1] = epochs or plan[-1]
        saved = self._resume(plan)
        place, checkpoints = self.place, self.shop.checkpoints
        lengths = [stage.iterations(session) for stage, session in self.stages.values()]
        work = [count * length for count, length in zip(plan, lengths, strict=True)]
        left = sum(work[place.stage :]) - place.epoch * lengths[place.stage] - place.iteration
        with (
            self.shop.progress.task(self.name, left, then=round(sum(work) * then)) as advance,
            checkpoints.holding_signals(),
        ):
            for number, (slot, (stage, session)) in list(enumerate(self.stages.items()))[place.stage :]:
                with seeded(derive(self.shop.seed, "run", slot), self.model.device), stage.running(session):
                    if saved:
                        self._restore(stage, saved)
                        saved = {}
                    else:
                        place.stage, place.epoch = number, 0
                    while place.epoch < plan[number]:
                        self._epoch(slot, advance)
                        if number == len(plan) - 1:
                            yield place.epoch
                    if number == len(plan) - 1 and left and checkpoints.keep_ends:
                        self._save(stage)

    def _resume(self, plan: list[int]) -> dict[str, Tensor]:
        """Take up the pass's checkpoint, unless it is past the end that is wanted now."""
        (place, saved), self._found = self._found, (Place(), {})
        if not saved or (place.epoch, place.iteration) > (plan[place.stage], 0):
            return {}
        self.place, self.kept = place, under("kept", saved)
        for record in place.log:
            self.shop.log(record)
        return saved

    def _states(self, stage: Stage) -> dict[str, Any]:
        optimisers = {f"optimiser.{name}": optimiser for name, optimiser in stage.optimisers.items()}
        return {"model": self.model, "stage": stage, **optimisers}

    def _save(self, stage: Stage) -> None:
        tensors = prefixed("kept", self.kept)
        for name, holder in self._states(stage).items():
            tensors |= prefixed(name, holder.state_dict())
        self.shop.checkpoints.save(self._checkpoint, self.place, tensors)

    def _restore(self, stage: Stage, saved: dict[str, Tensor]) -> None:
        with self._fitting_checkpoint():
            for name, holder in self._states(stage).items():
                holder.load_state_dict(under(name, saved))

    @contextmanager
    def _fitting_checkpoint(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, KeyError, IndexError) as error:
            raise ZooError(
                f"The checkpoints in {self.shop.checkpoints.folder} do not fit the parts as they are now. "
                "Restore the plugin's version, or delete that folder to train from the start."
            ) from error

    def _epoch(self, slot: str, advance: Callable[[int], None]) -> None:
        """Each epoch's rows and each iteration's noise have seeds of their own.

        So neither a resume nor what is measured between epochs can change the training.
        """
        (stage, session), place, seed = self.stages[slot], self.place, self.shop.seed
        started, terms = time.perf_counter(), EpochTerms(place.terms)
        session.rng.manual_seed(derive(seed, "rows", slot, place.epoch))
        reseed(derive(seed, "epoch", slot, place.epoch), self.model.device)
        stage.begin_epoch(session, place.epoch, place.iteration)
        try:
            while place.iteration < stage.iterations(session):
                if self.shop.checkpoints.due():
                    terms.read()
                    self._save(stage)
                reseed(derive(seed, "noise", slot, place.epoch, place.iteration), self.model.device)
                terms.add(place.iteration, stage.iterate(session))
                place.iteration += 1
                advance(1)
            losses = terms.means()
        except NotFinite as fault:
            raise ZooError(self._worded(fault, slot)) from fault
        place.epoch, place.iteration, place.terms = place.epoch + 1, 0, {}
        seconds = round(time.perf_counter() - started, 3)
        self.log({"stage": slot, "epoch": place.epoch, "seconds": seconds, "losses": losses})

    def _worded(self, fault: NotFinite, stage: str) -> str:
        iteration = self.place.iteration if fault.iteration is None else fault.iteration
        parts, source = self.model.parts, fault.culprit or fault.loss
        return (
            f"The loss '{fault.loss}' became {fault.value} in step '{fault.step}', iteration {iteration + 1} of "
            f"epoch {self.place.epoch + 1} (stage '{stage}', {self.name} pass). "
            + (f"That came from the {parts.describe(source)}. " if source in parts else "")
            + "Lower the learning rate or the loss's weight with --set; `zoo info` lists the keys."
        )
