"""Reads any file that the importer takes as a `Table`. Each format's library is imported on first use."""

import json
import zipfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.importer import stored
from zoo_core.data.importer.columns import Column, as_text, most
from zoo_core.data.importer.parquet import parquet_table
from zoo_core.data.importer.table import Expected, Table, table_of
from zoo_core.data.importer.text import decoded, text_table
from zoo_core.data.importer.words import FILE, is_usual_heading, key_of, tidy
from zoo_core.data.limits import check_shape, check_size
from zoo_core.data.photos.folders import way_on
from zoo_core.interfaces.errors import ZooError


def _workbook(path: Path, expected: Expected) -> Table:
    """The sheet that names most classes or, failing that, the one with most rows."""
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, "text", sum(entry.file_size for entry in archive.infolist()))
    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: [
                list(map(as_text, row))
                for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            ]
            for name in book.sheet_names
        }
    filled = [name for name, rows in sheets.items() if any(map(any, rows))]

    def named(name: str) -> int:
        return len({key_of(cell) for row in sheets[name][:200] for cell in row[:20]} & set(expected.names))

    chosen = max(filled or sheets, key=lambda name: (named(name), len(sheets[name])))
    margin = min(
        (next(at for at, cell in enumerate(row) if cell) for row in sheets[chosen] if any(row)), default=0
    )
    table = table_of(path, [(line, row[margin:]) for line, row in enumerate(sheets[chosen], 1)], expected)
    note = f"Of several sheets, '{chosen}' is read. For another, save it as a file of its own."
    return replace(table, notes=[note, *table.notes]) if filled[1:] else table


def _json(path: Path, expected: Expected) -> Table:
    """JSON, or one JSON value on each line."""
    text, values, at = decoded(path.read_bytes()).strip(), [], 0
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: _object(path, pairs))
    while at < len(text):
        value, at = decoder.raw_decode(text, at)
        values.append(value)
        while at < len(text) and text[at].isspace():
            at += 1
    whole = len(values) == 1 and (path.suffix.lower() == ".json" or isinstance(values[0], list))
    return _table_from(path, values[0] if whole else values, expected)


def _object(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A long list of fractions is packed as soon as it is parsed, and no key may hide another."""
    if len(found := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ZooError(f"{path} has '{max(found, key=keys.count)}' more than once in one object. Keep one.")
    long = (key for key, each in pairs if isinstance(each, list) and each[32:] and isinstance(each[0], float))
    return found | {key: np.array(found[key], dtype=np.float64) for key in long}


def _table_from(path: Path, content: Any, expected: Expected) -> Table:
    """Records, a mapping from names to what is known of each, a mapping of columns, or a list."""
    named: dict[str, Iterable[Any]] = {}
    if isinstance(content, Mapping) and {"columns", "data"} <= set(content):  # pandas' orient="split"
        named = {"": content["index"]} if "index" in content else {}
        content = [dict(zip(map(str, content["columns"]), row, strict=True)) for row in content["data"]]
    elif isinstance(content, Mapping) and (
        records := [each for each in content.values() if _is_records(each)]
    ):
        content = records[0]  # under a key such as "data" or "classes"
    elif isinstance(content, Mapping):
        values, inner = list(content.values()), next(iter(content.values()), None)
        if isinstance(inner, Mapping) and (
            _are_rows(inner, content, expected) and not any(key_of(key) in expected.names for key in content)
        ):
            named, content = (
                {"": list(inner)},
                [{key: each.get(row) for key, each in content.items()} for row in inner],
            )
        elif (
            isinstance(inner, list | np.ndarray)
            and any(map(is_usual_heading, content))
            and not any(key_of(key) in expected.names for key in content)
        ):
            content = [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
        else:
            named, content = {"": list(content)}, values
    if _is_records(content):
        content = list(map(_flat, content))
        fields = {
            key: [each.get(key) for each in content] for key in {key: 0 for each in content for key in each}
        }
    else:
        fields = {"": content}
    pairs = [*named.items(), *fields.items()]
    return Table(
        path, [Column(tidy(key), at, _cells(path, list(each))) for at, (key, each) in enumerate(pairs)]
    )


def _is_records(content: Any) -> bool:
    return isinstance(content, list) and bool(content) and all(isinstance(each, Mapping) for each in content)


def _flat(record: Mapping[str, Any]) -> dict[str, Any]:
    """An object inside it, such as "attributes", gives its own fields."""
    return {
        inner: value
        for key, each in record.items()
        for inner, value in (_flat(each) if isinstance(each, Mapping) else {key: each}).items()
    }


def _are_rows(inner: Collection[str], outer: Collection[str], expected: Expected) -> bool:
    """Whether the inner keys of an object of objects name rows, as pandas writes them, and not columns."""
    return (
        all(map(str.isdigit, inner))
        or most(key_of(key) in expected.names or FILE.fullmatch(key) is not None for key in inner)
        or (any(map(is_usual_heading, outer)) and not any(map(is_usual_heading, inner)))
    )


def _cells(path: Path, values: list[Any]) -> list[str] | np.ndarray:
    first = values[0] if values else None
    if not (
        isinstance(first, np.ndarray)
        or (isinstance(first, list) and first and isinstance(first[0], int | float))
    ):
        return list(map(as_text, values))
    if uneven := [row for row, each in enumerate(values) if np.shape(each) != np.shape(first)]:
        raise ZooError(
            f"{path}, row {uneven[0]} (counted from 0): it has no list of {len(first)} numbers. Make them alike."
        )
    return np.array(values, dtype=np.float32)


READERS = (
    dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat", ".vec"), text_table)
    | dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _workbook)
    | dict.fromkeys((".parquet", ".pq"), parquet_table)
    | dict.fromkeys((".json", ".jsonl", ".ndjson"), _json)
    | dict.fromkeys(stored.OPENERS, stored.array_table)
)


def read_table(path: Path, expected: Expected) -> Table:
    """A file of any other name is taken for text."""
    if not path.is_file():
        raise ZooError(
            f"{path} is a folder, and a file is wanted here.{way_on(path)}"
            if path.is_dir()
            else f"There is no file at {path}."
        )
    if path.suffix.lower() in (".pkl", ".pickle", ".joblib"):
        raise ZooError(
            f"{path} holds pickled objects, which are never loaded. Save it as .npy, CSV or Parquet."
        )
    reader = READERS.get(path.suffix.lower(), text_table)
    check_size(path, "text" if reader in (text_table, _json) else "arrays")
    try:
        table = reader(path, expected)
    except ZooError:
        raise
    except MemoryError as error:
        raise ZooError(f"{path} does not fit in this machine's memory. Use fewer rows.") from error
    except Exception as error:  # each library has its own, and which depends on where the damage lies
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:160]
        raise ZooError(
            f"{path} is cut short, damaged or of another kind ({cause}). Save or copy it again."
        ) from error
    columns = [each for each in table.columns if each.heading or each.kind != "empty"]
    if not columns or not len(table):
        raise ZooError(f"{path} is empty. Check that it was saved whole.")
    check_shape(path, (len(table), 0), expected.limit)
    for each in columns:
        each.source = path
    return replace(table, columns=columns)
