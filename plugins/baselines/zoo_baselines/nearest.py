"""The final classifier of the embedding methods."""

from typing import Any

from torch import Tensor

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.roles import FinalClassifier


class Nearest(FinalClassifier):
    """Each class scores what the comparator gives it. There is nothing to fit."""

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["comparator", "embedder"]

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        return self.parts.comparator(embedded["embedding"], class_vectors)
