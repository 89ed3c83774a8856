"""The embedding function E and the projection head H."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.layers import normal_linear, wide
from zoo_core.interfaces.options import Warm, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Embedder
from zoo_core.interfaces.starts import mirrored


class Contrastive(Embedder, capturable=True):
    """embedding: h = relu(E x). projection: z = H(h), of unit length.

    Shapes: [batch, features] -> embedding [batch, width], projection [batch, projection].
    Source: Han et al., CVPR 2021.
    """

    class Options(Settings):
        width: Width = 2048
        projection: Width = 512
        head_hidden: NonNegativeInt = Field(
            default=0, description="0: the code's linear head; else the paper's MLP"
        )
        warm: Annotated[bool, Warm()] = Field(
            default=False, description="start E as a map that loses nothing of x"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.widths = {"embedding": options.width, "projection": options.projection}
        self.embed = normal_linear(parts.sizes.features, options.width)
        if options.warm:
            self.embed.weight.data.copy_(mirrored(torch.eye(parts.sizes.features), options.width))
        hidden = [normal_linear(options.width, options.head_hidden), nn.ReLU()] if options.head_hidden else []
        self.head = nn.Sequential(
            *hidden, normal_linear(options.head_hidden or options.width, options.projection)
        )

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["projection"]

    def forward(self, inputs: Tensor) -> Outputs:
        embedding = self.embed(inputs).relu_()
        return {"embedding": embedding, "projection": F.normalize(wide(self.head(embedding)), dim=1)}
