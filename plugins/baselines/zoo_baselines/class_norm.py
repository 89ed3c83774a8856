"""CN-ZSL (Skorokhodov and Elhoseiny, 2021): prototypes from a network that normalises across classes."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.options import Carried, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Comparator


class ClassNorm(nn.Module):
    """(h - mean) / variance over the seen classes, as the authors' notebook has it; running values at test time."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, hidden: Tensor) -> Tensor:
        hidden, variance, mean = wide(hidden), self.variance, self.mean
        if self.training:
            variance, mean = torch.var_mean(hidden, dim=0)
            self.mean.lerp_(mean.detach(), 0.1)
            self.variance.lerp_(variance.detach(), 0.1)
        return (hidden - mean) / (variance + 1e-5)


class ClassNormCosine(Comparator, capturable=True):
    """cos(x, p(a)). Training passes the seen classes alone, so no unseen vector enters the statistics.

    Shapes: [batch, embedding], [classes, attributes] -> [batch, classes].
    Source: Skorokhodov and Elhoseiny, ICLR 2021.
    """

    class Options(Settings):
        hidden: Width = 1024
        end: Annotated[Literal["relu", "linear"], Carried()] = Field(
            default="linear", description="relu, as published, suits no signed feature"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        hidden, width = options.hidden, parts.embedder.widths["embedding"]
        last = nn.Linear(hidden, width)
        bound = (3 / (hidden * width)) ** 0.5
        nn.init.uniform_(last.weight, -bound, bound)
        self.prototypes = nn.Sequential(
            *(nn.Linear(parts.sizes.attributes, hidden), nn.ReLU()),
            *(nn.Linear(hidden, hidden), ClassNorm(hidden), nn.ReLU(), ClassNorm(hidden)),
            *(last, nn.ReLU() if options.end == "relu" else nn.Identity()),
        )

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        return (
            F.normalize(wide(embeddings), dim=1) @ F.normalize(wide(self.prototypes(class_vectors)), dim=1).T
        )
