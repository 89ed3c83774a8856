"""TIK's augmentation: two independent views of each photo, made by threads while the model trains."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import tee
from math import exp, log, sqrt
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pydantic import Field

from zoo_core.interfaces.batch import Rows, TrainingData
from zoo_core.interfaces.photos import ahead, open_photo
from zoo_core.interfaces.stage import Batches
from zoo_tik.sources import PhotoRows
from zoo_tik.views import TwoViews

if TYPE_CHECKING:
    from PIL.Image import Image

BORDER = 10 / 448  # trimmed from each side before the tiles are cut


class PhotoViews(TwoViews):
    """Rotate, crop, flip, blur, shuffle tiles. Each photo is decoded once for both of its views."""

    class Options(Batches.Options):
        rotate: float = Field(default=0.5, ge=0, le=1, description="the chance of a turn by up to 30 degrees")
        least_area: float = Field(default=0.08, gt=0, le=1)
        blur: float = Field(default=0.5, ge=0, le=1, description="the chance of a Gaussian blur")
        shuffle: float = Field(default=0.2, ge=0, le=1, description="the chance that 3 x 3 tiles swap places")

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["embedder.photos"]

    def stream(self, data: TrainingData, rng: torch.Generator) -> Iterator[Rows]:
        source: PhotoRows = data.inputs

        def both_views(job: tuple[int, int]) -> np.ndarray:
            image, random = open_photo(source.photos.paths[job[0]], enough=2 * source.size), Random(job[1])
            return np.stack([augment(image, source.size, self.options, random) for _ in range(2)])

        for_threads, for_batches = tee(self.indices(len(data), rng))
        jobs = (
            (row, int(torch.randint(1 << 62, (), generator=rng)))
            for index in for_threads
            for row in index.tolist()
        )
        views = ahead(both_views, jobs, depth=2 * self.options.size)
        for index in for_batches:
            first, second = torch.from_numpy(np.stack([next(views) for _ in index], 1)).to(source.device)
            yield Rows(first, data.labels[index], second)


def augment(image: Image, size: int, options: PhotoViews.Options, random: Random) -> np.ndarray:
    from PIL.Image import Resampling, Transpose
    from PIL.ImageFilter import GaussianBlur

    if random.random() < options.rotate:
        image = image.rotate(random.uniform(-30, 30))
    image = image.resize((size, size), Resampling.BILINEAR, crop_box(*image.size, options.least_area, random))
    if random.random() < 0.5:
        image = image.transpose(Transpose.FLIP_LEFT_RIGHT)
    if random.random() < options.blur:
        image = image.filter(GaussianBlur(random.uniform(0.1, 2)))
    if random.random() < options.shuffle:
        image = shuffle_tiles(image, random).resize((size, size), Resampling.BILINEAR)
    return np.asarray(image)


def crop_box(width: int, height: int, least_area: float, random: Random) -> tuple[float, float, float, float]:
    """A box of `least_area` to all of the photo, from 3/4 to 4/3 as wide as high; failing that, the centre."""
    for _ in range(10):
        area, aspect = (
            width * height * random.uniform(least_area, 1),
            exp(random.uniform(log(3 / 4), log(4 / 3))),
        )
        across, down = sqrt(area * aspect), sqrt(area / aspect)
        if across <= width and down <= height:
            left, top = random.uniform(0, width - across), random.uniform(0, height - down)
            return left, top, left + across, top + down
    across, down = min(width, height * 4 / 3), min(height, width * 4 / 3)
    return (width - across) / 2, (height - down) / 2, (width + across) / 2, (height + down) / 2


def shuffle_tiles(image: Image, random: Random) -> Image:
    """Cut 3 x 3 tiles. Neighbours swap at even odds: within each row, and then the rows."""
    from PIL.Image import fromarray

    def jostled(items: list[np.ndarray]) -> list[np.ndarray]:
        for place in (0, 1):
            if random.random() < 0.5:
                items[place], items[place + 1] = items[place + 1], items[place]
        return items

    border = max(1, round(image.width * BORDER))
    inner = np.asarray(image)[border:-border, border:-border]
    rows = [np.hstack(jostled(np.array_split(row, 3, axis=1))) for row in np.array_split(inner, 3)]
    return fromarray(np.vstack(jostled(rows)))
