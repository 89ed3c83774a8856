"""A user's feature matrix and labels. Nothing is ever unpickled."""

import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from zoo_core.data.classes import NAMES
from zoo_core.data.limits import check_size
from zoo_core.data.tables import Table, heading_of, key_of, read_lines, split_lines, tidy, to_number
from zoo_core.interfaces.errors import ZooError, refuse, some

TEXT = (".csv", ".tsv", ".txt")
KEYS = ("features", "x")
SUFFIXES = (".npy", ".npz", ".safetensors", *TEXT)


def read_features(path: Path) -> tuple[np.ndarray, str | None]:
    """[rows, width] in float32, and the backbone that the file says they come from, if it says."""
    backbone = None
    if path.suffix.lower() in TEXT:
        values = _text_matrix(path)
    else:
        values, backbone = _binary(path, KEYS, lambda array: array.ndim >= 2)
    return as_matrix(values, path), backbone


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
    sound = [np.isfinite(chunk.min(1)) & np.isfinite(chunk.max(1)) for chunk in chunks]
    bad = np.flatnonzero(~np.concatenate([np.zeros(0, dtype=bool), *sound]))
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
                backbone = str(content["backbone"]) if "backbone" in content else None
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


def _text_matrix(path: Path) -> np.ndarray:
    """Rows of numbers, under a header or not. A first column with no heading numbers the rows."""
    lines = read_lines(path)
    start = []
    for line, cells in split_lines(path, lines):
        start.append((line, cells))
        if len(start) == 20:
            break
    if start and len(start[-1][1]) == 1 and len(start[-1][1][0].split()) > 1:  # as numpy.savetxt writes them
        lines = ["\t".join(line.split()) + "\n" for line in lines if not line.startswith("#")]
    header: list[str] = []
    rows: list[np.ndarray] = []
    slow: list[tuple[int, int, list[str]]] = []
    width = None
    for line, cells in split_lines(path, lines):
        if not rows:
            numbers = [
                to_number(cell) if to_number(cell) is not None else to_number(cell, ",")
                for cell in cells
                if cell
            ]
            counting = (
                len(numbers) > 2 and numbers == list(range(len(numbers))) and "." not in cells[-1]
            )  # pandas
            if counting or (
                all(number is None for number in numbers) and key_of(cells[0]) not in ("nan", "inf")
            ):
                header = cells
                continue
            width = max(place for place, cell in enumerate(cells) if cell) + 1
            width = max(width, len(header) if any(header[-1:]) else 0)
        assert width is not None
        if len(cells) < width or any(cells[width:]):
            raise ZooError(
                f"{path}, line {line}: there are {len(cells)} cells, and {width} above. Make the rows alike."
            )
        try:
            rows.append(np.array(cells[:width], dtype=np.float64).astype(np.float32))
        except ValueError:
            slow.append((len(rows), line, cells[:width]))
            rows.append(np.zeros(width, dtype=np.float32))
    if width is None:
        raise ZooError(f"{path} holds no rows of numbers.")
    values = np.stack(rows)
    titles = header[:width] if len(header) >= width else [f"column {place + 1}" for place in range(width)]
    columns = [
        place for place in range(width) if heading_of(titles[place]) not in ("", "id", "index", "row", *NAMES)
    ]
    if slow:  # decimal commas, or mistakes
        problems: list[str] = []
        table = Table(path, titles, [cells for *_, cells in slow], [line for _, line, _ in slow])
        values[np.ix_([row for row, *_ in slow], columns)] = table.numbers(columns, problems)
        refuse(f"{path} must hold numbers alone", problems)
    return values[:, columns]


def read_labels(path: Path, known: set[str]) -> list[str]:
    """Each row's class name. `known` holds the classes' keys, by which a header is told from a label."""
    if path.suffix.lower() in (".npy", ".npz", ".safetensors"):
        values = np.squeeze(_binary(path, ("labels", "y"), lambda array: array.ndim == 1)[0])
        if values.ndim > 1:
            raise ZooError(f"{path} has the shape {values.shape}. Save one class name for each row.")
        if values.dtype.kind == "f" and (values % 1 == 0).all():
            values = values.astype(np.int64)
        return [
            tidy(each.decode() if isinstance(each, bytes) else str(each)) for each in values.ravel().tolist()
        ]
    lines = [tidy(line) for line in read_lines(path) if line.strip()]
    whole = sum(key_of(line) in known for line in lines) > len(lines) / 2  # a name may have a comma in it
    rows = (
        [[line] for line in lines] if whole else [cells for _, cells in split_lines(path, read_lines(path))]
    )
    if not rows:
        raise ZooError(f"{path} is empty. It needs one class name a line.")
    last = rows[-1]
    column = max(
        range(len(last)), key=lambda at: (sum(key_of(row[at]) in known for row in rows if at < len(row)), at)
    )
    labels = [tidy(row[column]) if column < len(row) else "" for row in rows]
    for place, label in enumerate(labels[:10]):
        if key_of(label) in known:
            break
        if heading_of(label) in (*NAMES, "labels", "y", "0"):
            return labels[place + 1 :]
    return labels
