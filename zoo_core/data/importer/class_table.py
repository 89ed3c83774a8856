"""One or several class files as one table, whose first column holds the names."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo_core.data.importer.columns import Column
from zoo_core.data.importer.formats import read_table
from zoo_core.data.importer.pairing import Items, key_columns, pair
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.stored import turned
from zoo_core.data.importer.table import Expected, Table
from zoo_core.data.importer.words import CLASS, ROLES, TEXT, key_of, lookup
from zoo_core.interfaces.errors import ZooError, some


def class_table(paths: Sequence[Path], known: Collection[str], reading: Reading) -> Table:
    """`known` holds the keys of what the labels call classes. The shortest table with names lists the classes."""
    tables = [read_table(path, Expected(known, limit="rows" if paths[1:] else "classes")) for path in paths]
    tables = [replace(table, columns=reading.open(table)) for table in tables]
    names = [_name_column(table, list(known), reading) for table in tables]
    named = [(table, name) for table, name in zip(tables, names, strict=True) if name]
    if not named:
        raise ZooError(
            f"{paths[0]} does not say which class each row is. Add a column of names, "
            "or a second --classes file with one name on each line, in the order of the rows."
        )
    first, name = min(named, key=lambda each: (len(each[0]), each[1].kind != "text", len(each[0].columns)))
    joined = replace(first, columns=sorted(first.columns, key=lambda each: each is not name))
    for table, own in zip(tables, names, strict=True):
        if table is not first:
            more = (
                _by_name(joined, table, own, reading)
                if own and own.kind == name.kind
                else _by_place(joined, table, reading)
            )
            wider = (
                more if len(more.columns) >= len(joined.columns) else joined
            )  # where a faulty cell will be
            joined = replace(wider, columns=joined.columns + more.columns)
    return _without_total(joined, known, reading)


def _name_column(table: Table, known: list[str], reading: Reading) -> Column | None:
    """One that is headed `class` or `name`, since the labels may use ids; or else the one that holds their names."""
    if asked := reading.given("class", table.columns):
        return asked[0]

    def matches(column: Column) -> int:
        return int((lookup(known, column.texts) >= 0).sum())

    def rank(column: Column) -> tuple[bool, int, int, bool]:
        heading = len(CLASS) - CLASS.index(column.word) if column.word in CLASS else 0
        return column.word in CLASS[:4] and column.distinct, matches(column), heading, not column.is_prose

    texts = [each for each in table.columns if each.kind == "text" and not each.holds(ROLES)]
    nameless = all(each.is_prose or TEXT.fullmatch(each.word) for each in texts)
    numbers = [
        each
        for each in table.columns
        if each.kind == "number" and (each.word in CLASS or (nameless and each.place == 0 and each.whole))
        if 2 * matches(each) > len(known) or (each.word in CLASS and nameless)
    ]
    return max(texts + numbers, key=rank, default=None)


def _by_name(classes: Table, table: Table, names: Column, reading: Reading) -> Table:
    """The table may hold far more rows, as a vocabulary does."""
    wanted = classes.columns[0].texts
    order, counts = lookup(wanted, names.texts), Counter(names.texts)
    if faulty := [
        name for name, row in zip(wanted, order, strict=True) if row < 0 or counts[names.texts[row]] > 1
    ]:
        raise ZooError(
            f"{table.path} needs one row for each class of {classes.path}, and has none or several for {some(faulty)}."
        )
    reading.say(
        table.path, "rows pair", f"by name with {classes.path}: {len(order):,} of its {len(table):,} rows"
    )
    return replace(table, columns=[each for each in table.columns if each is not names]).take(order)


def _by_place(classes: Table, table: Table, reading: Reading) -> Table:
    """By ids that both have, or else by position."""
    table = turned(table, len(classes))
    if len(table) != len(classes) == sum(each.numbers[0].size for each in table.columns):
        raise ZooError(
            f"{table.path} is transposed: it has a column for each class, and needs a row for each."
        )
    keys = key_columns(classes.columns, reading)
    pairing = pair(
        Items(classes.path, len(classes), keys),
        table,
        [each for each in table.columns if each.heading or each.unbroken],
        reading,
    )
    if not pairing.ours and (shuffled := [each for each in keys if each.unbroken and not each.rises]):
        raise ZooError(
            f"{classes.path} is not in the order of its '{shuffled[0].name}', and {table.path} has no keys. Sort it."
        )
    return replace(table, columns=[each for each in table.columns if each is not pairing.theirs]).take(
        pairing.order
    )


def _without_total(table: Table, known: Collection[str], reading: Reading) -> Table:
    """A last row that sums or averages the others is no class, whatever it is called."""
    name, *others = table.columns
    numeric = [each.numbers for each in others if each.kind == "number" and np.isfinite(each.numbers[-1])]
    varying = [each for each in numeric if len(each) > 4 and np.ptp(each[:-1]) > 0.1]
    misses = [
        sum(not np.isclose(how(each[:-1]), each[-1], 0.01, 0.006) for each in varying)
        for how in (np.sum, np.mean)
    ]
    if key_of(name.texts[-1]) in known or min(misses) > min(len(varying) - 3, 1):  # one may be an id
        return table
    reading.note(table.path, f"'{name.texts[-1]}' is a total or mean of the other rows, and is left out.")
    return table.take(np.arange(len(table) - 1))
