"""What closed-form classifiers are made of."""

from typing import Annotated

import torch
from pydantic import BeforeValidator, Field, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import TrainingData
from zoo_core.interfaces.part import Parts

CHUNK = 2048

# An option whose values validation chooses among. One value is a grid too.
Grid = Annotated[
    list[PositiveFloat],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    Field(min_length=1),
]


@torch.no_grad()
def embeddings_of(parts: Parts, data: TrainingData) -> Tensor:
    """The embedding of every training row."""
    return torch.cat([parts.embedder(rows)["embedding"] for rows in data.inputs.split(CHUNK)])


def class_sums(rows: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Each class's sum of rows, [classes, width], and its number of rows, [classes, 1]."""
    sums = rows.new_zeros(classes, rows.shape[1]).index_add_(0, labels, rows)
    return sums, torch.bincount(labels, minlength=classes)[:, None]


def gram(rows: Tensor) -> Tensor:
    """X'X in float64, on the CPU."""
    total = torch.zeros(rows.shape[1], rows.shape[1], dtype=torch.float64)
    for chunk in rows.split(CHUNK):
        chunk = chunk.cpu().double()
        total.addmm_(chunk.T, chunk)
    return total


def at_most(rows: int) -> Tensor | slice:
    """An index of every row, or of a random 20,000: more hardly move a covariance's leading directions."""
    return slice(None) if rows <= 20_000 else torch.randperm(rows)[:20_000]


def tamed(rows: Tensor, power: float) -> Tensor:
    """A power that keeps signs, then unit length. A square root evens out the long tails of CNN features."""
    if power != 1:
        rows = rows.abs().pow_(power).copysign_(rows)
    return F.normalize(rows, dim=1)


def principal_axes(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Up to `count` leading variances, as shares of the first, and their axes, [width, count].

    Axes along which the rows differ by no more than rounding error are left out, but never all.
    """
    _, spread, axes = torch.svd_lowrank(centred, min(count + 32, *centred.shape), niter=1)
    kept = max(1, min(count, int((spread > 1e-4 * spread[0]).sum())))
    return (spread[:kept] / spread[0]).nan_to_num(1).square(), axes[:, :kept]
