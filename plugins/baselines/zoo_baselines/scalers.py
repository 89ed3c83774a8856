"""Fixed maps of features and class vectors."""

from typing import cast

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.fitting import at_most, principal_axes, signed_power
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Scaler
from zoo_core.interfaces.rows import by_chunks


class MinMax(Scaler):
    """(x - min) / (max - min), by each dimension of the training rows. Other rows are not clipped.

    Shapes: [rows, width] -> the same.
    Source: the code of Xian et al., CVPR 2018.
    """

    low: Tensor
    span: Tensor

    def __init__(self, options: Settings, parts: Parts, width: int) -> None:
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
    """(x - mean) / standard deviation, by each dimension of the training rows.

    Shapes: [rows, width] -> the same.
    Source: common practice.
    """

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        spread, self.low = torch.std_mean(rows, dim=0, correction=0)
        self.span = spread.masked_fill(spread == 0, 1)


class Deviations(MinMax):
    """[asinh z; log(1 + z^2)], where z = (x - median) / spread, by each dimension of the training rows.

    The second half tells apart classes that differ in how far a reading strays, whichever way it goes.
    The spread is the interquartile range / 1.35, or the standard deviation where that is 0.

    Shapes: [rows, width] -> [rows, 2 width].
    Source: this project.
    """

    def __init__(self, options: Settings, parts: Parts, width: int) -> None:
        super().__init__(options, parts, width)
        self.width = self(torch.zeros(1, width)).shape[1]

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        ordered = rows[at_most(len(rows))].sort(0).values
        lower, self.low, upper = (ordered[len(ordered) * quarter // 4].clone() for quarter in (1, 2, 3))
        span = torch.where(upper > lower, (upper - lower) / 1.35, rows.std(0, correction=0))
        self.span = span.masked_fill(span == 0, 1)

    def forward(self, rows: Tensor) -> Tensor:
        z = super().forward(rows)
        return torch.cat([z.asinh(), z.square().log1p()], 1)


class DeviationSizes(Deviations):
    """log(1 + z^2) alone: the second half of `deviations`.

    Shapes: [rows, width] -> the same.
    Source: this project.
    """

    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(rows).chunk(2, dim=1)[1]


class Unit(Scaler):
    """length x / |x|.

    Shapes: [rows, width] -> the same.
    Source: common practice.
    """

    class Options(Settings):
        length: PositiveFloat = 1.0
        per_entry: bool = Field(
            default=False, description="multiplies the length by the square root of the width"
        )

    options: Options

    def forward(self, rows: Tensor) -> Tensor:
        return F.normalize(rows, dim=1) * (
            self.options.length * (self.width**0.5 if self.options.per_entry else 1)
        )


class Centred(Scaler):
    """length unit(unit(x) - m), where m is the mean of the unit rows.

    Class vectors are mostly what they all share: their cosines are often above 0.7.

    Shapes: [rows, width] -> the same.
    Source: this project.
    """

    class Options(Settings):
        length: PositiveFloat = 4.0

    options: Options

    mean: Tensor

    def __init__(self, options: Options, parts: Parts, width: int) -> None:
        super().__init__(options, parts, width)
        self.register_buffer("mean", torch.zeros(width))

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        self.mean = F.normalize(rows, dim=1).mean(0)

    def forward(self, rows: Tensor) -> Tensor:
        return F.normalize(F.normalize(rows, dim=1) - self.mean, dim=1) * self.options.length


class Principal(Scaler):
    """length unit((unit(sign(x) |x|^power) - m) V), where V has the leading principal axes, partly whitened.

    The first layers of a model then cost a fraction of what they do on 2,048 or 4,096 raw features.

    Shapes: [rows, width] -> [rows, components].
    Source: this project.
    """

    class Options(Settings):
        components: Width = 384
        power: PositiveFloat = Field(
            default=0.5, description="for features that are never negative, as a ReLU's"
        )
        whiten: float = Field(
            default=0.25, ge=0, le=0.5, description="divide by (variance + its mean) to this power"
        )
        length: PositiveFloat = 10.0

    options: Options

    mean: Tensor
    axes: Tensor
    power: Tensor

    def __init__(self, options: Options, parts: Parts, width: int) -> None:
        super().__init__(options, parts, self._width(options, parts, width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("power", torch.ones(()))
        self.register_buffer("axes", torch.zeros(width, self.width))

    @staticmethod
    def _width(options: Options, parts: Parts, width: int) -> int:
        return min(options.components, width)

    def scaled_sets(self, sets: tuple[int, ...]) -> tuple[int, ...]:
        return ()

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        self.power.fill_(self.options.power if rows.min() >= 0 else 1)
        rows = by_chunks(lambda some: signed_power(some, self.power.item()), rows, at_most(len(rows)))
        self.mean = rows.mean(0)
        variance, axes = principal_axes(rows.sub_(self.mean), self.width)
        self.axes.zero_()[:, : len(variance)] = axes / (variance + variance.mean()) ** self.options.whiten

    def forward(self, rows: Tensor) -> Tensor:
        return (
            F.normalize((signed_power(rows, self.power) - self.mean) @ self.axes, dim=1) * self.options.length
        )


class PrincipalSets(Scaler):
    """`principal` for each set of features that `--feature-file` names, with the components shared out among them.

    Shapes: [rows, width] -> [rows, components].
    Source: this project.
    """

    class Options(Principal.Options):
        pass

    def __init__(self, options: Options, parts: Parts, width: int) -> None:
        given = parts.unscaled_sizes.sets if sum(parts.unscaled_sizes.sets) == width else (width,)
        shared = {
            "components": -(-options.components // len(given)),
            "length": options.length / len(given) ** 0.5,
        }
        scalers = [Principal(options.model_copy(update=shared), parts, each) for each in given]
        super().__init__(options, parts, sum(each.width for each in scalers))
        self.given, self.widths, self.scalers = (
            list(given),
            tuple(each.width for each in scalers),
            nn.ModuleList(scalers),
        )

    def scaled_sets(self, sets: tuple[int, ...]) -> tuple[int, ...]:
        return self.widths if self.widths[1:] else ()

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        for scaler, own in zip(self.scalers, rows.split(self.given, 1), strict=True):
            cast(Principal, scaler).fit(own, labels)

    def forward(self, rows: Tensor) -> Tensor:
        return torch.cat(
            [scaler(own) for scaler, own in zip(self.scalers, rows.split(self.given, 1), strict=True)], 1
        )


class Span(Principal):
    """length unit((unit(a) - m) V), where m is the seen classes' mean, and V has the directions in which they differ.

    Training never touches the weights along any other direction, so there they add only noise.

    Shapes: [classes, attributes] -> [classes, at most seen - 1].
    Source: this project.
    """

    class Options(Principal.Options):
        components: Width = 256
        power: PositiveFloat = 1.0
        whiten: float = Field(
            default=0.0, ge=0, le=0.5, description="divide by (variance + its mean) to this power"
        )
        length: PositiveFloat = 4.0

    options: Options

    @staticmethod
    def _width(options: Principal.Options, parts: Parts, width: int) -> int:
        return min(options.components, width, parts.sizes.seen - 1)
