"""What a denoiser or a critic is told besides its rows, as a term of its hidden layer."""

from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.layers import class_side, normal_linear, per_row
from zoo_zerodiff.diffusion import BETAS

Told = Collection[str]  # of "class", "step" and "representation"


def step_codes(width: int) -> Tensor:
    """[4, width]: cosines, then sines, of each step at frequencies that fall from 1 towards 1 / 10,000."""
    half = width // 2
    angles = torch.arange(len(BETAS))[:, None] * 10_000 ** -(torch.arange(half) / max(half, 1))
    return F.pad(torch.cat([angles.cos(), angles.sin()], 1), (0, width % 2))


def _embedding(inputs: int, width: int, hidden: int) -> nn.Sequential:
    """T or C, and then its columns of the hidden layer."""
    return nn.Sequential(
        normal_linear(inputs, width),
        nn.SiLU(),
        normal_linear(width, width),
        normal_linear(width, hidden, bias=False),
    )


class Conditions(nn.Module):
    """b + V a + U T(t) + S C(r), with those terms that it is `told`. The first two take few values, each computed once."""

    codes: Tensor

    def __init__(self, told: Told, attributes: int, representation: int, hidden: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(hidden))
        self.from_class = normal_linear(attributes, hidden, bias=False) if "class" in told else None
        self.from_step = _embedding(attributes, attributes, hidden) if "step" in told else None
        self.from_representation = (
            _embedding(representation, attributes, hidden) if "representation" in told else None
        )
        self.register_buffer("codes", step_codes(attributes), persistent=False)

    def forward(
        self, class_vectors: Tensor, labels: Tensor, step: Tensor | None, representation: Tensor | None
    ) -> Tensor:
        terms = [class_side(self.from_class, class_vectors, labels)] if self.from_class else []
        terms += [per_row(self.from_step(self.codes), step)] if self.from_step and step is not None else []
        terms += [self.from_representation(representation)] if self.from_representation else []
        return sum(terms, self.bias.to(terms[0]))
