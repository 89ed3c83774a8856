"""A table of labels, and what it says of the items once its rows are paired with them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from zoo_core.data.importer.classes import Classes
from zoo_core.data.importer.columns import Column
from zoo_core.data.importer.formats import read_table
from zoo_core.data.importer.labels import Labels, check_labels, find_labels
from zoo_core.data.importer.pairing import Items, Pairing, key_columns
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.split import Places, split_column, split_words
from zoo_core.data.importer.table import Expected, Table
from zoo_core.interfaces.errors import ZooError


@dataclass(frozen=True)
class Labelled:
    """Each item's class number, or -1; what a split file can pair with; and any split that came with them."""

    labels: np.ndarray
    items: Items
    places: Places | None


@dataclass(frozen=True)
class LabelTable:
    table: Table
    labels: Labels
    split: Column | None
    others: list[Column]

    @classmethod
    def of(cls, table: Table, classes: Classes, reading: Reading) -> "LabelTable":
        columns = reading.open(table)
        labels = find_labels(table, columns, classes, reading)
        if labels is None:
            raise ZooError(
                f"No column of {table.path} holds names from {classes.path}. Give a file that does with --labels, "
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
    def read(cls, path: Path, classes: Classes, reading: Reading) -> "LabelTable":
        return cls.of(read_table(path, Expected(classes.keys, vectors=False)), classes, reading)

    def labelled(self, items: Items, pairing: Pairing, reading: Reading, with_split: bool) -> Labelled:
        """Its keys now identify the items too, but for a numbering of its own rows."""
        keys = [
            each for each in key_columns(self.others, reading) if not each.is_index and each not in items.keys
        ]
        keys = [each.take(pairing.order) for each in keys if not (each is pairing.theirs and pairing.ours)]
        places = None
        if self.split and with_split:
            places = Places(self.table.path, split_words(self.table, self.split, reading)[pairing.order])
        return Labelled(self.labels.numbers[pairing.order], replace(items, keys=items.keys + keys), places)
