"""The three terms of WGAN-GP (Gulrajani et al., 2017), for any generator and any critic."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Loss


class _CriticLoss(Loss):
    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["critic", "generator"]

    @classmethod
    def passes_no_gradient_to(cls, options: Settings) -> list[str]:
        return ["generator"]

    def _terms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch.shared(("critic", "wgan"), lambda: self.parts.critic.batch_terms(batch))


class Wasserstein(_CriticLoss, capturable=True):
    """mean D(synthetic, a) - mean D(real, a).

    Shapes: real and synthetic rows [batch, features] -> a scalar.
    Source: Gulrajani et al., NIPS 2017; Xian et al., CVPR 2018.
    """

    def forward(self, batch: Batch) -> Tensor:
        return self._terms(batch)[0]


class GradientPenalty(_CriticLoss, capturable=True):
    """mean (|dD/dx| - 1)^2, at a random point between each real row and its synthetic twin.

    Shapes: real and synthetic rows [batch, features] -> a scalar.
    Source: Gulrajani et al., NIPS 2017.
    """

    def forward(self, batch: Batch) -> Tensor:
        return self._terms(batch)[1]


class AdaptivePenalty(GradientPenalty, capturable=True):
    """mean (|dD/dx| - 1)^2, with a weight that grows by a tenth when its recent mean is above 1.05, and shrinks below 1.001.

    Shapes: real and synthetic rows [batch, features] -> a scalar.
    Source: the code of Narayan et al., ECCV 2020.
    """

    class Options(Settings):
        every: PositiveInt = Field(default=5, description="updates between changes")

    options: Options

    scale: Tensor
    recent: Tensor
    updates: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("recent", torch.zeros(options.every))
        self.register_buffer("updates", torch.zeros((), dtype=torch.long))

    def factor(self) -> Tensor:
        return self.scale

    def after_update(self, batch: Batch) -> None:
        self.recent.copy_(torch.cat([self.recent[1:], self._terms(batch)[1][None]]))
        self.updates += 1
        mean, due = self.recent.mean(), self.updates % self.options.every == 0
        self.scale *= torch.where(due & (mean > 1.05), 1.1, 1.0) / torch.where(due & (mean < 1.001), 1.1, 1.0)


class Adversarial(Loss, capturable=True):
    """-mean D(synthetic, a).

    Shapes: realness [batch] -> a scalar.
    Source: Xian et al., CVPR 2018.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["generator", "critic"]

    @classmethod
    def passes_no_gradient_to(cls, options: Settings) -> list[str]:
        return ["critic"]

    def forward(self, batch: Batch) -> Tensor:
        return -batch.realness("synthetic").mean()
