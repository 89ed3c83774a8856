"""Maps or patch tokens that a user has stored: how their axes lie, and reading them a few rows at a time."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isqrt
from pathlib import Path
from typing import Any, Self

import numpy as np

from zoo_core.interfaces.errors import ZooError

AT_ONCE = 64
LEADING_TOKENS = (0, 1, 2, 5)  # before the patches: a class token, and a distillation token or four registers


def _patches(tokens: int) -> int:
    """How many of them are kept: a square grid, and the first of any before it. 0 if they form none."""
    square = isqrt(tokens) ** 2
    return square + (tokens > square) if tokens - square in LEADING_TOKENS and square > 1 else 0


@dataclass(frozen=True)
class GivenMaps:
    """`rows` gives a slice of them as they are stored."""

    name: object
    shape: tuple[int, ...]
    rows: Callable[[slice], np.ndarray]
    positions: int
    channels: int
    channels_first: bool

    @classmethod
    def of(cls, name: object, shape: tuple[int, ...], rows: Callable[[slice], np.ndarray]) -> Self:
        """Square maps with their channels first or last, or tokens. Three or four channels would be pixels."""
        first, last, positions = shape[1], shape[-1], 0
        channels_first = shape[2] == last if len(shape) == 4 else not _patches(first)
        if len(shape) == 4 and (first == shape[2]) != (shape[2] == last):
            positions = shape[2] ** 2
        elif len(shape) == 3 and not (_patches(first) and _patches(last) and first >= last):
            positions = _patches(last if channels_first else first)
        channels = first if channels_first else last
        if not positions or channels <= 4:
            raise ZooError(
                f"{name} has the shape {shape}. Save one vector for each row, or maps as [rows, channels, side, side], "
                "or give photos with --images."
            )
        return cls(name, shape, rows, positions, channels, channels_first)

    def read(self, start: int) -> np.ndarray:
        """[rows, positions, channels], from this row on."""
        found = self.rows(slice(start, min(start + AT_ONCE, self.shape[0])))
        found = np.moveaxis(found, 1, -1) if self.channels_first else found
        found = found.reshape(len(found), -1, self.channels)
        return (
            found if found.shape[1] == self.positions else np.delete(found, np.s_[1 : 1 - self.positions], 1)
        )

    @property
    def has_class_token(self) -> bool:
        return isqrt(self.positions) ** 2 < self.positions

    def chunks(self) -> Iterator[np.ndarray]:
        return map(self.read, range(0, self.shape[0], AT_ONCE))

    def pooled(self) -> np.ndarray:
        return np.concatenate(
            [
                chunk[:, : 1 if self.has_class_token else None].mean(1, dtype=np.float32)
                for chunk in self.chunks()
            ]
        )

    def write(self, path: Path) -> dict[str, Any]:
        """As one .npy file in float16. It returns their shape and a hash."""
        shape, digest = (self.shape[0], self.positions, self.channels), hashlib.sha256()
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f2", "fortran_order": False, "shape": shape}
            )
            for chunk in self.chunks():
                with np.errstate(over="ignore"):
                    half = np.ascontiguousarray(chunk, "<f2")
                if (
                    half.view("<u2") & 0x7C00 == 0x7C00
                ).any():  # an exponent of all ones; `isfinite` is slow on these
                    raise ZooError(
                        f"{self.name} holds NaN, or values beyond 65,504, which maps in half precision cannot. "
                        "Scale them down, or save one vector for each row."
                    )
                digest.update(half.data)
                file.write(half.data)
        return {"shape": list(shape), "digest": digest.hexdigest()[:16]}
