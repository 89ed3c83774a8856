"""A folder of photos, with their labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo_core.data.importer.classes import Classes
from zoo_core.data.importer.columns import Column
from zoo_core.data.importer.formats import read_table
from zoo_core.data.importer.labelled import Labelled, LabelTable
from zoo_core.data.importer.labels import check_labels, classes_in, labels_in, names_in
from zoo_core.data.importer.pairing import Items, pair
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.split import Places, split_column, split_words
from zoo_core.data.importer.table import Expected, Table
from zoo_core.data.importer.words import SPLITS, folded, key_of
from zoo_core.data.photos.folders import is_litter, photos_under, unreadable
from zoo_core.interfaces.errors import ZooError, some

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


class PhotoRows:
    """Photos under CLASS/, SPLIT/CLASS/ or CLASS/SPLIT/; or anywhere, with a table of their labels."""

    def __init__(self, folder: Path, labels: Path | None, reading: Reading) -> None:
        if not folder.is_dir():
            raise ZooError(f"{folder} is not a folder. Give the one that holds the photos.")
        self.folder, self.labels = folder, labels
        places = (place / name for place in (folder, *sorted(folder.iterdir())) for name in METADATA)
        self.tables = [labels] if labels else [path for path in places if path.is_file()]
        found = photos_under(folder, reading.problems, reading.notes, self.tables)
        self.paths = sorted(found, key=lambda path: folded(path.as_posix()))
        if not self.paths:
            raise ZooError(f"{folder} holds no photos. Put each class's photos in a folder of its name.")
        self.files = [path.relative_to(folder).as_posix() for path in self.paths]
        steps = [file.split("/")[:-1] for file in self.files]
        self.splits = _split_folders(steps)
        self.folders = [each[0] if each else "" for each in steps]

    def _label_tables(self) -> list[Table]:
        in_folders = not self.labels and "" not in self.folders and len(set(self.folders)) > 1
        return [] if in_folders else [read_table(path, Expected(vectors=False)) for path in self.tables]

    def names(self) -> set[str]:
        return {name for table in self._label_tables() for name in names_in(table)} or set(
            map(key_of, self.folders)
        )

    def class_names(self, reading: Reading) -> set[str]:
        """Where no class table has them. An empty folder among the classes' folders is an unseen class."""
        if tables := self._label_tables():
            return {name for table in tables for name in classes_in(table, reading)}
        top = {file.partition("/")[0] for file in self.files}
        empty = [
            path.name
            for path in sorted(self.folder.iterdir() if top <= set(self.folders) else ())
            if path.is_dir() and not is_litter(path) and all(map(is_litter, path.iterdir()))
        ]
        if empty:
            reading.note(self.folder, f"These folders are empty, so their classes are unseen: {some(empty)}.")
        return {*self.folders, *empty} - {""}

    def read(self, classes: Classes, reading: Reading, with_split: bool) -> Labelled:
        reading.problems += unreadable(self.paths)
        items = Items(self.folder, len(self.files), [Column("file name", 0, self.files)], ordered=False)
        named = max(labels_in(Column("", 0, self.folders), classes), key=lambda each: each.share)
        if self.labels or (self.tables and named.share <= 0.5):
            found = self._from_tables(items, classes, reading, with_split)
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

    def _from_tables(self, items: Items, classes: Classes, reading: Reading, with_split: bool) -> Labelled:
        """One table for all photos, or a metadata file in each split's folder for those under it."""
        labels, words = np.full(items.count, -2), np.full(items.count, "", dtype="U5")
        for path in self.tables:
            rows = np.flatnonzero(
                [not self.tables[1:] or photo.is_relative_to(path.parent) for photo in self.paths]
            )
            own = replace(items, count=len(rows), keys=[items.keys[0].take(rows)])
            given = LabelTable.read(path, classes, reading)
            found = given.labelled(own, pair(own, given.table, given.others, reading), reading, with_split)
            labels[rows], words[rows] = found.labels, found.places.words if found.places else ""
        if bare := [self.files[row] for row in np.flatnonzero(labels == -2)]:
            raise ZooError(f"No metadata file in {self.folder} gives the class of {some(bare)}. Add them.")
        return Labelled(
            labels,
            items if self.tables[1:] else found.items,
            Places(self.tables[0], words) if (words != "").all() else None,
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
            reading.note(path, "It is left out, since the folders name the classes.")
        return None


def _split_folders(steps: list[list[str]]) -> np.ndarray | None:
    """Each photo's split, whose folder is taken out of its `steps`. A class with no such folders is all tested."""
    if all(each and key_of(each[0]) in SPLITS for each in steps):
        return np.array([SPLITS[key_of(each.pop(0))] for each in steps])
    inside = [key_of(each[1]) in SPLITS if each[1:] else False for each in steps]
    cut = {each[0] for each, found in zip(steps, inside, strict=True) if found}
    if len(cut) < 2 or any(
        each and each[0] in cut and not found for each, found in zip(steps, inside, strict=True)
    ):
        return None
    return np.array(
        [SPLITS[key_of(each.pop(1))] if found else "test" for each, found in zip(steps, inside, strict=True)]
    )
