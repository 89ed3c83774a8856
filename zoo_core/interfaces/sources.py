"""What the backbone reads a batch at a time: photos, or the maps stored for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from zoo_core.interfaces.photos import AT_ONCE, Photos, View, ahead, read_stored, stacked


@dataclass(frozen=True)
class PhotoRows:
    photos: Photos
    view: View
    device: torch.device

    def _views(self, photos: Photos, at_once: int) -> Iterator[Tensor]:
        for views in stacked(ahead(self.view, photos.paths), at_once):
            yield torch.from_numpy(views).to(self.device)

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        return next(self._views(self.photos[index.cpu().numpy()], len(index)))

    def split(self, most: int) -> Iterator[Tensor]:
        return self._views(self.photos, min(most, AT_ONCE))


@dataclass(frozen=True)
class StoredMaps:
    """`copies` lists each photo's file: for its centre view and, in training, for the mirror image of that.

    They stay on disk, so memory does not grow with the data. A `grid` is [channels, height, width].
    """

    copies: list[list[Path]]
    device: torch.device
    grid: bool

    def read(self, row: int, copy: int = 0) -> np.ndarray:
        return read_stored(self.copies[copy][row])

    def batch(self, maps: list[np.ndarray]) -> Tensor:
        layout = torch.channels_last if self.grid else torch.contiguous_format
        return torch.from_numpy(np.stack(maps)).to(self.device, torch.float32, memory_format=layout)

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        return self.batch([self.read(row) for row in index.tolist()])

    def split(self, most: int) -> Iterator[Tensor]:
        return (
            self.index_select(0, index) for index in torch.arange(len(self.copies[0])).split(min(most, 64))
        )
