"""What final classifiers are made of."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated

import torch
from pydantic import BeforeValidator, Field, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import TrainingData
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.rows import CHUNK as CHUNK
from zoo_core.interfaces.rows import empty_rows, joined

PRIOR_ROWS, FEW_ROWS = 4, 20  # what a description is worth; and the most with which a class still leans on it
BLOCK = 256  # columns of a symmetric product that are computed at once

# An option whose values validation chooses among. One value is a grid too.
Grid = Annotated[
    list[PositiveFloat],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    Field(min_length=1),
]


@torch.no_grad()
def embeddings_of(parts: Parts, data: TrainingData, unit: bool = False) -> Tensor:
    """The embedding of every training row; with `unit`, at length 1."""
    chunks = (parts.embedder(rows)["embedding"] for rows in data.inputs.split(CHUNK))
    return joined((F.normalize(each, dim=1) if unit else each for each in chunks), len(data))


def synthetic_labels(data: TrainingData, per_class: int) -> Tensor:
    """`per_class` of each unseen class, and fewer of a seen class that has few rows."""
    shares = F.pad(settled_shares(data.labels, data.seen), (0, len(data.class_vectors) - data.seen))
    return torch.repeat_interleave((per_class * (1 - shares)).round().long())


@torch.no_grad()
def real_and_synthetic(parts: Parts, data: TrainingData, per_class: int) -> tuple[Tensor, Tensor]:
    """Embeddings and labels of every real row, then of `per_class` synthetic rows of each unseen class.

    A seen class with few rows is topped up with synthetic ones. Shots come last, repeated so that `PRIOR_ROWS` of
    them weigh as much as their class's synthetic rows.
    """
    labels = torch.cat([data.labels, synthetic_labels(data, per_class)])
    embeddings = empty_rows(data.class_vectors, len(labels), parts.embedder.widths["embedding"])
    real = len(data)
    for target, rows in zip(embeddings[:real].split(CHUNK), data.inputs.split(CHUNK), strict=True):
        target.copy_(parts.embedder(rows)["embedding"])
    for target, wanted in zip(embeddings[real:].split(CHUNK), labels[real:].split(CHUNK), strict=True):
        target.copy_(parts.embedder(parts.generator.synthesise(data.class_vectors, wanted))["embedding"])
    if not data.shots:
        return embeddings, labels
    shots = torch.cat([parts.embedder(rows)["embedding"] for rows in data.shots.inputs.split(CHUNK)])
    times = (per_class / data.shots.labels.bincount()[data.shots.labels].clamp(min=PRIOR_ROWS)).ceil().long()
    return torch.cat([embeddings, shots.repeat_interleave(times, 0)]), torch.cat(
        [labels, data.shots.labels.repeat_interleave(times)]
    )


def settled_shares(labels: Tensor, seen: int) -> Tensor:
    """How far each seen class goes by its n rows and not by its description, [seen].

    That is 1, but for a class with at most 20 rows and under half of the median m: n / (n + 4), over m / (m + 4).
    """
    counts = labels.bincount(minlength=seen).float()
    usual = counts.median() if seen else counts
    shares = counts / (counts + PRIOR_ROWS) * (usual + PRIOR_ROWS) / usual
    return torch.where((counts <= FEW_ROWS) & (2 * counts < usual), shares, 1)


def full_batches(rows: int, size: int, steps: int, device: torch.device) -> Iterator[Tensor]:
    """Row numbers, from a stream that is reshuffled whenever it runs out."""

    def stream() -> Iterator[Tensor]:
        left = torch.zeros(0, dtype=torch.long, device=device)
        while True:
            if len(left) < size:
                left = torch.cat([left, torch.randperm(rows, device=device)])
            yield left[:size]
            left = left[size:]

    return islice(stream(), steps)


def ranks_in_class(labels: Tensor) -> Tensor:
    """For each row, how many rows of its class come before it."""
    ordered, order = labels.sort(stable=True)
    ranks = torch.arange(len(labels), device=labels.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(ranks).index_copy_(0, order, ranks)


def class_sums(rows: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Each class's sum of rows, [classes, width], and its number of rows, [classes, 1]."""
    sums = rows.new_zeros(classes, rows.shape[1]).index_add_(0, labels, rows)
    return sums, torch.bincount(labels, minlength=classes)[:, None]


def gram(rows: Tensor) -> Tensor:
    """X'X in float64, on the CPU."""
    return _symmetric_product(chunk.cpu().double() for chunk in rows.split(CHUNK))


def _symmetric_product(chunks: Iterable[Tensor]) -> Tensor:
    """The sum of each chunk's X'X. Only the blocks on and above the diagonal are computed."""
    total = None
    for chunk in chunks:
        width = chunk.shape[1]
        total = chunk.new_zeros(width, width) if total is None else total
        for start in range(0, width, BLOCK):
            total[start : start + BLOCK, start:].addmm_(chunk[:, start : start + BLOCK].T, chunk[:, start:])
    assert total is not None
    return total.triu_().add_(total.triu(1).T)


def at_most(rows: int) -> Tensor | slice:
    """An index of every row, or of a random 20,000: more hardly move a covariance's leading directions."""
    return slice(None) if rows <= 20_000 else torch.randperm(rows)[:20_000]


def signed_power(rows: Tensor, power: float | Tensor) -> Tensor:
    """sign(x) |x|^power, then unit length. A square root evens out the long tails of CNN features."""
    if torch.compiler.is_compiling():
        return F.normalize(rows.abs().pow(power) * rows.sign(), dim=1)
    if power == 1:
        return F.normalize(rows, dim=1)
    powered = rows.abs().pow_(float(power)).copysign_(rows)
    return F.normalize(powered, dim=1, out=powered)


def principal_axes(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Up to `count` leading variances, as shares of the first, and their axes, [width, count].

    Axes along which the rows differ by no more than rounding error are left out, but never all.
    """
    rank = count + 32
    if len(centred) <= rank:
        _, spread, axes = torch.linalg.svd(centred, full_matrices=False)
        variance, axes = spread.square(), axes.T
    else:
        variance, axes = _sketched_axes(centred, min(rank, centred.shape[1]))
    kept = max(1, min(count, int((variance > 1e-6 * variance[0]).sum())))
    return (variance[:kept] / variance[0]).nan_to_num(1), axes[:, :kept]


def _sketched_axes(centred: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The eigenpairs of CZ (Z'CZ)^-1 Z'C, where C = X'X and Z spans C times a random matrix.

    That is a randomised SVD with one power iteration (Halko et al., 2011) in its Nyström form, which
    factorises nothing as long as the rows.
    """
    rows, width = centred.shape
    cheaper_whole = (rows + 4 * rank) * width < 7 * rows * rank  # than four products with the rows
    whole = _symmetric_product([centred]) if cheaper_whole else None

    def times_c(columns: Tensor) -> Tensor:
        return centred.T @ (centred @ columns) if whole is None else whole @ columns

    span = torch.linalg.qr(times_c(torch.randn(width, rank).to(centred)).cpu())[0].to(centred)
    image = times_c(span)
    values, turn = (each.to(image) for each in torch.linalg.eigh((span.T @ image).cpu()))
    factor = image @ (turn / values.clamp(min=1e-6 * float(values[-1]) or 1.0).sqrt())
    values, turn = (each.flip(-1).to(image) for each in torch.linalg.eigh(gram(factor)))
    return values, F.normalize(factor @ turn, dim=0)
