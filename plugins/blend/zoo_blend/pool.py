"""What `blend` takes from unlabelled rows: soft EM on its class means, with guards against a pool that misleads."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

ROUNDS, CANDIDATES, SHARPNESS = 10, 32, 50.0
SOFTNESS = 0.05
SEEN_AGREEMENT = 0.7  # the least cosine between a seen class's mean and that of its pool rows
# The guards for unseen classes, where there is one for three seen classes or fewer, and where there is one for two.
# The more there are, the more easily stray rows find one that fits.
LEAST_MARGIN = 0.15, 0.25  # as shares of a row's usual cosine to its class's mean
LEAST_DEVIATION = -0.05, 0.5  # of their agreement with their predictions, from that of the seen classes


@dataclass(frozen=True)
class Prior:
    """The model before the pool, with a row for each class."""

    means: Tensor
    rows: Tensor  # how many pool rows the mean is worth
    bonuses: Tensor  # what the class gains for having no rows
    seen: int
    usual: float  # a row's cosine to its class's mean
    agreements: Tensor  # the cosine between each seen class's mean and its prediction from the others


class Chunk:
    """Unit rows, with their likeliest classes and each one's weight."""

    def __init__(self, rows: Tensor, scores: Tensor, temperature: float, prior: Prior) -> None:
        self.rows = rows
        best, self.classes = scores.topk(min(CANDIDATES, scores.shape[1]))
        cosines = rows @ F.normalize(prior.means, dim=1).T
        self.nearest_seen = cosines[:, : prior.seen].amax(1, keepdim=True)
        self.rest = (
            best - cosines.gather(1, self.classes) - prior.bonuses[self.classes]
        )  # all that the pool leaves as it is
        self.weights, self.cosines = (best / temperature).softmax(1), cosines.gather(1, self.classes)

    def spread(self, values: Tensor, classes: int) -> Tensor:
        return values.new_zeros(len(values), classes).scatter_(1, self.classes, values)

    def reassign(self, totals: Tensor, counts: Tensor, prior: Prior, sharpness: float) -> None:
        """Each row is first taken out of the means that it is part of, so that it cannot vote for itself."""
        own, classes = self.weights, self.classes
        dots = (self.rows @ totals.T).gather(1, classes)
        lengths = totals.square().sum(1)[classes] - 2 * own * dots + own.square()
        self.cosines = (dots - own) * lengths.clamp(min=1e-9).rsqrt()
        bonuses = (prior.bonuses * prior.rows)[classes] / ((prior.rows + counts)[classes] - own)
        shares = (counts + counts.mean() / 2).log()[classes] / 2
        self.weights = (sharpness * (self.rest + self.cosines + bonuses) + shares).softmax(1)


def gathered_from(
    chunks: list[Chunk], prior: Prior, temperature: float, scored: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Each class's weighted sum of rows, its weight, and how far from 0 to 1 they can be believed."""
    classes, sharpness = len(prior.means), SHARPNESS * min(1, 0.035 / temperature)

    def sums_and_counts() -> tuple[Tensor, Tensor]:
        sums, counts = torch.zeros_like(prior.means), torch.zeros_like(prior.rows)
        for chunk in chunks:
            weights = chunk.spread(chunk.weights, classes)
            sums, counts = sums.addmm_(weights.T, chunk.rows), counts + weights.sum(0)
        return sums, counts

    for _ in range(ROUNDS):
        sums, counts = sums_and_counts()
        totals = prior.rows[:, None] * prior.means + sums
        for chunk in chunks:
            chunk.reassign(totals, counts, prior, sharpness)
    sums, counts = sums_and_counts()

    def summed(values: list[Tensor]) -> Tensor:
        return torch.stack(
            [chunk.spread(each, classes).sum(0) for chunk, each in zip(chunks, values, strict=True)]
        ).sum(0)

    least_margin, least_deviation = (
        float(np.interp(classes / prior.seen - 1, (1 / 3, 1 / 2), ends))
        for ends in (LEAST_MARGIN, LEAST_DEVIATION)
    )
    if scored:  # then it holds no stranger, and what it lacks does not matter
        least_margin, least_deviation = 0.1, -np.inf
    # An unseen class's rows must fit it clearly better than any seen class, or they are strays of those.
    margins = summed([each.weights * (each.cosines - each.nearest_seen) for each in chunks]) / (counts + 1e-6)
    belief = torch.sigmoid((margins / prior.usual - least_margin) / SOFTNESS)
    # Rows must lie near where their class was expected, or they are of no known class. One unseen class's prediction
    # is too rough to tell, so those are judged together. The length of a sum is taken without each row's own noise.
    lengths = (
        (sums.square().sum(1) - summed([each.weights.square() for each in chunks])).clamp(min=1e-6).sqrt()
    )
    agreement, seen = ((sums * F.normalize(prior.means, dim=1)).sum(1) / lengths).clamp(-1, 1), prior.seen
    weights = (counts.clamp(max=10) * belief)[seen:]
    together = (agreement[seen:] * weights).sum() / weights.sum().clamp(min=1e-12)
    deviations = (together - prior.agreements.mean()) / prior.agreements.std().clamp(min=0.02)
    belief[seen:] *= torch.sigmoid((deviations - least_deviation) / 0.12)
    belief[:seen] = torch.sigmoid((agreement[:seen] - SEEN_AGREEMENT) / SOFTNESS)
    return sums, counts, belief
