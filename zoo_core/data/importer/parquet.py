"""Parquet files. Numbers go into one matrix piece by piece, so that the file is never in memory whole."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.importer.columns import Column, as_text
from zoo_core.data.importer.table import Expected, Table
from zoo_core.data.importer.words import tidy
from zoo_core.data.limits import check_shape
from zoo_core.interfaces.errors import ZooError
from zoo_core.system.threads import ahead

ROWS, COLUMNS = 2048, 32  # a piece, which fits a processor's cache


def parquet_table(path: Path, expected: Expected) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def is_numeric(kind: Any) -> bool:
        return pa.types.is_integer(kind) or pa.types.is_floating(kind)

    facts = pq.read_metadata(path)
    rows, types = facts.num_rows, {each.name: each.type for each in facts.schema.to_arrow_schema()}
    numeric = [name for name, kind in types.items() if is_numeric(kind)]
    check_shape(path, (rows, len(numeric)), expected.limit)
    lists = [
        name
        for name, kind in types.items()
        if "list" in str(kind) and is_numeric(getattr(kind, "value_type", pa.null()))
    ]
    long = _long_columns(facts)
    plain = [name for name in numeric if expected.vectors and name not in long]
    block = np.empty((rows, len(plain)), np.float32)

    def pieces(names: list[str]) -> Iterator[tuple[slice, Any]]:
        with pq.ParquetFile(path, metadata=facts, pre_buffer=False, buffer_size=1 << 16) as file:
            done = 0
            for piece in file.iter_batches(ROWS, columns=names, use_threads=False):
                yield slice(done, done := done + len(piece)), piece

    def fill(first: int) -> None:
        for own, piece in pieces(plain[first : first + COLUMNS]):
            block[own, first : first + COLUMNS] = piece.to_tensor(
                null_to_nan=True, row_major=False
            ).to_numpy()

    def vectors(name: str) -> np.ndarray:
        values = np.empty((rows, 0), np.float32)
        for own, piece in pieces([name]):
            lengths = piece[0].value_lengths().to_pylist()
            if not own.start:
                check_shape(path, (rows, lengths[0] or 0), expected.limit)
                values = np.empty((rows, lengths[0] or 0), np.float32)
            if odd := [row for row, length in enumerate(lengths, own.start) if length != values.shape[1]]:
                raise ZooError(
                    f"{path}, row {odd[0]} (counted from 0): the lists in '{name}' differ in length. Make them alike."
                )
            flat = pa.record_batch([piece[0].flatten()], [name])
            values[own] = flat.to_tensor(null_to_nan=True).to_numpy().reshape(len(piece), -1)
        return values

    list(ahead(fill, range(0, len(plain), COLUMNS)))
    cells: dict[str, Any] = dict(zip(plain, block.T, strict=True))
    cells |= {name: vectors(name) for name in lists if expected.vectors}
    for name, kind in types.items():
        if (
            pa.types.is_struct(kind) and kind.get_field_index("path") >= 0
        ):  # a photo or a sound, as Hugging Face stores it
            cells[name] = [
                as_text(each)
                for _, piece in pieces([f"{name}.path"])
                for each in piece[0].field(0).to_pylist()
            ]
        elif (
            name not in cells
            and name not in lists
            and not any(word in str(kind) for word in ("struct", "binary"))
        ):
            values = [value for _, piece in pieces([name]) for value in piece[0].to_pylist()]
            cells[name] = (
                np.array(values) if name in numeric and None not in values else list(map(as_text, values))
            )
    cells = _with_metadata(cells, facts.metadata or {})
    order = dict.fromkeys([*types, *cells])
    columns = [Column(tidy(name), place, cells[name]) for place, name in enumerate(order) if name in cells]
    return Table(path, columns, block=block)


def _with_metadata(cells: dict[str, Any], metadata: dict[bytes, bytes]) -> dict[str, Any]:
    """pandas keeps an index of consecutive numbers there alone, and Hugging Face the names of numbered labels."""
    for index in json.loads(metadata.get(b"pandas", "{}")).get("index_columns", []):
        if isinstance(index, dict) and (index["name"] or (index["start"], index["step"]) != (0, 1)):
            cells.setdefault(
                str(index["name"] or "index"), np.arange(index["start"], index["stop"], index["step"])
            )
    for name, kind in (
        json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {}).items()
    ):
        if isinstance(kind, dict) and kind.get("_type") == "ClassLabel" and name in cells:
            names = dict(enumerate(kind["names"]))
            cells[name] = [names.get(each, "") for each in cells[name]]
    return cells


def _long_columns(facts: Any) -> set[str]:
    """Those that may be ids with more digits than float32 keeps, by the statistics in the file's footer."""
    long = set()
    for group in {0, facts.num_row_groups - 1} if facts.num_row_groups else ():
        for column in map(facts.row_group(group).column, range(facts.num_columns)):
            known = column.statistics if column.physical_type in ("INT32", "INT64", "DOUBLE") else None
            if known and known.has_min_max:
                long |= {column.path_in_schema} if max(-known.min_raw, known.max_raw) > 2**23 else set()
            elif column.physical_type in ("INT32", "INT64"):
                long.add(column.path_in_schema)
    return long
