"""Embedders that belong to no one method."""

from torch import Tensor

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Embedder


class Identity(Embedder, capturable=True):
    """h = x: the scaled features are the embedding.

    Shapes: [batch, features] -> embedding [batch, features].
    Source: common practice.
    """

    def __init__(self, options: Settings, parts: Parts) -> None:
        super().__init__(options, parts)
        self.widths = {"embedding": parts.sizes.features}

    def forward(self, inputs: Tensor) -> Outputs:
        return {"embedding": inputs}
