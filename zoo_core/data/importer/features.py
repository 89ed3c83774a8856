"""Which of a table's columns are features."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zoo_core.data.arrays import as_matrix
from zoo_core.data.importer.columns import Column, numbering
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.table import Table
from zoo_core.data.importer.words import CLASS, KEY, key_of
from zoo_core.interfaces.errors import ZooError, some


@dataclass(frozen=True)
class Features:
    """[rows, width] in float32, and each column's name if the file gives them."""

    values: np.ndarray
    names: list[str] | None


def turned(table: Table, rows: int | None = None, width: int | None = None) -> Table:
    """A MATLAB matrix with a column for each item, as its users often keep one, with a row for each."""
    shape = table.columns[-1].numbers.shape if table.path.suffix.lower() == ".mat" else ()
    if shape[1:] and (shape[0] != rows == shape[1] or shape[0] == width != shape[1]):
        return replace(
            table, columns=[replace(table.columns[-1], cells=as_matrix(table.columns[-1].numbers.T, ""))]
        )
    return table


def read_features(
    table: Table,
    columns: list[Column],
    reading: Reading,
    used: Collection[Column] = (),
    width: int | None = None,
) -> Features:
    """`used` are the columns that have other roles. `width` is the one that a model takes, if one is known."""
    columns = [each for each in columns if each not in used]
    asked = reading.given("feature", columns)
    if vectors := [each for each in columns if each.kind == "vector"]:
        chosen = [each for each in vectors if each in asked] or vectors
        if len(chosen) > 1 and not asked:
            cause = f"{table.path} has several columns of vectors."
            raise ZooError(reading.ask(cause, *(("feature", each) for each in vectors)))
        chosen += [each for each in asked if each not in chosen]
    else:
        chosen = _numeric(table, columns, asked, reading, width)
    if not chosen:
        raise ZooError(
            f"{table.path} holds no rows of numbers. Give a table or matrix with a row of features for each item."
        )
    reading.use(table.path, "features", chosen)
    kept = set(chosen)
    reading.leave_out(table.path, [each for each in columns if each not in kept], "feature")
    names = None if vectors else column_names([each.heading for each in chosen])
    return Features(table.matrix(chosen, reading.problems), names)


def _numeric(
    table: Table, columns: list[Column], asked: list[Column], reading: Reading, width: int | None
) -> list[Column]:
    numeric = [each for each in columns if each.kind == "number" or (each.kind == "empty" and each.heading)]
    chosen = []
    for each in columns:
        named = each.heading and (each.word in CLASS or KEY.fullmatch(each.word))
        if each in asked:
            chosen.append(each)
        elif each.kind == "text":
            if not (named or each.varied):
                cause = f"{table.path}: the column '{each.name}' holds text, such as '{next(filter(None, each.texts))}'."
                reading.problems.append(
                    reading.ask(f"{cause} Give each of its values a yes/no column.", ("ignore", each))
                )
        elif not (each.whole and named):
            numbers = numbering(each, numeric)
            if numbers is None and each.unbroken and len(table) >= 20:
                continue  # no measurement takes each value of so long a range once
            if len(numeric) == width and (numbers is None or len(table) < 8):
                numbers = False
            if numbers is None:
                cause = f"{table.path}: '{each.name}' holds distinct whole numbers, and may be an id or a feature."
                reading.problems.append(reading.ask(cause, ("ignore", each), ("feature", each)))
            chosen += [] if numbers else [each]
    return chosen


def column_names(headings: Sequence[object]) -> list[str] | None:
    """None unless each column has a name of its own, and they are more than the columns' numbers."""
    names = list(map(str, headings))
    counted = any(names == [str(first + place) for place in range(len(names))] for first in (0, 1))
    return names if all(names) and len(set(names)) == len(names) and not counted else None


def places_by_name(
    wanted: list[str], headings: list[str], source: object, what: str = "features"
) -> list[int]:
    """Where each of a model's columns stands among these."""
    exact = {heading: place for place, heading in enumerate(headings)}
    loose = {key_of(heading): place for heading, place in exact.items() if heading not in wanted}
    places = [exact.get(name, loose.get(key_of(name), -1)) for name in wanted]
    if absent := [f"'{name}'" for name, place in zip(wanted, places, strict=True) if place < 0]:
        raise ZooError(
            f"{source} lacks the {what} {some(absent)}. Columns match by name: add or rename them."
        )
    if len(exact) < len(headings) and (twice := [f"'{name}'" for name in wanted if headings.count(name) > 1]):
        raise ZooError(f"{source} has two columns called {some(twice)}. Keep one.")
    return places
