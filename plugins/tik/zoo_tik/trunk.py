"""TIK's encoder for stored features: this project's adaptation."""

from typing import Any

from pydantic import PositiveInt
from torch import Tensor, nn

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Embedder
from zoo_tik.heads import Heads


class Trunk(Embedder, capturable=True):
    """t = x + W2 relu(W1 x), which starts as x.

    Both heads read t. Without weights that they share, the instance loss could change no prediction.
    """

    class Options(Settings):
        hidden: PositiveInt = 512
        width: PositiveInt = 1024
        projection: PositiveInt = 128

    def __init__(self, options: Any, parts: Parts) -> None:
        super().__init__(options, parts)
        features = parts.sizes.features
        self.trunk = nn.Sequential(
            nn.Linear(features, options.hidden), nn.ReLU(), nn.Linear(options.hidden, features)
        )
        for weight in self.trunk[2].parameters():
            nn.init.zeros_(weight)
        self.heads = Heads(features, options.width, options.projection)
        self.widths = self.heads.widths

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Any) -> list[str]:
        return ["projection", "pooled", "trunk"]

    def forward(self, inputs: Tensor) -> Outputs:
        return self.heads((inputs + self.trunk(inputs))[:, None])
