"""The final classifier of the embedding methods."""

from torch import Tensor

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.part import Settings
from zoo_core.interfaces.roles import FinalClassifier


class Nearest(FinalClassifier):
    """score(x, c) = comparator(h, a_c). There is nothing to fit.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: common practice.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["comparator", "embedder"]

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        return self.parts.compare(embedded, class_vectors)
