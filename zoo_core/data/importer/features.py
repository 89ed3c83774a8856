"""Which of a table's columns are features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo_core.data.importer.columns import Column, numbering
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.table import Table
from zoo_core.data.importer.words import CLASS, GROUP, INDEX, KEY, REMARK, key_of
from zoo_core.interfaces.errors import ZooError, some


@dataclass(frozen=True)
class Features:
    """[rows, width] in float32, and each column's name if the file gives them."""

    values: np.ndarray
    names: list[str] | None


def read_features(
    table: Table, columns: list[Column], reading: Reading, width: int | None = None
) -> Features:
    """`columns` are those that have no other role. `width` is the one that a model takes, if one is known."""
    vectors = chosen_vectors(columns, "feature", reading)
    chosen = vectors or _numeric(columns, reading, width)
    if not chosen:
        raise ZooError(
            f"{table.path} holds no rows of numbers. Give a table or matrix with a row of features for each item."
        )
    kept = set(chosen)
    reading.use("features", chosen)
    reading.leave_out([each for each in columns if each not in kept], "feature")
    names = None if vectors else column_names([each.heading for each in chosen])
    return Features(table.matrix(chosen, reading.problems), names)


def chosen_vectors(columns: list[Column], role: str, reading: Reading) -> list[Column]:
    """A column of lists is what a table is about, unless it has a rival: another, or as many plain columns."""
    vectors, asked = [each for each in columns if each.kind == "vector"], reading.given(role, columns)
    if any(each in vectors for each in asked):
        return asked
    if vectors[1:]:
        cause = f"{vectors[0].source} has several columns of lists."
        raise ZooError(reading.ask(cause, *((role, each) for each in vectors)))
    if (
        vectors
        and sum(each.kind == "number" and not each.whole for each in columns) >= vectors[0].numbers.shape[1]
    ):
        cause = f"{vectors[0].source} has lists under '{vectors[0].name}', and as many columns of numbers."
        raise ZooError(reading.ask(cause, (role, vectors[0]), ("ignore", vectors[0])))
    return vectors and vectors + asked


def _numeric(columns: list[Column], reading: Reading, width: int | None) -> list[Column]:
    asked, numeric = reading.given("feature", columns), [each for each in columns if each.kind == "number"]
    chosen = []
    for each in columns:
        aside = each.heading and (
            each.word in CLASS or any(kind.fullmatch(each.word) for kind in (KEY, GROUP, REMARK))
        )
        if each in asked or (not aside and each.is_quantity):
            chosen.append(each)
        elif each.kind == "text":
            if not (aside or each.varied):
                reading.doubt(each, "feature")
        elif not (aside and (each.whole or each.kind == "empty")):
            numbers = numbering(each, numeric)
            if numbers is None and each.unbroken and len(each.cells) >= 20:
                numbers = True  # no measurement takes each value of so long a range once
            elif len(numeric) == width and (numbers is None or len(each.cells) < 8):
                numbers = False
            if numbers is None:
                reading.doubt(each, "feature")
            chosen += [] if numbers else [each]
    return chosen


def has_names(columns: list[Column], width: int) -> bool:
    """Whether a table heads its numbers with names, and not as pandas heads a bare matrix of this width."""
    headings = [
        each.heading
        for each in columns
        if each.heading and each.kind == "number" and not INDEX.fullmatch(each.word)
    ]
    counted = [each for each in headings if each.isdecimal()]
    lists = any(each.kind == "vector" and each.numbers.shape[1] == width for each in columns)
    return bool(headings) and not lists and not (len(counted) == width and not column_names(counted))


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
    loose = {key_of(heading): exact[heading] for heading in sorted(exact.keys() - set(wanted))}
    places = [exact.get(name, loose.get(key_of(name), -1)) for name in wanted]
    if absent := [f"'{name}'" for name, place in zip(wanted, places, strict=True) if place < 0]:
        raise ZooError(
            f"{source} lacks the {what} {some(absent)}. Columns match by name: add or rename them."
        )
    if len(exact) < len(headings) and (twice := [f"'{name}'" for name in wanted if headings.count(name) > 1]):
        raise ZooError(f"{source} has two columns called {some(twice)}. Keep one.")
    return places
