"""Plain zero-shot, and the base of the classifiers that add to it."""

from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.part import Settings
from zoo_core.interfaces.roles import FinalClassifier

SCALE = 100  # CLIP's, by which the papers multiply their cosines


class SharedSpaceClassifier(FinalClassifier):
    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["embedder", "shared space"]

    def row_side(self, embedded: Outputs) -> Outputs:
        return {"unit rows": unit_rows(embedded)}


def unit_rows(embedded: Outputs) -> Tensor:
    return embedded["unit rows"] if "unit rows" in embedded else F.normalize(embedded["embedding"], dim=1)


class ZeroShot(SharedSpaceClassifier):
    """score(x, c) = cos(x, t_c), where t_c is the class's text embedding.

    Shapes: embedding [batch, width], [classes, width] -> [batch, classes].
    Source: Radford et al., ICML 2021.
    """

    learns = False

    def class_side(self, class_vectors: Tensor) -> Tensor:
        return F.normalize(class_vectors, dim=1)

    def forward(self, embedded: Outputs, class_side: Tensor) -> Tensor:
        return unit_rows(embedded) @ class_side.T
