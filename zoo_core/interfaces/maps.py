"""A frozen backbone's maps or patch tokens, which stay on disk and are read a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import isqrt
from operator import itemgetter
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.options import Settings
from zoo_core.system.files import cache_dir
from zoo_core.system.memory import Streamed

AT_ONCE = 64
CPU = torch.device("cpu")
_READ = Streamed()


class MapSource(Settings):
    """A recipe's `maps` table: what makes maps of a data set's photos."""

    backbone: str | None = Field(default=None, description="timm's or transformers'; default: the data set's")
    weights: str = Field(default="pretrained", description="or 'random', or the path of a file of weights")
    size: int | None = Field(default=None, ge=32, le=2048, description="in pixels; default: the backbone's")


@dataclass(frozen=True)
class Maps:
    """Each row is [positions, channels] in float16, at an offset in a file. They are indexed as an array's rows are.

    Positions are the cells of a square grid, row by row, after a transformer's class token if it has one.
    Files are read and not mapped, so memory stays flat.
    """

    files: np.ndarray
    offsets: np.ndarray
    digests: np.ndarray
    positions: int
    channels: int
    device: torch.device = CPU

    @classmethod
    def one_in_each(cls, files: Sequence[Path], digests: np.ndarray) -> Self:
        first = _opened(files[0])
        return cls(np.array(files, dtype=object), np.full(len(files), first.offset), digests, *first.shape)

    @classmethod
    def all_in(cls, file: Path, digest: str) -> Self:
        whole = _opened(file)
        rows = np.arange(len(whole))
        digests = np.char.add(f"{digest} ".encode(), rows.astype("S"))
        files = np.full(len(rows), file, dtype=object)
        return cls(files, whole.offset + rows * whole.strides[0], digests, *whole.shape[1:])

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        arrays = (
            np.concatenate(each)
            for each in zip(*((m.files, m.offsets, m.digests) for m in several), strict=True)
        )
        return replace(several[0], files=next(arrays), offsets=next(arrays), digests=next(arrays))

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, files=self.files[rows], offsets=self.offsets[rows], digests=self.digests[rows])

    def to(self, device: torch.device) -> Self:
        return replace(self, device=device)

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        found = torch.empty(len(index), self.positions, self.channels, dtype=torch.float16)
        _READ.add(found.nbytes)
        rows = zip(self.files[index.tolist()], self.offsets[index.tolist()], found.numpy(), strict=True)
        for path, own in groupby(rows, key=itemgetter(0)):
            try:
                with path.open("rb") as file:
                    for _, offset, target in own:
                        file.seek(offset)
                        if file.readinto(target) != target.nbytes:
                            raise EOFError
            except (FileNotFoundError, EOFError) as error:
                raise _lost(path) from error
        return found.to(self.device)

    def split(self, most: int) -> Iterator[Tensor]:
        return (self.index_select(0, index) for index in torch.arange(len(self)).split(min(most, AT_ONCE)))


def grid_cells(positions: int) -> int:
    return isqrt(positions) ** 2


def grid_of(maps: Tensor) -> Tensor:
    """Without any class token."""
    return maps[:, -grid_cells(maps.shape[1]) :]


def pooled(maps: Tensor) -> Tensor:
    """[batch, channels] in float32: the class token, or else the mean over the grid."""
    return (
        maps.mean(1, dtype=torch.float32)
        if grid_cells(maps.shape[1]) == maps.shape[1]
        else maps[:, 0].float()
    )


def _opened(file: Path) -> np.memmap:
    try:
        return np.load(file, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise _lost(file) from error


def _lost(file: Path) -> ZooError:
    if not file.is_relative_to(cache_dir()):
        return ZooError(f"{file} is missing or damaged. Copy it again, or import the data anew.")
    file.unlink(missing_ok=True)
    return ZooError(f"{file} in the cache was damaged or removed. Run again, and it is made anew.")
