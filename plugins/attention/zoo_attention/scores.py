"""From the attributes' evidence to each class's score."""

from typing import Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.options import Settings
from zoo_core.interfaces.roles import Comparator, FinalClassifier


def favouring_unseen(scores: Tensor, seen: int, lead: float) -> Tensor:
    return scores + lead * (torch.arange(scores.shape[1], device=scores.device) >= seen)


class Evidence(Comparator, capturable=True):
    """s_c = scale e . a_c / n, where n is 1, or |e| |a_c| for a cosine, or |M'a_c| for the embedder's closed form M.

    The last makes that closed form's part of a score the cosine between a row and its class's predicted mean.
    Without a closed form it is the cosine.

    Shapes: [batch, attributes], [classes, attributes] -> [batch, classes].
    Source: Huynh and Elhamifar, CVPR 2020; Liu et al., CVPR 2023.
    """

    class Options(Settings):
        norm: Literal["none", "cosine", "means"] = "none"
        scale: PositiveFloat = 1.0

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder.evidence"]

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        start = getattr(self.parts.embedder, "start", None)
        if self.options.norm == "means" and start is not None:
            class_vectors = class_vectors / (class_vectors @ start).norm(dim=1, keepdim=True).clamp(min=1e-6)
        elif self.options.norm != "none":
            embeddings, class_vectors = F.normalize(embeddings, dim=1), F.normalize(class_vectors, dim=1)
        return self.options.scale * wide(embeddings @ class_vectors.T)


class Stacked(FinalClassifier):
    """score(x, c) = comparator(h, a_c) + lead [c is unseen]. Validation's calibration comes on top of it.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Chao et al., ECCV 2016.
    """

    class Options(Settings):
        lead: float = Field(default=2.0, description="DAZLE's offsets of +1 and -1 make 2")

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["comparator", "embedder"]

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        scores = self.parts.compare(embedded, class_vectors)
        return favouring_unseen(scores, self.parts.sizes.seen, self.options.lead)
