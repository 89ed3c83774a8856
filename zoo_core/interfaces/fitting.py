"""What closed-form classifiers are made of."""

from typing import Annotated

import torch
from pydantic import BeforeValidator, Field, PositiveFloat
from torch import Tensor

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
