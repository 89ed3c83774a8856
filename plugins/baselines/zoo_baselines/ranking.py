"""The bilinear comparator, and the ranking losses of DeViSE, ALE and SJE."""

from typing import Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, Source, needs_for
from zoo_core.interfaces.layers import bilinear
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Comparator, Loss


class Bilinear(Comparator, capturable=True):
    """f(x, a) = x'Wa.

    Shapes: [batch, embedding], [classes, attributes] -> [batch, classes].
    Source: Frome et al., NIPS 2013; Akata et al., TPAMI 2016.
    """

    class Options(Settings):
        start: Literal["uniform", "zero"] = Field(
            default="zero", description="uniform: in [0, 1), with unit columns"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        start = F.normalize(torch.rand(parts.embedder.widths["embedding"], parts.sizes.attributes), dim=0)
        self.weight = nn.Parameter(start if options.start == "uniform" else torch.zeros_like(start))

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        return bilinear(embeddings, self.weight, class_vectors)


def violations(scores: Tensor, labels: Tensor, margin: float) -> Tensor:
    """max(0, margin + f_c - f_y), and 0 for the true class."""
    return (margin + scores - scores.gather(1, labels[:, None])).relu().scatter(1, labels[:, None], 0)


def weighted_by_rank(violated: Tensor) -> Tensor:
    """(L(r) / r) times their sum, where r classes violate and L(r) = 1 + 1/2 + ... + 1/r."""
    rank = (violated > 0).sum(1).clamp(min=1)
    harmonic = torch.arange(1, violated.shape[1] + 1, device=rank.device).reciprocal().cumsum(0)
    return harmonic[rank - 1] / rank * violated.sum(1)


class _Hinge(Loss):
    class Options(Settings):
        on: Source = "real"
        margin: PositiveFloat = 1.0

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return needs_for(options.on, "comparator", "embedder")

    def _violations(self, batch: Batch) -> Tensor:
        return violations(batch.scores(self.options.on), batch.labels, self.options.margin)


class SumHinge(_Hinge, capturable=True):
    """DeViSE: the mean over rows of sum_c max(0, margin + f_c - f_y), for c other than y.

    Shapes: scores [batch, seen], labels [batch] -> a scalar.
    Source: Frome et al., NIPS 2013.
    """

    def forward(self, batch: Batch) -> Tensor:
        return self._violations(batch).sum(1).mean()


class RankHinge(_Hinge, capturable=True):
    """ALE: sum_c max(0, margin + f_c - f_y) times (1 + 1/2 + ... + 1/r) / r, where r classes violate, so that the top
    of the ranking counts most.

    Shapes: scores [batch, seen], labels [batch] -> a scalar.
    Source: Akata et al., TPAMI 2016.
    """

    def forward(self, batch: Batch) -> Tensor:
        return weighted_by_rank(self._violations(batch)).mean()


class MaxHinge(_Hinge, capturable=True):
    """SJE: the mean over rows of max_c max(0, margin + f_c - f_y), for c other than y.

    Shapes: scores [batch, seen], labels [batch] -> a scalar.
    Source: Akata et al., CVPR 2015.
    """

    def forward(self, batch: Batch) -> Tensor:
        return self._violations(batch).amax(1).mean()
