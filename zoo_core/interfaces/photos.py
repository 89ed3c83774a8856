"""Photos on disk: opening them as they look, many at a time, and storing what is computed from them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from zoo_core.interfaces.errors import ZooError, extra
from zoo_core.interfaces.files import cache_dir, sha256, staged
from zoo_core.interfaces.progress import Progress

if TYPE_CHECKING:
    from PIL.Image import Image

A = TypeVar("A")
B = TypeVar("B")
SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".ppm",
    ".pgm",
    ".avif",
}
AT_ONCE = 16


@dataclass(frozen=True)
class Photos:
    """Paths, each with the hash of its content. They are indexed as the rows of an array are."""

    paths: np.ndarray
    digests: np.ndarray

    @classmethod
    def at(cls, paths: Sequence[str | Path]) -> Photos:
        digests = list(ahead(lambda path: sha256(Path(path))[:32], paths))
        return cls(np.array([str(path) for path in paths], dtype=object), np.array(digests, dtype="S32"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: np.ndarray | slice) -> Photos:
        return Photos(self.paths[rows], self.digests[rows])


def ahead(function: Callable[[A], B], items: Iterable[A], depth: int = 64) -> Iterator[B]:
    """`map`, with threads working up to `depth` items ahead of the consumer."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))
    waiting: deque[Future[B]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > depth:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def open_photo(path: str | Path, enough: int | None = None) -> Image:
    """In RGB, turned as its EXIF tag says, and on white where it is transparent.

    A large JPEG may be decoded at a fraction of its size that leaves each side `enough` pixels.
    """
    extra("PIL", "images")
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            if enough:
                file.draft(None, (enough, enough))
            image = ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ZooError(f"{path} cannot be read as a photo ({error}). Replace or remove it.") from error
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip and not scale
        image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def centre_view(path: str | Path, size: int, share: float, resample: str = "bilinear") -> np.ndarray:
    """The central square, `share` of the shorter side wide, as [size, size, 3] in uint8."""
    image = open_photo(path, enough=2 * size)
    from PIL.Image import Resampling

    side = min(image.size) * share
    left, top = (image.width - side) / 2, (image.height - side) / 2
    return np.asarray(
        image.resize((size, size), Resampling[resample.upper()], (left, top, left + side, top + side))
    )


def stacked(views: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    stream = iter(views)
    while chunk := list(islice(stream, size)):
        yield np.stack(chunk)


def stored(
    photos: Photos,
    key: str,
    view: Callable[[str], np.ndarray],
    compute: Callable[[np.ndarray], np.ndarray],
    progress: Progress,
    label: str,
) -> list[Path]:
    """A `.npy` file in the cache for each photo, computed from its view unless it is there already.

    `key` must cover all that `view` and `compute` depend on, beyond this module and `backbones`.
    Work that is interrupted goes on where it was.
    """
    code = (sha256(Path(__file__).with_name(name))[:4] for name in ("photos.py", "backbones.py"))
    folder = cache_dir() / "photos" / "".join([key, *code])
    files = [folder / f"{digest.decode()}.npy" for digest in photos.digests]
    due = {file: path for file, path in zip(files, photos.paths, strict=True) if not file.exists()}
    if due:
        targets = iter(due)
        with progress.task(label, len(due), "photos") as advance:
            for views in stacked(ahead(view, due.values()), AT_ONCE):
                for values in compute(views):
                    with staged(next(targets)) as path:
                        np.save(path, values)
                advance(len(views))
    return files


def read_stored(file: Path) -> np.ndarray:
    try:
        return np.load(file)
    except (OSError, ValueError, EOFError) as error:
        file.unlink(missing_ok=True)
        raise ZooError(
            f"{file} in the cache was damaged or removed. Run again, and it is made anew."
        ) from error
