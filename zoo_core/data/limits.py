"""Limits, set well above real use, past which an input is refused before it can exhaust the machine."""

from math import prod
from pathlib import Path

from zoo_core.interfaces.errors import ZooError

MOST = {"rows": 20_000_000, "classes": 200_000, "features a row": 65_536, "entries a class vector": 65_536}
GIGABYTES = {"text": 2, "arrays": 64}
_WIDTH_OF = {"rows": "features a row", "classes": "entries a class vector"}


def check_size(path: Path, kind: str, unpacked: int | None = None) -> None:
    """For a file that is about to be read whole. `unpacked` is its size in memory, if it is compressed."""
    size = (path.stat().st_size if unpacked is None else unpacked) / 1e9
    if size > GIGABYTES[kind]:
        way = "Save the numbers as .npy" if kind == "text" else "Use fewer rows"
        raise ZooError(f"{path} is {size:.0f} GB, and the limit for {kind} is {GIGABYTES[kind]} GB. {way}.")


def check_shape(path: Path, shape: tuple[int, int], of: str = "rows") -> None:
    """For a matrix of "rows" or "classes" whose shape is known from a file's header, and which is not read yet."""
    if too_large := excess(shape, of):
        raise ZooError(f"{path} is too large. {too_large[0]}")
    check_size(path, "arrays", 4 * prod(shape))


def excess(shape: tuple[int, ...], of: str) -> list[str]:
    """What is too large about a matrix of "rows" or "classes"."""
    return [
        f"There are {count:,} {what}, and the limit is {MOST[what]:,}. Use fewer."
        for what, count in zip((of, _WIDTH_OF[of]), shape, strict=True)
        if count > MOST[what]
    ]
