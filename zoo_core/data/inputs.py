"""What a model is asked about: arrays, feature files, photos and folders of them."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from zoo_core.data import arrays
from zoo_core.data.imported import MAPS, is_imported, read_imported
from zoo_core.data.importer.features import column_names, has_names, places_by_name, read_features
from zoo_core.data.importer.formats import READERS, read_table
from zoo_core.data.importer.maps import GivenMaps
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.stored import MATRIX, turned
from zoo_core.data.importer.table import Expected
from zoo_core.data.photos.folders import photos_under, unreadable
from zoo_core.interfaces.errors import ZooError, refuse, some
from zoo_core.interfaces.photos import SUFFIXES, Held

ROWS_AT_ONCE = 8192


class RowName(str):
    """Names a row of a file, where any other text would be a photo's path."""


@dataclass(frozen=True)
class FeatureFile:
    name: str
    rows: int
    width: int
    read: Callable[[int], np.ndarray]  # a chunk, from this row on
    backbone: str | None = None
    maps: GivenMaps | None = None  # that its rows are the means of

    @classmethod
    def of(
        cls, name: str, values: np.ndarray, backbone: str | None = None, maps: GivenMaps | None = None
    ) -> "FeatureFile":
        rows, width = values.shape
        return cls(name, rows, width, lambda start: values[start : start + ROWS_AT_ONCE], backbone, maps)

    def _chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, self.rows, ROWS_AT_ONCE):
            yield start, arrays.as_float32(self.read(start))

    def chunks(self, maps: bool = False) -> Iterator[tuple[list[RowName], torch.Tensor]]:
        """Rows or their maps, each named by the file and its number from 0."""
        done = 0
        for values in self.maps.chunks() if maps and self.maps else (each for _, each in self._chunks()):
            names, done = (
                [RowName(f"{self.name}:{done + row}") for row in range(len(values))],
                done + len(values),
            )
            yield names, torch.from_numpy(arrays.as_float32(values))

    def problems(self) -> list[str]:
        return arrays.not_finite(self.name, (values for _, values in self._chunks()))


Source = FeatureFile | list[str | Held]  # a list holds photos


def by_names(names: list[str] | None, given: Any, source: str) -> Any:
    """Where the features are a data frame and the model's columns have `names`, those columns in that order."""
    if names and (own := column_names(getattr(given, "columns", [""]))):
        return given[[given.columns[place] for place in places_by_name(names, own, source)]]
    return given


def _is_item(given: Any) -> bool:
    """A path, a file's bytes, an open file or a PIL image."""
    return isinstance(given, str | Path | bytes | bytearray | memoryview) or any(
        hasattr(type(given), name) for name in ("read", "getpixel")
    )


def _has_channels(shape: tuple[int, ...]) -> bool:
    """Whether it is a colour photo's. Pooled maps, [rows, width, 1], are features."""
    return len(shape) == 3 and min(shape) > 1 and (shape[2] in (3, 4) or shape[0] == 3)


def _items(given: Any) -> list[Any]:
    """The paths and photos that were given. A matrix of features has none."""
    if _is_item(given):
        return [given]
    if isinstance(given, Iterator):
        raise ZooError("The inputs are an iterator. Give a list of them.")
    if isinstance(given, list | tuple):
        return (
            list(given)
            if any(
                _is_item(each) or (getattr(each, "ndim", 0) > 1 and min(each.shape[:2]) > 1) for each in given
            )
            else []
        )
    shape = tuple(getattr(given, "shape", ()))
    return [given] if _has_channels(shape) else list(given) if _has_channels(shape[1:]) else []


def gather(
    given: Any, names: list[str] | None, width: int, notes: list[str], heading: str, positions: int = 0
) -> list[Source]:
    """In the order given. A photo's path starts as it was typed. `names`, `width` and `positions` are the model's."""
    if (positions and prod(getattr(given, "shape", ())[1:]) == positions * width) or not (
        items := _items(given)
    ):
        if sum(side > 1 for side in getattr(given, "shape", ())[1:]) > 1:
            whole = torch.as_tensor(given).detach()
            maps = GivenMaps.of(
                "The array", tuple(whole.shape), lambda rows: whole[rows].cpu().float().numpy()
            )
            return [FeatureFile.of("features", maps.pooled(), maps=maps)]
        return [
            FeatureFile.of("features", arrays.as_matrix(by_names(names, given, "The array"), "The array"))
        ]
    sources: list[Source] = []
    problems: list[str] = []
    for number, item in enumerate(items):
        typed = str(item) if isinstance(item, str | Path) else ""
        path, photos = Path(typed), list[str | Held]()
        if not isinstance(item, str | Path):
            photos = [Held.of(f"photo:{number}", item)]
        elif not path.exists():
            problems.append(f"There is no file or folder at {typed}.")
        elif path.is_dir() and is_imported(path):
            data = read_imported(path, None)
            own = data.origin.get("features")
            values = (
                data.features[:, places_by_name(names, own, typed)]
                if names and own and own != names
                else data.features
            )
            kept = (
                _imported_maps(path / MAPS, data.origin["maps"]["shape"]) if "maps" in data.origin else None
            )
            sources.append(FeatureFile.of(typed, values, data.origin.get("backbone"), kept))
        elif path.is_dir():
            inside = photos_under(path, problems, notes)
            photos = [os.path.join(typed, each.relative_to(path)) for each in inside]  # noqa: PTH118 (Path drops "./")
            problems += [] if photos else [f"{typed} holds no photos."]
        elif path.suffix.lower() in SUFFIXES:
            photos = [typed]
        elif path.suffix.lower() in READERS:
            sources.append(
                mapped
                if (mapped := _mapped(typed)) and mapped.width != width + 1
                else _feature_file(typed, names, width, notes, heading)
            )
        else:
            problems.append(
                f"{typed} is neither a photo (such as JPEG or PNG) nor features (such as CSV, Parquet or .npy)."
            )
        if photos and sources and isinstance(sources[-1], list):
            sources[-1] += photos
        elif photos:
            sources.append(photos)
    for source in sources:
        problems += unreadable(source) if isinstance(source, list) else []
    refuse(heading, problems)
    return sources


def _imported_maps(path: Path, shape: list[int]) -> GivenMaps:
    return GivenMaps(
        path,
        tuple(shape),
        lambda rows: np.array(np.load(path, mmap_mode="r")[rows]),
        shape[1],
        shape[2],
        False,
    )


def _mapped(typed: str) -> FeatureFile | None:
    """A `.npy` or `.safetensors` matrix is mapped anew for each chunk, so that memory does not grow with the file."""
    path = Path(typed)
    if path.suffix.lower() == ".npy":
        try:
            mapped = np.load(path, mmap_mode="r")
        except (ValueError, EOFError):
            return None  # reading it as a table words the cause
        if isinstance(mapped, np.ndarray) and mapped.ndim == 2 and mapped.dtype.kind in "fiub":
            return FeatureFile(
                typed,
                len(mapped),
                mapped.shape[1],
                lambda at: np.array(np.load(path, mmap_mode="r")[at : at + ROWS_AT_ONCE]),
            )
    elif path.suffix.lower() == ".safetensors":
        with suppress(SafetensorError), safe_open(path, "pt") as file:
            keys = [key for key in file.offset_keys() if key.lower() in MATRIX] or file.offset_keys()
            if len(keys) == 1 and len(shape := file.get_slice(keys[0]).get_shape()) == 2:
                return FeatureFile(
                    typed,
                    shape[0],
                    shape[1],
                    partial(_slice_of, path, keys[0], shape[0]),
                    (file.metadata() or {}).get("backbone"),
                )
    return None


def _feature_file(
    typed: str, names: list[str] | None, width: int, notes: list[str], heading: str
) -> FeatureFile:
    table, reading = (
        turned(read_table(Path(typed), Expected()), width=width),
        Reading(flags=False, notes=notes),
    )
    if table.gaps:
        raise ZooError(
            f"{typed}, line {some(table.gaps)}: every cell is empty, which would shift the rows below. Fill or remove it."
        )
    columns = reading.open(table)
    if names and has_names(columns, width):
        chosen = [
            columns[place] for place in places_by_name(names, [each.heading for each in columns], typed)
        ]
        reading.leave_out(sorted(set(columns) - set(chosen), key=lambda each: each.place), "feature")
        values = table.matrix(chosen, reading.problems)
    else:
        values = read_features(table, columns, reading, width=width).values
    refuse(heading, reading.problems)
    return FeatureFile.of(typed, values, table.backbone, table.maps)


def _slice_of(path: Path, key: str, rows: int, start: int) -> np.ndarray:
    with safe_open(path, "pt") as file:
        return file.get_slice(key)[start : min(start + ROWS_AT_ONCE, rows)].float().numpy().copy()
