"""The fixed map that each position of a frozen map goes through first."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import TrainingData
from zoo_core.interfaces.fitting import principal_axes
from zoo_core.interfaces.layers import product_dtype, wide
from zoo_core.interfaces.maps import grid_of, pooled

MOST_ROWS = 8192


class UnitRegions(nn.Module):
    """f / |f|, as published."""

    like: Tensor  # empty, with the model's type and device

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.width = channels
        self.register_buffer("like", torch.zeros(0), persistent=False)

    def fit(self, data: TrainingData) -> None:
        pass

    def forward(self, maps: Tensor) -> Tensor:
        maps = grid_of(maps).to(product_dtype(self.like))
        return maps / torch.linalg.vector_norm(maps, dim=2, keepdim=True).clamp(min=1e-12)

    def centre(self, maps: Tensor) -> Tensor:
        return self(maps).mean(1)


class WhitenedRegions(nn.Module):
    """Regions whose mean is unit((unit(p') - m) V), where p is the pooled map and V has its whitened leading axes.

    p' is sqrt(p) where no p is negative, as after a ReLU, and p otherwise. Each region's channels are scaled as p's
    are. Where p is a class token, the regions are shifted so that their mean is that.
    """

    axes: Tensor
    shift: Tensor
    power: Tensor

    def __init__(self, channels: int, components: int) -> None:
        super().__init__()
        self.width = min(channels, components)
        self.register_buffer("axes", torch.zeros(self.width, channels))
        self.register_buffer("shift", torch.zeros(self.width))
        self.register_buffer("power", torch.zeros(()))

    def fit(self, data: TrainingData) -> None:
        some = torch.randperm(len(data))[:MOST_ROWS].sort().values
        rows = torch.cat([pooled(data.inputs.index_select(0, index)) for index in some.split(64)])
        self.power.fill_(-0.5 if rows.min() >= 0 else 0)
        rows = rows * self._factors(rows)
        variance, axes = principal_axes(rows - rows.mean(0), self.width)
        self.axes[: len(variance)] = (axes / (variance + variance.mean()).sqrt()).T
        self.shift.copy_(-self.axes @ rows.mean(0))

    def _factors(self, rows: Tensor) -> Tensor:
        factors = (rows.abs() + 1e-4 * rows.abs().mean(1, keepdim=True) + 1e-12).pow(self.power)
        return factors / (rows * factors).norm(dim=1, keepdim=True).clamp(min=1e-12)

    def _whitened(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        rows = pooled(maps)
        factors = self._factors(rows)
        return wide(F.linear(rows * factors, self.axes, self.shift)), factors

    def centre(self, maps: Tensor) -> Tensor:
        """The regions' mean, without them."""
        return F.normalize(self._whitened(maps)[0], dim=1)

    def forward(self, maps: Tensor) -> Tensor:
        (centre, factors), dtype = self._whitened(maps), product_dtype(self.axes)
        length = centre.norm(dim=1, keepdim=True).clamp(min=1e-6)
        regions = F.linear(grid_of(maps).to(dtype) * (factors / length).to(dtype)[:, None], self.axes)
        return regions.add_((centre / length - regions.mean(1)).to(dtype)[:, None])
