"""The three terms of WGAN-GP (Gulrajani et al., 2017), for any generator and any critic."""

from typing import Any

import torch
from torch import Tensor

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.roles import Loss


class _CriticLoss(Loss):
    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["critic", "generator"]

    def _terms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        def compute() -> tuple[Tensor, Tensor]:
            real, fake = batch.features("real"), batch.features("synthetic")
            mix = torch.rand(len(real), 1, device=real.device)
            return self.parts.critic.wgan_terms(real, fake, batch.class_vectors, batch.labels, mix)

        return batch.shared("wgan", compute)


class Wasserstein(_CriticLoss):
    """mean D(synthetic, a) - mean D(real, a)."""

    def forward(self, batch: Batch) -> Tensor:
        return self._terms(batch)[0]


class GradientPenalty(_CriticLoss):
    """mean (|dD/dx| - 1)^2, at a random point between each real row and its synthetic twin."""

    def forward(self, batch: Batch) -> Tensor:
        return self._terms(batch)[1]


class Adversarial(Loss):
    """-mean D(synthetic, a)."""

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["generator", "critic"]

    def forward(self, batch: Batch) -> Tensor:
        return (
            -self.parts.critic(batch.features("synthetic"), batch.class_vectors, batch.labels).float().mean()
        )
