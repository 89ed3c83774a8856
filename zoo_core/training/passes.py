"""One pass of training: its stages, their epochs and iterations, its log and its checkpoints."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from zoo_core.interfaces.data import TrainingData
from zoo_core.interfaces.errors import NotFinite, ZooError
from zoo_core.interfaces.part import left_unchanged
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.stage import Session, Stage
from zoo_core.model.network import Model
from zoo_core.model.seeds import derive, reseed, seeded
from zoo_core.training.checkpoints import Checkpoints, Position
from zoo_core.training.log import EpochTerms, Write
from zoo_core.training.selector import Selector
from zoo_core.training.state import PassState


@dataclass
class TrainingPass:
    """`Trainer.prepare` makes one. `found` is its checkpoint, which has the name `key`, or an empty one."""

    name: str
    key: str
    model: Model
    data: TrainingData
    stages: dict[str, tuple[Stage, Session]]
    selector: Selector
    state: PassState
    found: tuple[Position, dict[str, Tensor]]
    checkpoints: Checkpoints
    progress: Progress
    write: Write
    position: Position = field(default_factory=Position)

    def log(self, record: dict[str, Any]) -> None:
        self.position.log.append({"pass": self.name} | record)
        self.write(self.position.log[-1])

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
        position, checkpoints = self.position, self.checkpoints
        lengths = [stage.iterations(session) for stage, session in self.stages.values()]
        work = [count * length for count, length in zip(plan, lengths, strict=True)]
        left = sum(work[position.stage :]) - position.epoch * lengths[position.stage] - position.iteration
        with (
            self.progress.task(self.name, left, then=round(sum(work) * then)) as advance,
            checkpoints.holding_signals(),
        ):
            for number, (slot, (stage, session)) in list(enumerate(self.stages.items()))[position.stage :]:
                with seeded(derive(self.model.seed, "run", slot), self.model.device), stage.running(session):
                    if saved:
                        with self.checkpoints.fitting():
                            self.state.restore(saved, stage, self.selector)
                        saved = {}
                    else:
                        position.stage, position.epoch = number, 0
                    while position.epoch < plan[number]:
                        self._epoch(slot, advance)
                        if number == len(plan) - 1:
                            yield position.epoch
                    if number == len(plan) - 1 and left and checkpoints.keep_ends:
                        self._save(stage)

    def _resume(self, plan: list[int]) -> dict[str, Tensor]:
        """Take up the pass's checkpoint, unless it is past the end that is wanted now."""
        (position, saved), self.found = self.found, (Position(), {})
        if not saved or (position.epoch, position.iteration) > (plan[position.stage], 0):
            return {}
        self.position = position
        for record in position.log:
            self.write(record)
        return saved

    def _save(self, stage: Stage) -> None:
        self.checkpoints.save(self.key, self.position, self.state.tensors(stage, self.selector))

    def _epoch(self, slot: str, advance: Callable[[int], None]) -> None:
        """Each epoch's rows and each iteration's noise have seeds of their own.

        So neither a resume nor what is measured between epochs can change the training.
        """
        (stage, session), position, seed = self.stages[slot], self.position, self.model.seed
        started, terms = time.perf_counter(), EpochTerms(position.terms)
        session.rng.manual_seed(derive(seed, "rows", slot, position.epoch))
        reseed(derive(seed, "epoch", slot, position.epoch), self.model.device)
        stage.begin_epoch(session, position.epoch, position.iteration)
        try:
            while position.iteration < stage.iterations(session):
                if self.checkpoints.due():
                    terms.read()
                    self._save(stage)
                reseed(derive(seed, "noise", slot, position.epoch, position.iteration), self.model.device)
                with left_unchanged(f"stage '{slot}', or a part that it trains,", self.data):
                    terms.add(position.iteration, stage.iterate(session))
                position.iteration += 1
                advance(1)
            losses = terms.means()
        except NotFinite as fault:
            raise ZooError(self._message(fault, slot)) from fault
        position.epoch, position.iteration, position.terms = position.epoch + 1, 0, {}
        seconds = round(time.perf_counter() - started, 3)
        self.log({"stage": slot, "epoch": position.epoch, "seconds": seconds, "losses": losses})

    def _message(self, fault: NotFinite, stage: str) -> str:
        iteration = self.position.iteration if fault.iteration is None else fault.iteration
        parts, source = self.model.parts, fault.culprit or fault.loss
        return (
            f"The loss '{fault.loss}' became {fault.value} in step '{fault.step}', iteration {iteration + 1} of "
            f"epoch {self.position.epoch + 1} (stage '{stage}', {self.name} pass). "
            + (f"That came from the {parts.describe(source)}. " if source in parts else "")
            + "Lower the learning rate or the loss's weight with --set; `zoo info METHOD --all` lists the keys."
        )
