"""Embedders that belong to no one method."""

from typing import Any

from torch import Tensor

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.roles import Embedder


class Identity(Embedder, capturable=True):
    """The scaled features are the embedding."""

    def __init__(self, options: Any, parts: Parts) -> None:
        super().__init__(options, parts)
        self.widths = {"embedding": parts.sizes.features}

    def forward(self, inputs: Tensor) -> Outputs:
        return {"embedding": inputs}
