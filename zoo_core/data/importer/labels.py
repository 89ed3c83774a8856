"""Each item's class, and each class's role. Classes match by name or by id, never by position."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.importer.classes import Classes
from zoo_core.data.importer.columns import Column
from zoo_core.data.importer.formats import read_table
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.table import Expected, Table
from zoo_core.data.importer.words import CLASS, NUMBER, SPLITS, key_of, lookup
from zoo_core.interfaces.errors import ZooError, some, suggest


@dataclass(frozen=True, eq=False)
class Labels:
    """A column's cells as class numbers, with -1 for no class. `ids` is the class table's column, if not its names."""

    column: Column
    numbers: np.ndarray
    ids: Column | None = None

    @property
    def share(self) -> float:
        return float((self.numbers >= 0).mean())


def one_to_one(first: Iterable[Any], second: Iterable[Any]) -> int:
    """How many values each has, if each value of one goes with one value of the other; else 0."""
    pairs = set(zip(first, second, strict=True))
    return len(pairs) if all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True)) else 0


def _candidates(columns: list[Column]) -> list[Column]:
    """Among features, numbers are looked at only if they are whole, and few of them are."""
    numbers = [
        each
        for each in columns
        if each.kind == "number" and (each.whole or len(columns) <= 4 or each.word in CLASS)
    ]
    numbers = numbers if len(numbers) <= 20 else [each for each in numbers if each.word in (*CLASS, "y")]
    return [each for each in columns if each.kind == "text" or each in numbers]


def names_in(table: Table) -> set[str]:
    """The keys of what a table of labels may call classes, before the classes are known."""
    columns = _candidates(table.columns)
    columns = [each for each in columns if not each.varied] or columns
    return {key_of(cell) for each in columns for cell in set(each.texts)}


def classes_in(table: Table, reading: Reading) -> set[str]:
    """The class names in a table of labels, where no class table says what they are."""
    asked = reading.given("label", table.columns) or reading.given("class", table.columns)
    texts = [each for each in table.columns if each.kind == "text" and not each.holds(SPLITS)]
    found = asked or [each for each in texts if each.word in CLASS and not each.varied]
    found = found or [each for each in texts if not each.varied]
    if not found:
        raise ZooError(
            f"No column of {table.path} holds class names. Give --classes FILE, or `--column label=HEADING`."
        )
    if found[1:]:
        raise ZooError(
            reading.ask(
                f"Several columns of {table.path} may hold classes.", *(("label", each) for each in found)
            )
        )
    return set(filter(None, found[0].texts))


def labels_in(column: Column, classes: Classes) -> list[Labels]:
    """By the classes' names, and by each column of ids."""
    found = [Labels(column, lookup(column.texts, classes.names))]
    for ids in classes.ids if found[0].share <= 0.5 else ():
        # A table library's own numbering counts only if the labels start where it does.
        if not ids.is_index or (lookup(column.texts, ids.texts) == np.argmin(ids.keys)).any():
            found.append(Labels(column, lookup(column.texts, ids.texts), ids))
    return found


def find_labels(table: Table, columns: list[Column], classes: Classes, reading: Reading) -> Labels | None:
    """The column that holds classes: by their names, or failing that by their ids."""
    asked = reading.given("label", columns) or reading.given("class", columns)
    found = [each for column in asked or _candidates(columns) for each in labels_in(column, classes)]
    good = [each for each in found if each.share > 0.5 and (asked or each.numbers.min() < each.numbers.max())]
    named = [each for each in good if each.column.kind == "text" and not each.ids] or [
        each for each in good if not each.ids
    ]
    # Beside names, numbers count only if they are headed as labels and are not just those names' codes.
    rivals = (each for each in good if each not in named and each.column.word in CLASS and each.share == 1)
    good = (
        [
            *named,
            *(each for each in rivals if not any(one_to_one(each.numbers, own.numbers) for own in named)),
        ]
        if named
        else good
    )
    good = [each for each in good if not each.column.distinct] or good
    if len({each.numbers.tobytes() for each in good}) > 1:
        headed = (
            own for word in (*CLASS, "y") if (own := [each for each in good if each.column.word == word])
        )
        good = next(headed, good)
    if len({each.numbers.tobytes() for each in good}) > 1:
        if len({each.column for each in good}) > 1:
            raise ZooError(
                reading.ask(
                    f"Several columns of {table.path} hold classes.",
                    *(("label", each.column) for each in good),
                )
            )
        ids = [("ignore", each.ids) for each in good if each.ids]
        raise ZooError(
            reading.ask(f"The labels of {table.path} fit several columns of ids in {classes.path}.", *ids)
        )
    if not good:  # the likeliest column, so that its strangers can be named
        good = [
            each
            for each in found
            if not each.ids and (asked or each.share or each.column.word in CLASS or len(columns) == 1)
        ]
    return max(good, key=lambda each: (each.share, each.column.word in CLASS), default=None)


def check_labels(labels: Labels, classes: Classes, source: object, reading: Reading) -> None:
    cells = labels.column.texts
    strays = list(dict.fromkeys(cells[row] for row in np.flatnonzero(labels.numbers < 0)))
    if not labels.share and all(map(NUMBER.fullmatch, strays)):
        reading.problems.append(
            f"{source} holds class numbers, and {classes.path} has no column with those ids. Add one, or write the names."
        )
    elif not labels.share and set(map(key_of, strays)) <= set(map(key_of, classes.attributes or [])):
        rows, columns = classes.values.shape
        reading.problems.append(
            f"{classes.path} is transposed: it is {rows} x {columns}, with a column for each class, "
            f"and must be {columns} x {rows}, with a row for each."
        )
    else:
        reading.problems += [
            f"{source} has '{name}', which has no row in {classes.path}. {suggest(name, classes.names, most=0)}".strip()
            for name in strays[:10]
        ] + ([f"{len(strays) - 10} more classes have no row in {classes.path}."] if strays[10:] else [])


def unseen_names(given: Collection[str | Path], known: Collection[str], reading: Reading) -> list[str]:
    """`--unseen a,b` is two classes, unless a class or a file has that very name."""
    names = []
    for each in map(str, given):
        if key_of(each) in known:
            names.append(each)
        elif len(each) < 250 and Path(each).is_file():
            table = read_table(Path(each), Expected(known, vectors=False))
            column = max(
                table.columns, key=lambda column: sum(key_of(cell) in known for cell in column.texts)
            )
            one_line = len(table) == 1 and all(key_of(cell.texts[0]) in known for cell in table.columns)
            names += [cell.texts[0] for cell in table.columns] if one_line else column.texts
            reading.say(each, "unseen classes", "its one line" if one_line else f"'{column.name}'")
        else:
            names += each.split(",")
    return names


def class_roles(classes: Classes, unseen: list[str], labels: np.ndarray, problems: list[str]) -> np.ndarray:
    """seen, unseen or val for each class. If nothing names the unseen ones, they are those without rows."""
    has_rows = np.isin(np.arange(len(classes.names)), labels)
    named = (
        max(labels_in(Column("", 0, unseen), classes), key=lambda each: each.share).numbers
        if unseen
        else labels[:0]
    )
    problems += [
        f"--unseen '{name}' is no file, nor a class of {classes.path}. {suggest(name, classes.names, most=0)}".strip()
        for name, number in zip(unseen, named, strict=True)
        if number < 0
    ]
    asked = np.isin(np.arange(len(classes.names)), named)
    roles = np.array(classes.roles or np.where(asked if unseen else ~has_rows, "unseen", "seen"), dtype="U6")

    def listed(which: np.ndarray) -> str:
        return some([f"'{classes.names[place]}'" for place in np.flatnonzero(which)])

    if (torn := asked & np.isin(roles, ["seen", "val"])).any():
        problems.append(
            f"{listed(torn)}: both seen (in {classes.path}) and unseen (by --unseen). Choose one."
        )
    if (bare := ~has_rows & np.isin(roles, ["seen", "val"])).any() and has_rows.any():
        problems.append(f"{listed(bare)}: seen, but with no photos or rows. Add some, or mark it as unseen.")
    return roles
