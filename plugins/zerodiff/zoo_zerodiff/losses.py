"""The losses that only ZeroDiff has. Those of its second stage that TF-VAEGAN has too are the baselines' own."""

from typing import cast

from torch import Tensor

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.options import Settings
from zoo_core.interfaces.roles import Loss
from zoo_zerodiff.critics import MutualCritics, RepresentationCritics

SLOT = "r_critics"


def mutual(gaps: Tensor, kept: Tensor) -> Tensor:
    """`gaps` are W_1, W_2 and W_3, or their negatives, [3, batch]; `kept` is each row's A_t."""
    plain, noisy, paired = gaps
    return (
        kept**0.75 * ((plain - noisy).square() + (paired - noisy).square()) + (plain - paired).square()
    ).mean()


class _ForCritics(Loss):
    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return [f"{SLOT}.representations", "generator"]

    @classmethod
    def passes_no_gradient_to(cls, options: Settings) -> list[str]:
        return ["generator"]

    def _terms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return cast(RepresentationCritics, self.parts[SLOT]).terms(batch)


class RepresentationDistance(_ForCritics, capturable=True):
    """The sum over both critics of mean D(generated r) - mean D(real r).

    Shapes: real and generated representations [batch, width] -> a scalar.
    Source: Ye et al., ICLR 2025.
    """

    def forward(self, batch: Batch) -> Tensor:
        return self._terms(batch)[0].mean(1).sum()


class RepresentationPenalty(_ForCritics, capturable=True):
    """The sum over both critics of mean (|dD/dr| - 1)^2, between each real row and its generated twin.

    Shapes: real and generated representations [batch, width] -> a scalar.
    Source: Ye et al., ICLR 2025.
    """

    def forward(self, batch: Batch) -> Tensor:
        return self._terms(batch)[1]


class RepresentationAdversarial(Loss, capturable=True):
    """Minus the sum over both critics of mean D(generated r).

    Shapes: realness [batch] -> a scalar.
    Source: Ye et al., ICLR 2025.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["generator", f"{SLOT}.representations"]

    @classmethod
    def passes_no_gradient_to(cls, options: Settings) -> list[str]:
        return [SLOT]

    def forward(self, batch: Batch) -> Tensor:
        return -self.parts[SLOT](batch).mean()


class MutualLearning(_ForCritics, capturable=True):
    """mean of A_t^0.75 ((W_1 - W_2)^2 + (W_3 - W_2)^2) + (W_1 - W_3)^2, where W_j = D_j(real) - D_j(generated).

    Shapes: three critics' gaps [3, batch] -> a scalar.
    Source: the code of Ye et al., ICLR 2025.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["critic.three judges", "generator"]

    def forward(self, batch: Batch) -> Tensor:
        critic = cast(MutualCritics, self.parts.critic)
        diffusion = critic.panel.diffusion
        return mutual(critic.terms(batch)[0], diffusion.kept[diffusion.noised(batch, "x").step])
