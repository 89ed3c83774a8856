"""Two views of a row where there is no photo to augment: this project's adaptations."""

from collections.abc import Iterator
from typing import cast

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from zoo_core.interfaces.batch import Rows, TrainingData
from zoo_core.interfaces.hardware import to_device
from zoo_core.interfaces.maps import grid_cells
from zoo_core.interfaces.sources import StoredMaps
from zoo_core.interfaces.stage import Batches


class TwoViews(Batches):
    @classmethod
    def offers(cls, options: Batches.Options) -> list[str]:
        return ["second view"]


def dropped(values: Tensor, share: float, shape: tuple[int, ...]) -> Tensor:
    """Dropout, with one draw for each place in `shape`."""
    return values * (torch.rand(shape, device=values.device) >= share) / (1 - share) if share else values


class FeatureViews(TwoViews, capturable=True):
    """dropout(x) + noise sd e, with e ~ N(0, I). Each view has draws of its own.

    Shapes: [rows, features] -> twice [batch, features].
    Source: this project.
    """

    class Options(Batches.Options):
        dropout: float = Field(default=0.1, ge=0, lt=1)
        noise: NonNegativeFloat = Field(default=0.1, description="in each dimension's standard deviations")

    options: Options

    _spread: Tensor | None = None

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    def stream(self, data: TrainingData, rng: torch.Generator) -> Iterator[Rows]:
        if self._spread is None:
            self._spread = self.options.noise * data.features.std(0)
        for rows in super().stream(data, rng):
            both = rows.inputs.expand(2, -1, -1)
            first, second = dropped(both, self.options.dropout, both.shape).addcmul(
                torch.randn_like(both), self._spread
            )
            yield Rows(first, rows.labels, second)


class RegionViews(TwoViews, capturable=True):
    """Each view of a frozen map is a random draw of its positions, in which some repeat and others are missing.

    Shapes: maps -> twice [batch, positions, channels].
    Source: this project.
    """

    class Options(Batches.Options):
        replaced: float = Field(
            default=0.3, ge=0, le=1, description="the chance that another position stands in"
        )

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["maps"]

    def stream(self, data: TrainingData, rng: torch.Generator) -> Iterator[Rows]:
        for rows in super().stream(data, rng):
            maps, shape = rows.inputs, (2, *rows.inputs.shape[:2])
            grid = shape[2] - grid_cells(shape[2])  # a class token before it stays
            own, others = torch.arange(shape[2]), torch.randint(grid, shape[2], shape, generator=rng)
            places = torch.where(
                (torch.rand(shape, generator=rng) < self.options.replaced) & (own >= grid), others, own
            )
            first, second = maps[torch.arange(len(maps))[:, None], places]
            yield Rows(first, rows.labels, second)


class MapViews(TwoViews, capturable=True):
    """Each view is a crop of the maps of the photo or of its mirror image, with some channels dropped.

    Maps are left whole for a last stage that takes one size only, as a transformer's does.

    Shapes: stored maps -> twice [batch, channels, height, width].
    Source: this project.
    """

    class Options(Batches.Options):
        crop: float = Field(default=0.72, gt=0, le=1, description="the share of each side that is kept")
        dropout: float = Field(default=0.05, ge=0, lt=1)

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder.stored maps"]

    def stream(self, data: TrainingData, rng: torch.Generator) -> Iterator[Rows]:
        for index in self.draws(data, rng):
            first, second = (self._view(cast(StoredMaps, data.inputs), index, rng) for _ in range(2))
            yield Rows(first, data.labels[to_device(index, data.labels.device)], second)

    def _view(self, source: StoredMaps, index: Tensor, rng: torch.Generator) -> Tensor:
        maps = []
        for row, (copy, down, across) in zip(
            index.tolist(), torch.rand(len(index), 3, generator=rng).tolist(), strict=True
        ):
            whole = source.read(row, int(copy * len(source.copies)))
            if source.grid:
                side = max(1, round(whole.shape[-1] * self.options.crop))
                top, left = (int(share * (whole.shape[-1] - side + 1)) for share in (down, across))
                whole = whole[:, top : top + side, left : left + side]
            maps.append(whole)
        batch = source.batch(maps)
        return dropped(batch, self.options.dropout, (*batch.shape[:2], 1, 1) if source.grid else batch.shape)
