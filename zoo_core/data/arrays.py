"""A user's feature matrix and labels. Nothing is ever unpickled."""

import zipfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from zoo_core.data.dataset import finite_rows
from zoo_core.data.limits import check_size
from zoo_core.data.rows import Features, Labels, text_features, text_labels
from zoo_core.data.tables import tidy
from zoo_core.interfaces.errors import ZooError, some

TEXT = (".csv", ".tsv", ".txt")
KEYS = ("features", "x")
SUFFIXES = (".npy", ".npz", ".safetensors", *TEXT)


def read_features(path: Path) -> Features:
    is_text = path.suffix.lower() in TEXT
    found = text_features(path) if is_text else Features(*_binary(path, KEYS, lambda array: array.ndim >= 2))
    return replace(found, values=as_matrix(found.values, path))


def as_matrix(given: Any, name: object) -> np.ndarray:
    """[rows, width] in float32, from an array, a tensor or lists. One vector is one row."""
    try:
        values = np.asarray(given.detach().cpu().float() if hasattr(given, "detach") else given)
    except ValueError as error:
        raise ZooError(f"{name} has rows of different lengths. Make them alike.") from error
    if values.ndim > 2 and values.size == values.shape[0] * values.shape[1]:
        values = values.reshape(values.shape[:2])  # pooled maps, [rows, width, 1, 1]
    if values.ndim == 1:
        values = values[None]
    if values.ndim != 2 or values.dtype.kind not in "fiub" or not values.size:
        raise ZooError(
            f"{name} holds {values.dtype} of shape {values.shape}. Give numbers, with a row for each item."
        )
    return as_float32(values)


def as_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # too large a value becomes infinity, which is reported by row
        return np.require(values, np.float32, ["C_CONTIGUOUS", "WRITEABLE"])


def not_finite(name: object, chunks: Iterable[np.ndarray]) -> list[str]:
    bad = np.flatnonzero(~np.concatenate([np.zeros(0, dtype=bool), *map(finite_rows, chunks)]))
    return [f"{name} holds NaN or infinity in rows {some(list(bad))} (counted from 0)."] if len(bad) else []


def _binary(
    path: Path, names: tuple[str, ...], fits: Callable[[np.ndarray], bool]
) -> tuple[np.ndarray, str | None]:
    """The file's only array, or the one with one of these names, or the only one that fits."""
    check_size(path, "arrays")
    if path.suffix.lower() not in SUFFIXES:
        raise ZooError(f"{path} is of a kind that is not read. Save it as one of {', '.join(SUFFIXES)}.")
    try:
        if path.suffix.lower() == ".safetensors":
            with safe_open(path, "pt") as file:  # numpy has no bfloat16
                tensors = {key: file.get_tensor(key) for key in file.offset_keys()}
                backbone = (file.metadata() or {}).get("backbone")
            arrays = {
                key: (each.float() if each.is_floating_point() else each).numpy()
                for key, each in tensors.items()
            }
        elif isinstance(content := np.load(path), np.ndarray):
            return content, None
        else:
            with content:
                wanted = [key for key in content if key.lower() in names] or list(content)
                arrays = {key: content[key] for key in wanted}
                backbone = "".join(content["backbone"].astype(str).ravel()) if "backbone" in content else None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, SafetensorError) as error:
        if "Object arrays" in str(error):
            raise ZooError(
                f"{path} holds pickled objects, which are never loaded. Save it with `.astype(str)` or as numbers."
            ) from error
        cause = (
            error.strerror
            if isinstance(error, OSError) and error.strerror
            else "it is cut short or of another kind"
        )
        raise ZooError(f"Cannot read {path}: {cause}. Save or copy it again.") from error
    found = [key for key in arrays if key.lower() in names] or [
        key for key in arrays if len(arrays) == 1 or fits(arrays[key])
    ]
    if len(found) != 1:
        raise ZooError(f"{path} holds the arrays {some(list(arrays))}. Call the one to use '{names[0]}'.")
    return arrays[found[0]], backbone


def read_labels(path: Path, known: set[str]) -> Labels:
    """Each row's class name. `known` holds the classes' keys."""
    if path.suffix.lower() not in (".npy", ".npz", ".safetensors"):
        return text_labels(path, known)
    values = np.squeeze(_binary(path, ("labels", "y"), lambda array: array.ndim == 1)[0])
    if values.ndim > 1:
        raise ZooError(f"{path} has the shape {values.shape}. Save one class name for each row.")
    if values.dtype.kind == "f" and (values % 1 == 0).all():
        values = values.astype(np.int64)
    try:
        return Labels(
            [
                tidy(each.decode() if isinstance(each, bytes) else str(each))
                for each in values.ravel().tolist()
            ]
        )
    except UnicodeDecodeError as error:
        raise ZooError(f"{path} holds bytes that are not UTF-8. Save the names as strings.") from error


def same_backbone(first: str, second: str) -> bool:
    """A name without a tag, such as resnet50, says nothing against one with a tag."""
    one, other = (name.lower().removeprefix("timm/").split(".", 1) for name in (first, second))
    return all(mine == theirs for mine, theirs in zip(one, other, strict=False))
