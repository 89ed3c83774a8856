"""Matrices of features or class vectors, from whatever a caller holds them in."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.dataset import finite_rows
from zoo_core.data.limits import check_shape
from zoo_core.interfaces.errors import ZooError, some
from zoo_core.interfaces.photos import timm_name


def as_matrix(given: Any, name: object) -> np.ndarray:
    """[rows, width] in float32, from an array, a tensor, a sparse matrix or lists. One vector is one row."""
    if hasattr(given, "toarray"):
        check_shape(Path(str(name)), given.shape)
        given = given.astype(np.float32).toarray()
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


def same_backbone(first: str, second: str) -> bool:
    """A name without a tag, such as resnet50, says nothing against one with a tag."""
    one, other = (timm_name(name.lower()).split(".", 1) for name in (first, second))
    return all(mine == theirs for mine, theirs in zip(one, other, strict=False))
