"""The paper's basic hybrid: features embedded in the class vectors' own space, under a ranking loss."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from zoo_core.interfaces.batch import Batch, Outputs, Source, TrainingData, needs_for
from zoo_core.interfaces.fitting import at_most
from zoo_core.interfaces.layers import normal_linear
from zoo_core.interfaces.options import Warm
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Comparator, Embedder, Loss
from zoo_core.interfaces.starts import regression


class Semantic(Embedder, capturable=True):
    """E(x) = W x + b, as wide as a class vector.

    Shapes: [batch, features] -> embedding [batch, attributes].
    Source: Han et al., CVPR 2021: the basic hybrid.
    """

    class Options(Settings):
        warm: Annotated[NonNegativeFloat, Warm()] = Field(
            default=0.0, description="start as a regression with this ridge"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.widths = {"embedding": parts.sizes.attributes}
        self.embed = normal_linear(parts.sizes.features, parts.sizes.attributes)

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Settings) -> list[str]:
        return ["embedding in class-vector space"]

    def warm_start(self, data: TrainingData) -> None:
        if self.options.warm:
            some = at_most(len(data))
            weight, bias = regression(
                data.features[some], data.class_vectors[data.labels[some]], self.options.warm
            )
            self.embed.load_state_dict({"weight": weight, "bias": bias})

    def forward(self, inputs: Tensor) -> Outputs:
        return {"embedding": self.embed(inputs)}


class Dot(Comparator, capturable=True):
    """a . E(x).

    Shapes: [batch, embedding], [classes, attributes] -> [batch, classes].
    Source: Han et al., CVPR 2021: the basic hybrid.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["embedder.embedding in class-vector space"]

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        return embeddings @ class_vectors.T


def ranking_loss(scores: Tensor, labels: Tensor, rivals: Tensor, margin: float) -> Tensor:
    """mean max(0, margin - the true class's score + the rival's)."""
    return (margin - scores.gather(1, labels[:, None]) + scores.gather(1, rivals[:, None])).relu().mean()


class Ranking(Loss, capturable=True):
    """mean max(0, margin - f_y + f_c), where each row's rival c is another seen class, drawn uniformly.

    Shapes: scores [batch, seen], labels [batch] -> a scalar.
    Source: Han et al., CVPR 2021: the basic hybrid.
    """

    class Options(Settings):
        on: Source = "real"
        margin: PositiveFloat = 1.0

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return needs_for(options.on, "embedder", "comparator")

    def forward(self, batch: Batch) -> Tensor:
        classes = len(batch.class_vectors)
        rivals = (batch.labels + torch.randint_like(batch.labels, 1, classes)) % classes
        return ranking_loss(batch.scores(self.options.on), batch.labels, rivals, self.options.margin)
