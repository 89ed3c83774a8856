"""Fixed maps of features and class vectors."""

from typing import Any

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.fitting import at_most, principal_axes, tamed
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Scaler


class MinMax(Scaler):
    """Maps each dimension of the training rows to [0, 1]. Other rows are not clipped."""

    low: Tensor
    span: Tensor

    def __init__(self, options: Any, parts: Parts, width: int) -> None:
        super().__init__(options, parts, width)
        self.register_buffer("low", torch.zeros(width))
        self.register_buffer("span", torch.ones(width))

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        self.low = rows.amin(0)
        span = rows.amax(0) - self.low
        self.span = span.masked_fill(span == 0, 1)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.low) / self.span


class Standard(MinMax):
    """Gives each dimension of the training rows mean 0 and standard deviation 1."""

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        spread, self.low = torch.std_mean(rows, dim=0, correction=0)
        self.span = spread.masked_fill(spread == 0, 1)


class Unit(Scaler):
    """Scales each row to one length."""

    class Options(Settings):
        length: PositiveFloat = 1.0
        per_entry: bool = Field(
            default=False, description="multiplies the length by the square root of the width"
        )

    def forward(self, rows: Tensor) -> Tensor:
        return F.normalize(rows, dim=1) * (
            self.options.length * (self.width**0.5 if self.options.per_entry else 1)
        )


class Centred(Scaler):
    """Takes out what all rows share. Class vectors are mostly that: their cosines are often above 0.7."""

    class Options(Settings):
        length: PositiveFloat = 4.0

    mean: Tensor

    def __init__(self, options: Any, parts: Parts, width: int) -> None:
        super().__init__(options, parts, width)
        self.register_buffer("mean", torch.zeros(width))

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        self.mean = F.normalize(rows, dim=1).mean(0)

    def forward(self, rows: Tensor) -> Tensor:
        return F.normalize(F.normalize(rows, dim=1) - self.mean, dim=1) * self.options.length


class Principal(Scaler):
    """A square root, unit length, the leading principal components, and a fixed length again.

    The first layers of a model then cost a fraction of what they do on 2,048 or 4,096 raw features.
    """

    class Options(Settings):
        components: PositiveInt = 384
        power: PositiveFloat = Field(
            default=0.5, description="for features that are never negative, as a ReLU's"
        )
        whiten: float = Field(
            default=0.25, ge=0, le=0.5, description="divide by (variance + its mean) to this power"
        )
        length: PositiveFloat = 10.0

    mean: Tensor
    axes: Tensor
    power: Tensor

    def __init__(self, options: Any, parts: Parts, width: int) -> None:
        super().__init__(options, parts, self._width(options, parts, width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("power", torch.ones(()))
        self.register_buffer("axes", torch.zeros(width, self.width))

    @staticmethod
    def _width(options: Any, parts: Parts, width: int) -> int:
        return min(options.components, width)

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        self.power.fill_(self.options.power if rows.min() >= 0 else 1)
        rows = tamed(rows[at_most(len(rows))], self.power.item())
        self.mean = rows.mean(0)
        variance, axes = principal_axes(rows.sub_(self.mean), self.width)
        self.axes.zero_()[:, : len(variance)] = axes / (variance + variance.mean()) ** self.options.whiten

    def forward(self, rows: Tensor) -> Tensor:
        return (
            F.normalize((tamed(rows, self.power.item()) - self.mean) @ self.axes, dim=1) * self.options.length
        )


class Span(Principal):
    """Class vectors, centred on the seen classes and kept to the directions in which those differ.

    Training never touches the weights along any other direction, so there they add only noise.
    """

    class Options(Principal.Options):
        components: PositiveInt = 256
        power: PositiveFloat = 1.0
        whiten: float = Field(
            default=0.0, ge=0, le=0.5, description="divide by (variance + its mean) to this power"
        )
        length: PositiveFloat = 4.0

    @staticmethod
    def _width(options: Any, parts: Parts, width: int) -> int:
        return min(options.components, width, parts.sizes.seen - 1)
