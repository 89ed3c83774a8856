"""Rows of features, with their labels."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from zoo_core.data.importer.classes import Classes
from zoo_core.data.importer.columns import Column, as_text
from zoo_core.data.importer.features import Features, read_features
from zoo_core.data.importer.formats import read_table
from zoo_core.data.importer.labelled import Labelled, LabelTable
from zoo_core.data.importer.labels import classes_in, labels_in, names_in, one_to_one
from zoo_core.data.importer.pairing import Items, Pairing, key_columns, pair
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.split import Places, split_column, split_words
from zoo_core.data.importer.stored import turned
from zoo_core.data.importer.table import Expected, Table
from zoo_core.data.importer.words import INDEX
from zoo_core.interfaces.errors import ZooError, some


class FeatureRows:
    """`labels` is None where the features' own file has them. `read` sets `features`."""

    features: Features

    def __init__(self, path: Path, labels: Path | None) -> None:
        self.labels = None if labels and labels.resolve() == path.resolve() else labels
        self.table = read_table(path, Expected())

    def names(self) -> set[str]:
        return names_in(self._with_labels())

    def class_names(self, reading: Reading) -> set[str]:
        return classes_in(self._with_labels(), reading)

    def _with_labels(self) -> Table:
        return read_table(self.labels, Expected(vectors=False)) if self.labels else self.table

    def read(self, classes: Classes, reading: Reading, with_split: bool) -> Labelled:
        if self.labels:
            given = LabelTable.read(self.labels, classes, reading)
            table = turned(self.table, len(given.table))
            columns = reading.open(table)
            split = split_column(table, columns, reading)
        else:
            given = LabelTable.of(self.table, classes, reading)
            table, columns, split = self.table, given.others, None
        kept = reading.given("feature", columns)
        items = Items(
            table.path, len(table), key_columns([each for each in columns if each not in kept], reading)
        )
        shared = _shared(columns, given.others, items.keys) if self.labels else []
        if shared:
            ours, theirs = (_joined(side) for side in zip(*shared, strict=True))
            items, given = (
                replace(items, keys=[ours, *items.keys]),
                replace(given, others=[theirs, *given.others]),
            )
        pairing = _pairing(items, table, given, reading) if self.labels else Pairing(np.arange(len(table)))
        found = given.labelled(items, pairing, reading, with_split)
        if split and with_split and not found.places:
            found = replace(found, places=Places(table.path, split_words(table, split, reading)))
        leaks = [
            each for each in columns if each not in kept and _is_label(each, found.labels, classes, reading)
        ]
        reading.leave_out(leaks, "feature")
        used = {
            pairing.ours,
            *(each for each, _ in shared if pairing.ours is items.keys[0]),
            split,
            *leaks,
            *reading.given("key", columns),
        }
        self.features = read_features(table, [each for each in columns if each not in used], reading)
        return found


def _shared(ours: list[Column], theirs: list[Column], keys: list[Column]) -> list[tuple[Column, Column]]:
    """The few columns that both tables have, if they can only be a key together, or hold fractions."""
    by_word = {
        each.word: each
        for each in theirs
        if not INDEX.fullmatch(each.word) and each.kind in ("number", "text")
    }
    both = [(each, by_word[each.word]) for each in ours if each.word in by_word]
    return both if len(both) < 4 and not any(each in keys and each.varied for each, _ in both) else []


def _joined(columns: tuple[Column, ...]) -> Column:
    parts = (
        [
            f"{each.word} {as_text(cell)}"
            for cell in (each.numbers.tolist() if each.kind == "number" else each.texts)
        ]
        for each in columns
    )
    return Column(
        " and ".join(each.name for each in columns), 0, list(map(", ".join, zip(*parts, strict=True)))
    )


def _pairing(items: Items, table: Table, given: LabelTable, reading: Reading) -> Pairing:
    measured = [each for each in table.columns if each.kind in ("number", "vector")]
    other = given.table
    if len(table) != len(other) and not (items.keys and given.others):
        if measured:
            table.matrix(measured, reading.problems)  # its faulty cells belong in the same report
        rows, width = len(table), sum(each.numbers[0].size for each in measured)
        way = (
            f"It is transposed, and must be {width} x {rows}." if width == len(other) else "Make them agree."
        )
        way += f" {table.path}, line {some(table.gaps)}: every cell is empty." if table.gaps else ""
        raise ZooError(
            f"{table.path} is {rows} x {width}, but {other.path} has {len(other)} labels, one a row. {way}"
        )
    measured = [each for each in measured[:256] if each not in items.keys]
    pairing = pair(
        items, other, given.others, reading, partial(_class_contrast, measured, given.labels.numbers)
    )
    if table.gaps and not pairing.columns and table.lines is not None and other.lines is not None:
        steps = np.diff(other.lines)
        if (steps > 1).any() and not np.array_equal(steps, np.diff(table.lines)):
            raise ZooError(
                f"{table.path} and {other.path} have empty rows in different places, "
                "which would shift the rows below. Fill or remove them."
            )
    return pairing


def _class_contrast(features: list[Column], labels: np.ndarray, order: np.ndarray) -> float:
    """The variance between classes over that within them, which is about 1 if the labels are on the wrong rows."""
    if not features:
        return 1.0
    rows = np.column_stack([each.numbers[:20_000] for each in features])
    rows = np.nan_to_num((rows - rows.mean(0)) / (rows.std(0) + 1e-12))
    _, numbers, counts = np.unique(labels[order[: len(rows)]], return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), rows.shape[1]))
    np.add.at(sums, numbers, rows)
    between = (sums**2 / counts[:, None]).sum()
    within = max((rows**2).sum() - between, 1e-9)
    return float(between * (len(rows) - len(counts)) / (within * max(len(counts) - 1, 1)))


def _is_label(column: Column, labels: np.ndarray, classes: Classes, reading: Reading) -> bool:
    """Whether a column among the features gives the labels away, by name or under any code."""
    if column.kind == "vector" and (column.numbers[:8] % 1).any():
        for end, place in (("first", 0), ("last", -1)):
            if _is_label(Column("", 0, column.numbers[:, place]), labels, classes, reading):
                cause = f"The {end} number in each row of {column.source} gives its label away. Save the features without it."
                raise ZooError(reading.ask(f"{cause} Or is it a feature?", ("feature", column)))
    if not (column.whole or column.kind == "text") or labels.min() < 0:
        return False
    if column.kind == "text" and not column.varied and (own := labels_in(column, classes)[0]).share > 0.5:
        if (own.numbers != labels).mean() > 0.5:
            cause = f"'{column.name}' of {column.source} holds classes that differ from the labels."
            raise ZooError(reading.ask(cause, ("ignore", column)))
        return True
    step = len(labels) // 200 + 1  # a look at a few rows rules out nearly every column
    return (
        one_to_one(column.cells[::step], labels[::step]) > 1
        and 2 < one_to_one(column.cells, labels) <= len(labels) / 2
    )
