"""The paper's basic hybrid: features embedded in the class vectors' own space, under a ranking loss."""

from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor

from zoo_core.interfaces.batch import Batch, Outputs, Source, needs_for
from zoo_core.interfaces.layers import normal_linear
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Comparator, Embedder, Loss


class Semantic(Embedder, capturable=True):
    """E(x) = W x + b, as wide as a class vector."""

    def __init__(self, options: Any, parts: Parts) -> None:
        super().__init__(options, parts)
        self.widths = {"embedding": parts.sizes.attributes}
        self.embed = normal_linear(parts.sizes.features, parts.sizes.attributes)

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Any) -> list[str]:
        return ["embedding in class-vector space"]

    def forward(self, inputs: Tensor) -> Outputs:
        return {"embedding": self.embed(inputs)}


class Dot(Comparator, capturable=True):
    """a . E(x)."""

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["embedder.embedding in class-vector space"]

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        return embeddings @ class_vectors.T


def ranking_loss(scores: Tensor, labels: Tensor, rivals: Tensor, margin: float) -> Tensor:
    """mean max(0, margin - the true class's score + the rival's)."""
    return (margin - scores.gather(1, labels[:, None]) + scores.gather(1, rivals[:, None])).relu().mean()


class Ranking(Loss, capturable=True):
    """Each row's rival is another seen class, drawn uniformly."""

    class Options(Settings):
        on: Source = "real"
        margin: PositiveFloat = 1.0

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return needs_for(options.on, "embedder", "comparator")

    def forward(self, batch: Batch) -> Tensor:
        classes = len(batch.class_vectors)
        rivals = (batch.labels + torch.randint_like(batch.labels, 1, classes)) % classes
        return ranking_loss(batch.scores(self.options.on), batch.labels, rivals, self.options.margin)
