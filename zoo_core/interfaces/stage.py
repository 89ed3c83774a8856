"""Pieces of training, and the ways in which they draw rows."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from zoo_core.interfaces.batch import Rows, TrainingData
from zoo_core.interfaces.descent import Optimiser
from zoo_core.interfaces.hardware import to_device
from zoo_core.interfaces.options import Count, Width
from zoo_core.interfaces.part import Part, Settings


class Batches(Part, capturable=True):
    """Shuffled passes over the rows. Subclasses draw in another order, or make views of the rows.

    Shapes: [rows, ...] -> [size, ...] and labels [size], again and again.
    Source: common practice.
    """

    class Options(Settings):
        size: Width = 256
        per_epoch: Count | None = Field(default=None, description="default: as many as cover the rows once")
        classes: Width | None = Field(
            default=None,
            description="balances each batch: so many classes, with size // classes rows of each",
        )

        def small(self, repeats: int) -> dict[str, Any]:
            return (
                super().small(repeats)
                | {"size": 12, "per_epoch": repeats}
                | ({"classes": 6} if self.classes else {})
            )

    def per_epoch(self, rows: int) -> int:
        # A last batch of one joins its neighbour: batch norm cannot train on a single row.
        return self.options.per_epoch or max(1, ceil((rows - 1) / self.options.size))

    def indices(self, rows: int, rng: torch.Generator) -> Iterator[Tensor]:
        """Row numbers for batch after batch, without end."""
        cuts = list(range(self.options.size, rows - 1, self.options.size))
        while True:
            yield from torch.randperm(rows, generator=rng).tensor_split(cuts)

    def draws(self, data: TrainingData, rng: torch.Generator) -> Iterator[Tensor]:
        """`indices`, or balanced batches if the options ask for those. A class with too few rows repeats them."""
        if not self.options.classes:
            yield from self.indices(len(data), rng)
            return
        labels, each = data.labels.cpu(), torch.arange(max(1, self.options.size // self.options.classes))
        members = [
            rows for rows in labels.argsort(stable=True).split(labels.bincount().tolist()) if len(rows)
        ]
        while True:
            chosen = torch.randperm(len(members), generator=rng)[: self.options.classes].tolist()
            shuffled = (members[own][torch.randperm(len(members[own]), generator=rng)] for own in chosen)
            yield torch.cat([rows[each % len(rows)] for rows in shuffled])

    def stream(self, data: TrainingData, rng: torch.Generator) -> Iterator[Rows]:
        """Batch after batch, without end."""
        for index in self.draws(data, rng):
            index = to_device(index, data.labels.device)
            yield Rows(data.inputs.index_select(0, index), data.labels[index])


class Term(NamedTuple):
    """One loss at one iteration: its raw value, still on the device, and its weight."""

    step: str
    loss: str
    value: Tensor
    weight: Tensor | float


class Weight(Settings):
    """The keys of a loss's table that belong to the recipe, and not to the part."""

    weight: NonNegativeFloat = 1.0
    ramp: tuple[NonNegativeFloat, NonNegativeFloat] | None = Field(
        default=None, description="rises from 0 between these epochs"
    )

    def at(self, epoch: int) -> float:
        if self.ramp is None or epoch >= self.ramp[1]:
            return self.weight
        return (
            0.0
            if epoch <= self.ramp[0]
            else self.weight * (epoch - self.ramp[0]) / (self.ramp[1] - self.ramp[0])
        )


@dataclass(frozen=True)
class Session:
    """What the trainer lends a stage."""

    data: TrainingData
    loss_weights: dict[str, Weight]
    batches: Batches | None
    rng: torch.Generator
    autocast: Callable[[], AbstractContextManager[Any]]


class Stage(Part):
    """A piece of training. The trainer counts its epochs and iterations, logs them and selects among them.

    Shapes: a `Session` -> a `Term` for each loss, at each iteration.
    Source: this project.
    """

    class Options(Settings):
        epochs: Count = 1
        candidates: int = Field(
            default=20, ge=1, le=20, description="how many epochs validation chooses from"
        )

    optimisers: Mapping[str, Any] = {}  # set by `running`; checkpoints hold their `state_dict()`

    def iterations(self, session: Session) -> int:
        """How many iterations an epoch has."""
        return 1

    @contextmanager
    def running(self, session: Session) -> Iterator[None]:
        """Set up for the epochs, and leave the parts as they were found, but for what they learnt."""
        yield

    def begin_epoch(self, session: Session, epoch: int, done: int) -> None:
        """Epochs count from 0. `done` of its iterations came before the checkpoint that a run resumes from."""

    def iterate(self, session: Session) -> list[Term]:
        """Train for one iteration. Torch's global generator has been seeded for it."""
        raise NotImplementedError


class Step(Settings):
    times: Count = 1
    losses: list[str]
    update: list[str]
    batch: Literal["fresh", "last"] = "fresh"

    @cached_property
    def updated(self) -> list[str]:
        """The slots whose weights it updates."""
        return list(dict.fromkeys([*self.update, *self.losses]))


class StepOptions(Stage.Options):
    """The options of a stage that repeats steps. Recipes are checked against them."""

    batches: dict[str, Any]
    steps: dict[str, Step]
    optimiser: Optimiser = Optimiser()
    optimisers: dict[str, Optimiser] = Field(default={}, description="by slot, in place of `optimiser`")
    decay: PositiveFloat = Field(
        default=1.0, description="multiplies every rate after each `decay_every` epochs"
    )
    decay_every: PositiveInt = 1
    accumulate: list[str] = Field(default=[], description="slots whose gradients are cleared once an epoch")
    frozen: list[str] = Field(
        default=[], description="slots, or submodules that they offer, which do not learn here"
    )
    fixed_statistics: bool = Field(
        default=False, description="batch norm uses its running statistics, and keeps them"
    )
