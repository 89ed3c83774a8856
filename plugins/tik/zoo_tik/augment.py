"""TIK's augmentation of one photo: what is drawn at random, and carrying that out with PIL."""

from __future__ import annotations

from dataclasses import dataclass
from math import exp, log, sqrt
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from zoo_core.interfaces.stage import Batches

if TYPE_CHECKING:
    from PIL.Image import Image

BORDER = 10 / 448  # trimmed from each side before the tiles are cut
Box = tuple[float, float, float, float]


class ViewOptions(Batches.Options):
    rotate: float = Field(default=0.5, ge=0, le=1, description="the chance of a turn by up to 30 degrees")
    least_area: float = Field(default=0.08, gt=0, le=1)
    blur: float = Field(default=0.5, ge=0, le=1, description="the chance of a Gaussian blur")
    shuffle: float = Field(default=0.2, ge=0, le=1, description="the chance that 3 x 3 tiles swap places")


@dataclass(frozen=True)
class View:
    """In the order in which they apply."""

    angle: float  # in degrees, anticlockwise about the photo's centre; the corners become black
    box: Box  # left, top, right, bottom
    flip: bool
    blur: float  # the Gaussian's deviation, in the view's pixels
    tiles: list[int] | None  # for each of 3 x 3 places, row by row, the tile that goes there

    @classmethod
    def drawn(cls, width: int, height: int, options: ViewOptions, random: Random) -> View:
        return cls(
            angle=random.uniform(-30, 30) if random.random() < options.rotate else 0.0,
            box=crop_box(width, height, options.least_area, random),
            flip=random.random() < 0.5,
            blur=random.uniform(0.1, 2) if random.random() < options.blur else 0.0,
            tiles=shuffled_tiles(random) if random.random() < options.shuffle else None,
        )


def crop_box(width: int, height: int, least_area: float, random: Random) -> Box:
    """A box of `least_area` to all of the photo, from 3/4 to 4/3 as wide as high; failing that, the centre."""
    for _ in range(10):
        area = width * height * random.uniform(least_area, 1)
        aspect = exp(random.uniform(log(3 / 4), log(4 / 3)))
        across, down = sqrt(area * aspect), sqrt(area / aspect)
        if across <= width and down <= height:
            left, top = random.uniform(0, width - across), random.uniform(0, height - down)
            return left, top, left + across, top + down
    across, down = min(width, height * 4 / 3), min(height, width * 4 / 3)
    return (width - across) / 2, (height - down) / 2, (width + across) / 2, (height + down) / 2


def shuffled_tiles(random: Random) -> list[int]:
    """Neighbours swap at even odds: within each row, and then the rows."""

    def jostled(items: list[Any]) -> list[Any]:
        for place in (0, 1):
            if random.random() < 0.5:
                items[place], items[place + 1] = items[place + 1], items[place]
        return items

    return [tile for row in jostled([jostled([at, at + 1, at + 2]) for at in (0, 3, 6)]) for tile in row]


def tile_cuts(size: int) -> tuple[int, int]:
    """Where the first tile starts, and a tile's side."""
    side = (size - 2 * max(1, round(size * BORDER))) // 3
    return (size - 3 * side) // 2, side


def rendered(image: Image, view: View, size: int) -> np.ndarray:
    """[size, size, 3] in uint8."""
    from PIL.Image import Resampling, Transpose, fromarray
    from PIL.ImageFilter import GaussianBlur

    image = (image.rotate(view.angle) if view.angle else image).resize(
        (size, size), Resampling.BILINEAR, view.box
    )
    if view.flip:
        image = image.transpose(Transpose.FLIP_LEFT_RIGHT)
    if view.blur:
        image = image.filter(GaussianBlur(view.blur))
    if view.tiles:
        start, side = tile_cuts(size)
        inner = np.asarray(image)[start : start + 3 * side, start : start + 3 * side]
        tiles = inner.reshape(3, side, 3, side, 3).swapaxes(1, 2).reshape(9, side, side, 3)[view.tiles]
        inner = tiles.reshape(3, 3, side, side, 3).swapaxes(1, 2).reshape(inner.shape)
        image = fromarray(inner).resize((size, size), Resampling.BILINEAR)
    return np.asarray(image)
