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
from zoo_core.data.importer.words import CLASS, KEY, ROLES, SUMMARY, TEXT, key_of, lookup
from zoo_core.interfaces.errors import ZooError, some


def class_table(paths: Sequence[Path], known: Collection[str], reading: Reading) -> Table:
    """`known` holds the keys of what the labels call classes. The shortest table with names lists the classes."""
    expected = Expected(known, limit="rows" if paths[1:] else "classes", may_be_names=True)
    tables = [read_table(path, expected) for path in paths]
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
            if (
                not (own or name.heading)
                and len(joined) == len(table) + 1
                and key_of(name.texts[0]) not in known
            ):
                reading.note(first.path, f"'{name.texts[0]}' is taken for a heading.")
                joined = joined.take(np.arange(1, len(joined)))
            elif own and not name.heading and name.kind == "text" and key_of(name.texts[0]) not in known:
                reading.note(
                    first.path,
                    f"'{name.texts[0]}' is taken for a class. If it is a heading, change it to `class`.",
                )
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

    texts = [
        each for each in table.columns if each.kind == "text" and (each.distinct or not each.holds(ROLES))
    ]
    nameless = all(each.is_prose or TEXT.fullmatch(each.word) for each in texts)
    first = next(
        (each for each in table.columns if each.heading or not each.is_index or len(table.columns) == 1), None
    )
    numbers = [
        each
        for each in table.columns
        if each.kind == "number" and (each.word in CLASS or (nameless and each is first and each.whole))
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
        [
            each
            for each in table.columns
            if (each.heading and KEY.fullmatch(each.word))
            or (each.place == 0 and len(table) >= 8 and (each.unbroken or each.heading))
        ],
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
    """A row that sums up the others is no class: by its name or, whatever it is called, by its values."""
    name, *others = table.columns
    words = [each for each in others if each.kind == "text"]
    found = [
        row
        for row, cell in enumerate(name.texts)
        if SUMMARY.fullmatch(key_of(cell)) and not any(each.texts[row] for each in words)
    ]
    varying = [each.numbers for each in others if each.kind == "number" and not each.rises and len(table) > 4]
    varying = [each for each in varying if np.isfinite(each[-1]) and np.ptp(each[:-1]) > 0.1]
    sums = all(np.isclose(each[:-1].sum(), each[-1], 0.01) for each in varying) and any(
        each[-1] > each[:-1].max() for each in varying
    )
    means = all(np.isclose(each[:-1].mean(), each[-1], 0.01, 0.006) for each in varying)
    found += [len(table) - 1] if len(varying) > 2 and (sums or means) else []
    found = [row for row in dict.fromkeys(found) if key_of(name.texts[row]) not in known]
    for row in found:
        reading.note(table.path, f"'{name.texts[row]}' sums up the other rows, and is left out.")
    return table.take(np.delete(np.arange(len(table)), found)) if found else table
