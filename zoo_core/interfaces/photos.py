"""Photos on disk: opening them as they look, many at a time, and storing what is computed from them."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo_core.interfaces.errors import ZooError, extra
from zoo_core.interfaces.progress import Progress
from zoo_core.system.files import cache_dir, sha256, staged
from zoo_core.system.threads import ahead as ahead

if TYPE_CHECKING:
    from PIL.Image import Image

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
ORIENTATION = 0x0112  # the EXIF tag


@dataclass(frozen=True)
class Held:
    """A photo in memory, which stands where a path would: a file's bytes, or a PIL image."""

    name: str
    content: bytes | Image

    def __str__(self) -> str:
        return self.name

    @classmethod
    def of(cls, name: str, given: Any) -> Held:
        """Also from an open file, or from pixels as [height, width], [height, width, 3 or 4] or [3, height, width]."""
        library = extra("PIL.Image", "images")
        if isinstance(given, library.Image):
            return cls(name, given)
        if isinstance(given, bytes | bytearray | memoryview) or hasattr(given, "read"):
            return cls(name, bytes(given.read() if hasattr(given, "read") else given))
        values = np.asarray(given)
        if values.ndim == 3 and values.shape[2] > 4:
            values = np.moveaxis(values, 0, 2)
        if values.dtype.kind not in "fiub" or values.ndim not in (2, 3) or np.atleast_3d(values).shape[2] > 4:
            raise ZooError(
                f"{name} holds {values.dtype} of shape {np.shape(given)}. Give [height, width, 3] pixels."
            )
        if not values.size or not values.min() >= -0.1 * values.max():
            raise ZooError(
                f"{name} is empty, or has negative or missing values. Give pixels that are not normalised."
            )
        return cls(name, _of_pixels(values))

    def digest(self) -> str:
        content = self.content
        if not isinstance(content, bytes):
            image = open_photo(self)
            content = repr(image.size).encode() + image.tobytes()
        return hashlib.sha256(content).hexdigest()


Photo = str | Path | Held


@dataclass(frozen=True)
class Photos:
    """Paths, each with the hash of its content. They are indexed as the rows of an array are."""

    paths: np.ndarray
    digests: np.ndarray
    once: bool = False  # True for those that are only being classified, of which nothing should be stored

    @classmethod
    def at(cls, paths: Sequence[Photo], once: bool = False) -> Photos:
        digests = ahead(
            lambda path: (path.digest() if isinstance(path, Held) else sha256(Path(path)))[:32], paths
        )
        kept = [path if isinstance(path, Held) else str(path) for path in paths]
        return cls(np.array(kept, dtype=object), np.array(list(digests), dtype="S32"), once)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: np.ndarray | slice) -> Photos:
        return Photos(self.paths[rows], self.digests[rows], self.once)


def open_photo(path: Photo, enough: int | None = None) -> Image:
    """In RGB, turned as its EXIF tag says, and on white where it is transparent.

    A large JPEG may be decoded at a fraction of its size that leaves each side `enough` pixels.
    """
    extra("PIL", "images")
    from PIL import Image, ImageOps

    source = path.content if isinstance(path, Held) else path
    try:
        if isinstance(source, Image.Image):
            image = ImageOps.exif_transpose(source)
        else:
            with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
                if enough:
                    file.draft(None, (enough, enough))
                image = ImageOps.exif_transpose(_deep_colour(file, path) or file)
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        image = _beyond_pillow(path, error)
    if image.mode.startswith(("I", "F")):  # deep grey, which `convert` would clip and not scale
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep_colour(file: Any, path: Photo) -> Image | None:
    """Of 16 bits a channel Pillow keeps the upper 8, in which a 12-bit photo is nearly black."""
    if file.format == "TIFF":
        deep = max(np.atleast_1d(file.tag_v2.get(258, 8))) > 8  # BitsPerSample
    else:
        deep = file.format == "PNG" and ";16" in str(file.tile[0][3])
    if not deep or file.mode not in ("RGB", "RGBA"):
        return None
    image = _decoded(path, file.format.lower())
    image.getexif().update({ORIENTATION: file.getexif().get(ORIENTATION, 1)})
    return image


def _beyond_pillow(path: Photo, error: Exception) -> Image:
    """A TIFF of colour floats, which Pillow does not know; anything else is damaged."""
    with suppress(OSError, ValueError, RuntimeError, TypeError, IndexError):
        if type(error).__name__ == "UnidentifiedImageError":
            return _decoded(path, "tiff")
    raise ZooError(f"{path} cannot be read as a photo ({error}). Replace or remove it.") from error


def _decoded(path: Photo, format: str) -> Image:
    content = path.content if isinstance(path, Held) else Path(path).read_bytes()
    return _of_pixels(getattr(extra("imagecodecs", "images"), f"{format}_decode")(content))


def _of_pixels(values: np.ndarray) -> Image:
    from PIL.Image import fromarray

    if values.ndim == 2 or values.shape[2] == 1:
        return fromarray(_eight_bits(values.reshape(values.shape[:2])))
    values = values if values.shape[2] <= 4 else np.moveaxis(values, 0, 2)  # a plane for each channel
    colours = 3 if values.shape[2] > 2 else 1
    return fromarray(np.dstack([_eight_bits(each) for each in np.split(values, [colours], 2) if each.size]))


def _eight_bits(values: np.ndarray) -> np.ndarray:
    """White is the top of the smallest usual range that holds the values: 1 for floats, or 8 to 16 bits.

    Files do not say that 12 of their 16 bits are used. Values that fit no such range are stretched over their own.
    """
    if values.dtype == np.uint8:
        return values
    floats = values.dtype.kind in "fb"
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    slack = 1.1 if floats else 1  # resampling overshoots
    whites = [1] * floats + [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    white = next((each for each in whites if high <= slack * each), None)
    if white and not (floats and 1.1 < high < 32) and low >= (1 - slack) * white:
        low, high = 0, white
    return ((values - low) * 255 / ((high - low) or 1)).round().clip(0, 255).astype(np.uint8)


def centre_view(
    path: Photo,
    size: int | tuple[int, int],
    share: float,
    resample: str = "bilinear",
    mode: str = "center",
    fill: tuple[int, ...] = (0, 0, 0),
) -> np.ndarray:
    """The middle of a photo, as [height, width, 3] in uint8. `mode` is one of timm's crop modes.

    "center" takes `share` of the largest part that has the view's proportions, and "squash" that share of each
    side. "border" takes it of the smallest such frame round the photo, with `fill` where the photo ends.
    """
    height, width = (size, size) if isinstance(size, int) else size
    image = open_photo(path, enough=2 * max(height, width))
    from PIL import Image

    how = Image.Resampling[resample.upper()]
    zoom = (max if mode == "border" else min)(image.width / width, image.height / height) * share
    across, down = (
        (image.width * share, image.height * share) if mode == "squash" else (width * zoom, height * zoom)
    )
    kept = min(across, image.width), min(down, image.height)
    left, top = (image.width - kept[0]) / 2, (image.height - kept[1]) / 2
    shown = max(round(width * kept[0] / across), 1), max(round(height * kept[1] / down), 1)
    view = Image.new("RGB", (width, height), fill)
    part = image.resize(shown, how, (left, top, left + kept[0], top + kept[1]))
    view.paste(part, ((width - shown[0]) // 2, (height - shown[1]) // 2))
    return np.asarray(view)


@dataclass(frozen=True)
class View:
    """How a model's photos are cut: `centre_view`'s settings."""

    height: int
    width: int
    share: float
    resample: str = "bilinear"
    mode: str = "center"
    fill: tuple[int, ...] = (0, 0, 0)

    def __call__(self, path: Photo) -> np.ndarray:
        return centre_view(path, (self.height, self.width), self.share, self.resample, self.mode, self.fill)


def timm_name(name: str) -> str:
    """timm's own models are on the hub under their plain names, by which they are built offline."""
    return re.sub(r"^(hf[-_]hub:)?timm/", "", name)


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
