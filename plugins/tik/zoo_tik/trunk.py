"""TIK's encoder for stored features: this project's adaptation."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import at_most
from zoo_core.interfaces.options import Warm, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Embedder
from zoo_tik.heads import Heads


class Trunk(Embedder, capturable=True):
    """t = x + W2 relu(W1 x), which starts as x.

    Both heads read t. Without weights that they share, the instance loss could change no prediction.

    Shapes: [batch, features] -> embedding [batch, width], projection, pooled t [batch, features].
    Source: this project, after Wang et al., AAAI 2021.
    """

    class Options(Settings):
        hidden: Width = 512
        width: Width = 1024
        projection: Width = 128
        warm: Annotated[bool, Warm()] = Field(
            default=False, description="start v as a map that loses nothing of x"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        features = parts.sizes.features
        self.trunk = nn.Sequential(
            nn.Linear(features, options.hidden), nn.ReLU(), nn.Linear(options.hidden, features)
        )
        for weight in self.trunk[2].parameters():
            nn.init.zeros_(weight)
        self.heads = Heads(features, options.width, options.projection, options.warm)
        self.widths = self.heads.widths

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["projection", "pooled", "trunk"]

    def warm_start(self, data: TrainingData) -> None:
        if self.options.warm:
            self.heads.start_from(data.features[at_most(len(data))], torch.eye(self.parts.sizes.features))

    def forward(self, inputs: Tensor) -> Outputs:
        return self.heads((inputs + self.trunk(inputs))[:, None])
