"""Files of arrays as tables: one matrix, and the lists beside it. Nothing is unpickled but torch's tensors."""

import pickle
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.arrays import as_matrix
from zoo_core.data.importer.columns import Column, as_text
from zoo_core.data.importer.maps import GivenMaps
from zoo_core.data.importer.table import Expected, Table
from zoo_core.data.limits import check_shape, check_size
from zoo_core.interfaces.errors import ZooError, some

MATRIX = ("features", "x")


@dataclass(frozen=True)
class Stored:
    """An array whose shape is known from the file's header. `open` gives something that can be sliced."""

    shape: tuple[int, ...]
    open: Callable[[], Any]

    @classmethod
    def of(cls, array: Any) -> "Stored":
        return cls(tuple(array.shape), lambda: array)

    @property
    def sides(self) -> list[int]:
        return [side for side in self.shape if side != 1]

    def read(self) -> np.ndarray:
        return _as_array(self.open()[...])


def _as_array(found: Any) -> np.ndarray:
    if hasattr(found, "detach"):  # NumPy has no bfloat16
        found = found.detach().float() if found.is_floating_point() else found
    return np.asarray(found)


def _header(file: Any) -> tuple[tuple[int, ...], bool]:
    """An .npy file's shape, and whether it holds pickled objects."""
    first = np.lib.format.read_magic(file) == (1, 0)
    shape, _, kind = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(
        file
    )
    return shape, kind.hasobject


@contextmanager
def _numpy(path: Path) -> Iterator[dict[str, Stored]]:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            shape, pickled = _header(file)
        if pickled:
            raise pickle.UnpicklingError
        yield {"": Stored(shape, partial(np.load, path, mmap_mode="r" if shape[2:] else None))}
        return
    with np.load(path) as content:
        headers = {key: _header(content.zip.open(f"{key}.npy")) for key in content}
        if any(
            pickled and (len(headers) == 1 or key.lower() in (*MATRIX, "labels", "y", "split"))
            for key, (_, pickled) in headers.items()
        ):
            raise pickle.UnpicklingError
        yield {
            key: Stored(shape, partial(content.get, key))
            for key, (shape, pickled) in headers.items()
            if not pickled
        }


@contextmanager
def _safetensors(path: Path) -> Iterator[dict[str, Stored]]:
    from safetensors import safe_open

    with safe_open(path, "pt") as file:
        found = {
            key: Stored(shape, partial(file.get_slice if shape[2:] else file.get_tensor, key))
            for key in file.offset_keys()
            for shape in [tuple(file.get_slice(key).get_shape())]
        }
        backbone = (file.metadata() or {}).get("backbone")
        yield found | ({"backbone": Stored.of(np.array(backbone))} if backbone else {})


@contextmanager
def _hdf5(path: Path) -> Iterator[dict[str, Stored]]:
    import h5py

    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        found = {name: Stored.of(file[name]) for name in names if isinstance(file[name], h5py.Dataset)}
        yield found | (
            {"backbone": Stored.of(np.array(file.attrs["backbone"]))} if "backbone" in file.attrs else {}
        )


@contextmanager
def _matlab(path: Path) -> Iterator[dict[str, Stored]]:
    from zoo_core.data.matfile import read_mat, shapes_in

    def read(name: str) -> np.ndarray:
        return np.asarray(read_mat(path, [name])[name])

    yield {name: Stored(shape, partial(read, name)) for name, shape in shapes_in(path).items()}


@contextmanager
def _torch(path: Path) -> Iterator[dict[str, Stored]]:
    import torch

    content = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    if isinstance(content, list | tuple) and len({np.shape(each) for each in content}) > 1:
        content = {f"item {place}": each for place, each in enumerate(content)}  # as (features, labels)

    def array(value: Any) -> Any:
        if isinstance(value, list | tuple) and value and torch.is_tensor(value[0]):
            return torch.stack(list(value))
        return value if torch.is_tensor(value) else np.array(value)

    items = content.items() if isinstance(content, Mapping) else [("", content)]
    yield {str(key): Stored.of(array(value)) for key, value in items if not isinstance(value, Mapping)}


OPENERS = {".npy": _numpy, ".npz": _numpy, ".safetensors": _safetensors, ".mat": _matlab}
OPENERS |= dict.fromkeys((".h5", ".hdf5", ".hdf"), _hdf5) | dict.fromkeys((".pt", ".pth"), _torch)


def array_table(path: Path, expected: Expected) -> Table:
    try:
        with OPENERS[path.suffix.lower()](path) as arrays:
            return _table(path, arrays, expected)
    except pickle.UnpicklingError as error:
        raise ZooError(
            f"{path} holds pickled objects, which are never loaded. Save plain arrays or tensors, and names with `.astype(str)`."
        ) from error


def _table(path: Path, arrays: dict[str, Stored], expected: Expected) -> Table:
    backbone = (
        "".join(map(as_text, arrays.pop("backbone").read().ravel().tolist()))
        if "backbone" in arrays
        else None
    )
    lists = {key: each for key, each in arrays.items() if len(each.sides) == 1}
    if not expected.vectors:
        if not lists:
            shapes = some([each.shape for each in arrays.values()])
            raise ZooError(f"{path} has the shape {shapes}. Save one name for each row.")
        labels = [each for key, each in lists.items() if key.lower() in ("labels", "y")]
        rows = max(each.sides[0] for each in labels or lists.values())
        check_shape(path, (rows, 0), expected.limit)
        return Table(path, _columns(lists, rows))
    names = [key for key in arrays if key.lower().rpartition("/")[2] in MATRIX]
    names = names or [key for key in arrays if key not in lists and arrays[key].sides] or list(arrays)
    if (
        len(names) > 2 and len({arrays[key].shape for key in names}) == 1 and names[0] in lists
    ):  # a vector by name
        check_shape(path, (len(names), lists[names[0]].sides[0]), expected.limit)
        vectors = as_matrix([arrays[key].read().ravel() for key in names], path)
        return Table(path, [Column("", 0, names), Column("", 1, vectors)], backbone=backbone)
    if len(names) != 1:
        raise ZooError(f"{path} holds the arrays {some(list(arrays))}. Call the one to use 'features'.")
    matrix, notes, maps = arrays[names[0]], [], None
    lists.pop(names[0], None)
    if (
        len(matrix.shape) in ((3, 4) if expected.limit == "rows" else (4,))
        and sum(side > 1 for side in matrix.shape[1:]) > 1
    ):
        maps = GivenMaps.of(path, matrix.shape, _rows_in(path, names[0]))
        check_shape(path, (matrix.shape[0], maps.channels), expected.limit)
        check_size(path, "arrays", 2 * prod(matrix.shape))
        values = maps.pooled()
        how = "stood for by its class token" if maps.has_class_token else "averaged over its positions"
        notes.append(f"Each map of shape {matrix.shape[1:]} is {how}, for methods that take features.")
    else:
        shape = (matrix.shape[0], prod(matrix.shape[1:])) if matrix.shape[1:] else (1, prod(matrix.shape))
        by_column = path.suffix.lower() == ".mat"  # MATLAB's users often keep a column for each item
        check_shape(path, (max(shape), min(shape)) if by_column else shape, expected.limit)
        values = matrix.read()
        values = as_matrix(values.reshape(shape) if len(matrix.sides) <= 2 else values, path)
        if by_column and {each.sides[0] for each in lists.values()} & set(shape) == {shape[1]} != {shape[0]}:
            values = as_matrix(values.T, path)
    columns, first = _columns(lists, len(values)), Column("", 0, values[:, 0].copy())
    if (
        len(values) >= 8 and first.whole and first.distinct and (values[:8, 1:] % 1).any()
    ):  # as from numpy.column_stack
        columns, values = [*columns, replace(first, heading="id")], as_matrix(values[:, 1:], path)
    columns.append(Column(names[0], len(columns), values))
    return Table(path, columns, notes=notes, backbone=backbone, maps=maps)


def _columns(lists: dict[str, Stored], rows: int) -> list[Column]:
    found = {key: each.read().ravel() for key, each in lists.items() if each.sides == [rows]}
    for key, each in lists.items():  # the names of numbered labels
        labels = next(
            (own for own in found if own.lower() in ("labels", "y") and found[own].dtype.kind in "iu"), None
        )
        if (
            labels
            and key not in found
            and re.search("class|(label|target).?name", key.lower())
            and set(np.unique(found[labels])) <= set(range(each.sides[0]))
            and found[labels].min() == 0
        ):
            found[labels] = each.read().ravel()[found[labels]]
    return [
        Column(key, place, values if values.dtype.kind in "fiu" else list(map(as_text, values.tolist())))
        for place, (key, values) in enumerate(found.items())
    ]


def _rows_in(path: Path, key: str) -> Callable[[slice], np.ndarray]:
    """Reads some rows of an array. The file is opened anew each time, so that what has been read leaves memory.

    One that must be unpacked whole is unpacked once.
    """
    whole: list[np.ndarray] = []

    def rows(which: slice) -> np.ndarray:
        if not whole:
            with OPENERS[path.suffix.lower()](path) as arrays:
                source = arrays[key].open()
                if type(source) is not np.ndarray:
                    return np.array(_as_array(source[which]))
                whole.append(source)
        return whole[0][which]

    return rows


def turned(table: Table, rows: int | None = None, width: int | None = None) -> Table:
    """A MATLAB matrix with a column for each item, as its users often keep one, with a row for each."""
    shape = table.columns[-1].numbers.shape if table.path.suffix.lower() == ".mat" else ()
    if shape[1:] and shape[0] == shape[1] > 1:
        raise ZooError(
            f"{table.path} is square, so its rows or its columns may be the items. Save it as .npy, a row for each."
        )
    if shape[1:] and (shape[0] != rows == shape[1] or shape[0] == width != shape[1]):
        return replace(
            table, columns=[replace(table.columns[-1], cells=as_matrix(table.columns[-1].numbers.T, ""))]
        )
    return table
