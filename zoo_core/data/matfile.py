"""Reads MATLAB files, version 5 and version 7.3, to the same arrays."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.limits import check_size
from zoo_core.interfaces.errors import ZooError


def shapes_in(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each array and list of text, from the file's headers."""
    from scipy.io.matlab import matfile_version, whosmat

    with _opening(path):
        if matfile_version(path)[0] != 2:
            return {name: shape for name, shape, kind in whosmat(path) if kind != "struct"}
        import h5py

        with h5py.File(path, "r") as file:
            arrays = {name: each for name, each in file.items() if isinstance(each, h5py.Dataset)}
            return {
                name: each.shape[::-1][: 1 if each.attrs.get("MATLAB_class") == b"char" else None]
                for name, each in arrays.items()
            }


def read_mat(path: Path, names: Collection[str]) -> dict[str, Any]:
    """Those of the named variables that the file has: numbers as arrays, text as lists of strings."""
    from scipy.io.matlab import loadmat, matfile_version

    check_size(
        path, "arrays", sum(4 * prod(shape) for name, shape in shapes_in(path).items() if name in names)
    )
    with _opening(path):
        if matfile_version(path)[0] == 2:
            return _read_hdf5(path, names)
        content = loadmat(path, variable_names=list(names))
        return {name: _plain(content[name]) for name in names if name in content}


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    check_size(path, "arrays")
    with path.open("rb") as file:
        start = file.read(200).lstrip().lower()
    if start.startswith(b"version https://git-lfs"):
        raise ZooError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` where it came from.")
    if start.startswith(b"<"):
        raise ZooError(f"{path} is a web page, not a MATLAB file. Download the raw file again.")
    try:
        yield
    except Exception as error:  # what scipy and h5py raise depends on where the damage lies
        raise ZooError(
            f"{path} is cut short, damaged or not a MATLAB file ({error}). Download or copy it again."
        ) from error


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray):  # a sparse matrix
        return value.toarray()
    if value.dtype.kind in "OU":
        return ["".join(np.ravel(cell).astype(str)).strip() for cell in value.ravel()]
    return value


def _read_hdf5(path: Path, names: Collection[str]) -> dict[str, Any]:
    import h5py

    def text(codes: np.ndarray) -> str:
        return codes.astype("<u2").tobytes().decode("utf-16-le").strip()

    content: dict[str, Any] = {}
    with h5py.File(path, "r") as file:
        for name in names:
            if name not in file:
                continue
            value = file[name][()].T  # MATLAB stores columns first
            if value.dtype.kind == "O":
                value = [text(file[cell][()]) for cell in value.ravel()]
            elif file[name].attrs.get("MATLAB_class") == b"char":
                value = [text(row) for row in value]
            content[name] = value
    return content
