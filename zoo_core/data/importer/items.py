"""The items of an import, with their labels: rows of features, or photos."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from zoo_core.data.folders import photos_under, unreadable
from zoo_core.data.importer.classes import Classes
from zoo_core.data.importer.columns import Column
from zoo_core.data.importer.features import Features, read_features, turned
from zoo_core.data.importer.formats import read_table
from zoo_core.data.importer.labels import Labels, check_labels, find_labels, labels_in, names_in
from zoo_core.data.importer.pairing import Items, Pairing, key_columns, pair
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.split import Places, split_column, split_words
from zoo_core.data.importer.table import Expected, Table
from zoo_core.data.importer.words import SPLITS, folded, key_of
from zoo_core.interfaces.errors import ZooError, some

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


@dataclass(frozen=True)
class Labelled:
    """Each item's class number, or -1; what a split file can pair with; and any split that came with them."""

    labels: np.ndarray
    items: Items
    places: Places | None


@dataclass(frozen=True)
class _LabelTable:
    table: Table
    labels: Labels
    split: Column | None
    others: list[Column]

    @classmethod
    def of(cls, table: Table, classes: Classes, reading: Reading) -> "_LabelTable":
        columns = reading.open(table)
        labels = find_labels(table, columns, classes, reading)
        if labels is None:
            raise ZooError(
                f"No column of {table.path} holds the classes of {classes.path}. Give a file that does with --labels, "
                "or name the column with `--column label=HEADING`."
            )
        check_labels(labels, classes, table.path, reading)
        reading.say(
            table.path,
            "labels",
            f"'{labels.column.name}'" + (f", as the classes' '{labels.ids.name}'" if labels.ids else ""),
        )
        others = [each for each in columns if each is not labels.column]
        split = split_column(table, others, reading)
        return cls(table, labels, split, [each for each in others if each is not split])

    @classmethod
    def read(cls, path: Path, classes: Classes, reading: Reading) -> "_LabelTable":
        return cls.of(read_table(path, Expected(classes.keys, vectors=False)), classes, reading)

    def labelled(self, items: Items, pairing: Pairing, reading: Reading, with_split: bool) -> Labelled:
        """Its keys now identify the items too, but for a numbering of its own rows."""
        order = pairing.order
        keys = [
            each
            for each in key_columns(self.others, reading)
            if each is not pairing.theirs or not pairing.ours
        ]
        keys = [each.take(order) for each in keys if not each.is_index and each not in items.keys]
        places = (
            Places(self.table.path, split_words(self.table, self.split, reading)[order])
            if self.split and with_split
            else None
        )
        return Labelled(self.labels.numbers[order], replace(items, keys=items.keys + keys), places)


@dataclass
class FeatureRows:
    """`labels` is None where the features' own file has them."""

    path: Path
    labels: Path | None
    features: Features = field(init=False)

    def __post_init__(self) -> None:
        self.labels = None if self.labels and self.labels.resolve() == self.path.resolve() else self.labels
        self.table = read_table(self.path, Expected())

    def names(self) -> set[str]:
        return names_in(read_table(self.labels, Expected(vectors=False)) if self.labels else self.table)

    def read(self, classes: Classes, reading: Reading, with_split: bool) -> Labelled:
        given = (
            _LabelTable.read(self.labels, classes, reading)
            if self.labels
            else _LabelTable.of(self.table, classes, reading)
        )
        table = turned(self.table, len(given.table))
        columns = reading.open(table)
        split = split_column(table, columns if self.labels else given.others, reading) or (
            None if self.labels else given.split
        )
        keys = key_columns(
            [
                each
                for each in columns
                if each not in (given.labels.column, *reading.given("feature", columns))
            ],
            reading,
        )
        items = Items(self.path, len(table), keys)
        try:
            pairing = (
                self._pairing(items, table, given, reading) if self.labels else Pairing(np.arange(len(table)))
            )
        except ZooError:
            if measured := [each for each in columns if each.kind == "number"]:
                table.matrix(measured, reading.problems)  # its faulty cells belong in the same report
            raise
        found = given.labelled(items, pairing, reading, with_split)
        if split and with_split and not found.places:
            found = replace(found, places=Places(self.path, split_words(table, split, reading)))
        leaks = [
            each
            for each in columns
            if each is not given.labels.column and self._is_label(each, found.labels, classes, reading)
        ]
        reading.leave_out(self.path, leaks, "feature")
        used = [
            given.labels.column,
            *pairing.columns,
            *reading.given("key", columns),
            *leaks,
            *filter(None, [split]),
        ]
        self.features = read_features(table, columns, reading, used)
        return found

    def _pairing(self, items: Items, table: Table, given: _LabelTable, reading: Reading) -> Pairing:
        rows, labels = len(table), len(given.table)
        if rows != labels and not (items.keys and given.others):
            width = sum(each.numbers[0].size for each in table.columns if each.kind != "text")
            way = (
                f"It is transposed, and must be {width} x {rows}." if width == labels else "Make them agree."
            )
            way += f" {self.path}, line {some(table.gaps)}: every cell is empty." if table.gaps else ""
            raise ZooError(
                f"{self.path} is {rows} x {width}, but {self.labels} has {labels} labels, one a row. {way}"
            )
        if table.gaps and given.table.lines is not None and table.lines is not None and not given.others:
            steps = np.diff(given.table.lines)
            if (steps > 1).any() and not np.array_equal(steps, np.diff(table.lines)):
                raise ZooError(
                    f"{self.path} and {self.labels} have empty rows in different places, "
                    "which would shift the rows below. Fill or remove them."
                )

        def agreement(order: np.ndarray) -> float:
            measured = [
                each for each in table.columns if each.kind in ("number", "vector") and each not in items.keys
            ]
            return _class_contrast(
                np.column_stack([each.numbers[:20_000] for each in measured[:256]]),
                given.labels.numbers[order[:20_000]],
            )

        return pair(items, given.table, given.others, reading, agreement)

    def _is_label(self, column: Column, labels: np.ndarray, classes: Classes, reading: Reading) -> bool:
        """Whether a column among the features gives the labels away, by name or under any code."""
        if (
            not (column.whole or column.kind == "text")
            or reading.given("feature", [column])
            or labels.min() < 0
        ):
            return False
        head = set(zip(column.cells[:200], labels[:200], strict=True))
        if len(head) == len({label for _, label in head}):
            codes = set(zip(column.keys, labels.tolist(), strict=True))
            if (
                len(codes) == len(set(column.keys)) == len(set(labels.tolist())) <= len(labels) / 2
                and len(codes) > 2
            ):
                return True
        if column.kind == "text" and not column.varied and (own := labels_in(column, classes)[0]).share > 0.5:
            if (own.numbers != labels).mean() > 0.5:
                cause = f"'{column.name}' of {self.path} holds classes that differ from the labels."
                raise ZooError(reading.ask(cause, ("ignore", column)))
            return True
        return False


def _class_contrast(rows: np.ndarray, labels: np.ndarray) -> float:
    """The variance between classes over that within them, which is about 1 if the labels are on the wrong rows."""
    rows = np.nan_to_num((rows - rows.mean(0)) / (rows.std(0) + 1e-12))
    _, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), rows.shape[1]))
    np.add.at(sums, numbers, rows)
    between = (sums**2 / counts[:, None]).sum()
    within = max((rows**2).sum() - between, 1e-9)
    return float(between * (len(rows) - len(counts)) / (within * max(len(counts) - 1, 1)))


class PhotoRows:
    """Photos under CLASS/, SPLIT/CLASS/ or CLASS/SPLIT/; or anywhere, with a table of their labels."""

    def __init__(self, folder: Path, labels: Path | None, reading: Reading) -> None:
        if not folder.is_dir():
            raise ZooError(f"{folder} is not a folder. Give the one that holds the photos.")
        self.folder = folder
        self.tables = [
            path
            for place in (folder, *sorted(folder.iterdir()))
            for name in METADATA
            if (path := place / name).is_file()
        ]
        self.labels = labels
        found = photos_under(folder, reading.problems, reading.notes, [*self.tables, *filter(None, [labels])])
        self.paths = sorted(found, key=lambda path: folded(path.as_posix()))
        if not self.paths:
            raise ZooError(f"{folder} holds no photos. Put each class's photos in a folder of its name.")
        self.files = [path.relative_to(folder).as_posix() for path in self.paths]
        steps = [file.split("/")[:-1] for file in self.files]
        level = next(
            (at for at in (0, 1) if all(each[at:] and key_of(each[at]) in SPLITS for each in steps)), None
        )
        self.splits = None if level is None else np.array([SPLITS[key_of(each.pop(level))] for each in steps])
        self.folders = [each[0] if each else "" for each in steps]

    def names(self) -> set[str]:
        tables = [
            read_table(path, Expected(vectors=False))
            for path in (
                [self.labels]
                if self.labels
                else self.tables
                if "" in self.folders or len(set(self.folders)) == 1
                else []
            )
        ]
        return {name for table in tables for name in names_in(table)} or set(map(key_of, self.folders))

    def read(self, classes: Classes, reading: Reading, with_split: bool) -> Labelled:
        reading.problems += unreadable(self.paths)
        items = Items(self.folder, len(self.files), [Column("file name", 0, self.files)], ordered=False)
        named = max(labels_in(Column("", 0, self.folders), classes), key=lambda each: each.share)
        if self.labels or (self.tables and named.share <= 0.5):
            found = self._from_tables(
                [self.labels] if self.labels else self.tables, items, classes, reading, with_split
            )
        elif loose := [file for file, name in zip(self.files, self.folders, strict=True) if not name]:
            raise ZooError(
                f"These photos of {self.folder} are in no class's folder: {some(loose)}. "
                "Move them, or give each photo's class with --labels or a metadata.csv."
            )
        else:
            check_labels(named, classes, self.folder, reading)
            reading.say(self.folder, "labels", f"the folders' names, for {len(self.files):,} photos")
            found = Labelled(
                named.numbers, items, self._metadata_split(items, reading) if with_split else None
            )
        if self.splits is not None and with_split and not found.places:
            reading.say(self.folder, "split", "the folders' names")
            return replace(found, places=Places(self.folder, self.splits))
        return found

    def _from_tables(
        self, paths: list[Path], items: Items, classes: Classes, reading: Reading, with_split: bool
    ) -> Labelled:
        """One table for all photos, or a metadata file in each split's folder for those under it."""
        labels, words = np.full(items.count, -2), np.full(items.count, "", dtype="U5")
        for path in paths:
            rows = np.flatnonzero(
                [not paths[1:] or photo.is_relative_to(path.parent) for photo in self.paths]
            )
            own = replace(items, count=len(rows), keys=[items.keys[0].take(rows)])
            given = _LabelTable.read(path, classes, reading)
            found = given.labelled(own, pair(own, given.table, given.others, reading), reading, with_split)
            labels[rows], words[rows] = found.labels, found.places.words if found.places else ""
        if bare := [self.files[row] for row in np.flatnonzero(labels == -2)]:
            raise ZooError(f"No metadata file in {self.folder} gives the class of {some(bare)}. Add them.")
        return Labelled(
            labels,
            items if paths[1:] else found.items,
            Places(paths[0], words) if (words != "").all() else None,
        )

    def _metadata_split(self, items: Items, reading: Reading) -> Places | None:
        """Where folders name the classes, a metadata file may still hold the split."""
        for path in self.tables:
            table = read_table(path, Expected(vectors=False))
            columns = reading.open(table)
            if path.parent == self.folder and (column := split_column(table, columns, reading)):
                return Places(
                    path, split_words(table, column, reading)[pair(items, table, columns, reading).order]
                )
            reading.notes.append(f"{path} is left out, since the folders name the classes.")
        return None
