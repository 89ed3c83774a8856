"""The backbone, and its classifier of the seen classes."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, Outputs, TrainingData
from zoo_core.interfaces.fitting import at_most, embeddings_of, gram
from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.options import Settings, Size, Warm
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.roles import Loss
from zoo_core.interfaces.starts import class_means
from zoo_core.interfaces.tuned import TunedBackbone


class PooledBackbone(TunedBackbone):
    """h = the mean of the final map over its positions, and z = unit(MLP(h)) for a contrastive loss.

    Shapes: uint8 [batch, size, size, 3], or stored maps -> embedding [batch, channels], projection [batch, projection].
    Source: Xian et al., CVPR 2019; Khosla et al., NeurIPS 2020.
    """

    class Options(TunedBackbone.Options):
        projection: Annotated[NonNegativeInt, Size()] = Field(default=128, description="0: z = unit(h)")

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        width = self.channels
        head = (
            [nn.Linear(width, width), nn.ReLU(), nn.Linear(width, options.projection)]
            if options.projection
            else []
        )
        self.head = nn.Sequential(*head)
        self.widths = {"embedding": width, "projection": options.projection or width}
        self.capturable = type(self) is PooledBackbone and self.is_resnet

    @classmethod
    def offers(cls, options: TunedBackbone.Options) -> list[str]:
        return ["projection", *super().offers(options)]

    def forward(self, inputs: Tensor) -> Outputs:
        pooled = wide(self.final_map(inputs).mean((2, 3)))
        return {"embedding": pooled, "projection": F.normalize(wide(self.head(pooled)), dim=1)}


class SeenEntropy(Loss, capturable=True):
    """-mean log softmax(W h + b)_y, over the seen classes.

    With `warm`, W starts as the frozen features' linear discriminant. A random W would first pull them apart.

    Shapes: embedding [batch, width], labels [batch] -> a scalar.
    Source: common practice; the warm start after Kumar et al., ICLR 2022.
    """

    class Options(Settings):
        smoothing: float = Field(default=0.0, ge=0, lt=1, description="of the labels")
        warm: Annotated[NonNegativeFloat, Warm()] = Field(
            default=0.0, description="start from the discriminant, with its logits times this"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.logits = nn.Linear(parts.embedder.widths["embedding"], parts.sizes.seen)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder"]

    def warm_start(self, data: TrainingData) -> None:
        if not self.options.warm:
            return
        rows, some = embeddings_of(self.parts, data), at_most(len(data))
        means = class_means(rows, data.labels, data.seen)
        within, centre = gram(rows[some] - means[data.labels[some]]) / len(rows[some]), means.mean(0)
        within.diagonal().add_(within.diagonal().mean().clamp(min=1e-12))
        weight = self.options.warm * torch.linalg.solve(within, (means - centre).T.to(within)).T.to(means)
        self.logits.weight.copy_(weight)
        self.logits.bias.copy_(-(weight * (means + centre)).sum(1) / 2)

    def forward(self, batch: Batch) -> Tensor:
        logits = wide(self.logits(batch.embedded("real")["embedding"]))
        return F.cross_entropy(logits, batch.labels, label_smoothing=self.options.smoothing)
