"""Losses that match a generator to the pool, as in f-VAEGAN-D2 and Bi-VAEGAN."""

from typing import cast

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.layers import descriptor_error, normal_linear, wide
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Loss

SLOPE = 0.2


class _Game(Loss):
    """Holds a critic D(x) = w . lrelu(W x + b), and plays both sides of its WGAN-GP in one update."""

    class Options(Settings):
        hidden: Width = 512
        penalty: NonNegativeFloat = 10

    options: Options

    def __init__(self, options: Options, parts: Parts, width: int) -> None:
        super().__init__(options, parts)
        self.hidden, self.out = (
            normal_linear(width, options.hidden),
            normal_linear(options.hidden, 1, bias=False),
        )

    def game(self, real: Tensor, fake: Tensor) -> Tensor:
        """The critic's weights get the gradient of mean D(fake) - mean D(real) + penalty GP; `fake` that of -mean D(fake).

        The value is the critic's loss.
        """
        first, last, held = self.hidden.weight, self.out.weight[0], fake.detach()
        units = self.hidden(torch.stack([held, real]))
        between = torch.lerp(units[0], units[1], torch.rand(len(real), 1).to(units))
        slopes = wide((torch.where(between > 0, 1.0, SLOPE) * last) @ first)  # dD/dx
        realness = wide(F.leaky_relu(units, SLOPE) @ last).mean(1)
        pull = wide((torch.where(units[0] > 0, 1.0, SLOPE) * last) @ first).detach()
        penalty = (slopes.norm(dim=1) - 1).square().mean()
        return (
            realness[0] - realness[1] + self.options.penalty * penalty - ((fake - held) * pull).sum(1).mean()
        )


class PoolCritic(_Game):
    """WGAN-GP with no class vector, between pool rows and synthetic rows whose classes are drawn by the pool's shares.

    The shares are estimated by counting: each pool row goes to the class whose synthetic rows have the nearest mean.

    Shapes: pool and synthetic rows [batch, features] -> a scalar.
    Source: Xian et al., CVPR 2019; Wang et al., CVPR 2023.
    """

    class Options(_Game.Options):
        floor: float = Field(
            default=0.2, gt=0, le=1, description="the share of draws that is even over all classes"
        )

    options: Options

    centres: Tensor
    counts: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts, parts.sizes.features)
        self.register_buffer("centres", torch.zeros(parts.sizes.classes, parts.sizes.features))
        self.register_buffer("counts", torch.ones(parts.sizes.classes))

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["generator", "features", "unlabelled", "unseen vectors"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["pool draws"]

    def drawn(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Labels of any class, and a synthetic row for each."""

        def compute() -> tuple[Tensor, Tensor]:
            shares = (self.counts / self.counts.sum()).lerp(
                self.counts.new_tensor(1 / len(self.counts)), self.options.floor
            )
            labels = torch.multinomial(shares, len(batch.labels), replacement=True)
            return labels, wide(self.parts.generator(batch.all_vectors, labels))

        return batch.shared("pool draws", compute)

    def forward(self, batch: Batch) -> Tensor:
        return self.game(batch.unlabelled, self.drawn(batch)[1])

    def after_update(self, batch: Batch) -> None:
        labels, rows = self.drawn(batch)
        self.centres.mul_(0.97).index_add_(0, labels, rows)
        nearest = (batch.unlabelled @ F.normalize(self.centres, dim=1).T).argmax(1)
        self.counts.mul_(0.98).add_(nearest.bincount(minlength=len(self.counts)))


class DescriptorCritic(_Game):
    """WGAN-GP between unit class vectors, and those that the embedder decodes from labelled and pool rows.

    Shapes: descriptor [batch, attributes] -> a scalar.
    Source: Wang et al., CVPR 2023.
    """

    class Options(_Game.Options):
        hidden: Width = 100
        penalty: NonNegativeFloat = 0.1

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts, parts.sizes.attributes)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder.descriptor", "pool.pool draws"]

    def forward(self, batch: Batch) -> Tensor:
        labels = torch.cat([batch.labels, cast(PoolCritic, self.parts["pool"]).drawn(batch)[0]])
        decoded = self.parts.embed(torch.cat([batch.features("real"), batch.unlabelled]))["descriptor"]
        return self.game(F.normalize(batch.all_vectors[labels], dim=1), decoded)


class PoolDescriptor(Loss):
    """mean of sum |r|^3 / |r|_2, where r is the vector that is decoded from a synthetic row of any class, less that class's.

    Shapes: descriptor [batch, attributes] -> a scalar.
    Source: Wang et al., CVPR 2023.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["generator", "embedder.descriptor", "pool.pool draws"]

    def forward(self, batch: Batch) -> Tensor:
        labels, rows = cast(PoolCritic, self.parts["pool"]).drawn(batch)
        return descriptor_error(
            self.parts.embed(rows)["descriptor"] - F.normalize(batch.all_vectors[labels], dim=1)
        )
