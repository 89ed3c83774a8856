"""The space that `blend` works in."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from zoo_core.interfaces.fitting import at_most, class_sums, gram, principal_axes, signed_power
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Scaler
from zoo_core.interfaces.rows import by_chunks


class WithinClassAxes(Scaler):
    """(unit(sign(x) |x|^power) - m) V R: principal components V, turned by R so that the within-class covariance is
    diagonal.

    Whitening, at any shrinkage, is then one factor for each dimension.

    Shapes: [rows, width] -> [rows, components].
    Source: this project.
    """

    class Options(Settings):
        components: Width = 1024
        power: PositiveFloat = 0.5

    options: Options

    mean: Tensor
    axes: Tensor

    def __init__(self, options: Options, parts: Parts, width: int) -> None:
        super().__init__(options, parts, min(options.components, width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("axes", torch.zeros(width, self.width))

    def scaled_sets(self, sets: tuple[int, ...]) -> tuple[int, ...]:
        return ()

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        index = at_most(len(rows))
        rows = by_chunks(lambda some: signed_power(some, self.options.power), rows, index)
        labels = labels[index]
        self.mean = rows.mean(0)
        _, axes = principal_axes(rows.sub_(self.mean), self.width)
        rows = rows @ axes
        sums, counts = class_sums(rows, labels, int(labels.max()) + 1)
        _, turn = torch.linalg.eigh(gram(rows.sub_((sums / counts.clamp(min=1))[labels])))
        self.axes.zero_()[:, : len(turn)] = axes @ turn.to(axes)

    def forward(self, rows: Tensor) -> Tensor:
        return (signed_power(rows, self.options.power) - self.mean) @ self.axes
