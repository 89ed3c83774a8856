"""Which row of a table goes with which item. Shared keys decide, and position only where no keys can."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from zoo_core.data.importer.columns import Column
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.table import Table
from zoo_core.data.importer.words import KEY, key_of
from zoo_core.interfaces.errors import ZooError, some

Agreement = Callable[
    [np.ndarray], float
]  # of the features with the labels in an order: about 1 for a wrong one


@dataclass(frozen=True)
class Items:
    """Feature rows, photos or class names, with the columns that may identify them."""

    source: object
    count: int
    keys: list[Column]
    ordered: bool = True  # photos are not, so nothing pairs with them by position


@dataclass(frozen=True)
class Pairing:
    """`order` has the table's row for each item, or -1. `ours` is the items' column and `theirs` the table's."""

    order: np.ndarray
    ours: Column | None = None
    theirs: Column | None = None

    @property
    def columns(self) -> list[Column]:
        return [each for each in (self.ours, self.theirs) if each]

    @property
    def fits(self) -> bool:
        """Whether each item has a row, and each row an item."""
        rows = len(self.theirs.cells if self.theirs else self.order)
        return bool(self.order.min() >= 0 and np.bincount(self.order, minlength=rows).all())

    def described(self, items: Items) -> str:
        if self.ours and self.theirs:
            return f"'{self.theirs.name}' with '{self.ours.name}' of {items.source}"
        if self.theirs:
            return f"'{self.theirs.name}' as the row numbers of {items.source}"
        return f"by position with {items.source}"


def key_columns(columns: list[Column], reading: Reading) -> list[Column]:
    return reading.given("key", columns) or [
        each
        for each in columns
        if each.varied or (each.heading and KEY.fullmatch(each.word) and (each.whole or each.kind == "text"))
    ]


def pair(
    items: Items,
    table: Table,
    columns: list[Column],
    reading: Reading,
    agreement: Agreement | None = None,
) -> Pairing:
    """`columns` are those that have no other role."""
    options, reason = _options(items, table, columns, reading, agreement), ""
    options = list({each.order.tobytes(): each for each in reversed(options)}.values())[::-1]
    if options[1:] and agreement:
        scores = [agreement(each.order) for each in options]
        if max(scores) > 2 * max(sorted(scores)[-2], 1):
            options, reason = (
                [options[int(np.argmax(scores))]],
                ": only so do the classes differ in their features",
            )
    if options[1:]:
        ways = [("key" if each.ours else "row", each.theirs) for each in options if each.theirs]
        ways += [("ignore", ways[0][1])] if len(ways) == 1 else []
        cause = f"The rows of {table.path} can pair in several ways: {'; or '.join(each.described(items) for each in options)}."
        raise ZooError(reading.ask(cause, *ways))
    reading.say(table.path, "rows pair", options[0].described(items) + reason)
    return options[0]


def _options(
    items: Items, table: Table, columns: list[Column], reading: Reading, agreement: Agreement | None
) -> list[Pairing]:
    """Every pairing that the values allow, among the strongest kind that there is."""
    if asked := reading.given("row", columns):
        return [_as_row_numbers(items, table, asked[0])]
    theirs = (
        key_columns(columns, reading)
        if items.ordered
        else [each for each in columns if each.kind == "text" or each.varied]
    )
    words = {each.word for each in items.keys if each.kind == "text" and each.heading}
    theirs += [each for each in columns if each.kind == "text" and each.word in words and each not in theirs]
    twins = [
        (ours, other) for ours in items.keys for other in theirs if ours.heading and ours.word == other.word
    ]
    taken = {column for twin in twins for column in twin if column.whole}
    found = [
        _by_keys(*both) for both in product(items.keys, theirs) if both in twins or not taken & set(both)
    ]
    fitting = [each for each in found if each.fits and each.columns[1].distinct]
    if texts := [each for each in fitting if not all(column.whole for column in each.columns)]:
        return texts  # text cannot match by accident, as numbers can
    telling = [each for each in fitting if not all(column.rises for column in each.columns)]
    for each in found:
        outweighed = telling and (each.columns[1].whole or not each.columns[1].varied)
        if not (each.fits or outweighed) and _should_fit(each, tuple(each.columns) in twins):
            raise _mismatch(each, items, table, reading)
    if not items.ordered:
        raise ZooError(
            f"No column of {table.path} names the photos in {items.source}. Add one with each photo's file name."
        )
    options = [each for each in fitting if not any(column.is_index for column in each.columns)]
    if telling and not options:  # a fresh index fits any shuffled numbers from 0, and may say nothing of them
        ours, other = telling[0].columns
        unsure = (
            (agreement or (other.is_index and other.word != "index"))
            and (ours, other) not in twins
            and len(table) == items.count
        )
        options = [*telling, Pairing(np.arange(items.count))] if unsure else telling
    rows = [each for each in theirs if each.word == "row" and each.whole and each not in taken]
    options += [
        _as_row_numbers(items, table, each)
        for each in rows
        if not options or (each.unbroken and min(each.keys) == 0)
    ]
    return options or _without_keys(items, table, theirs, reading, agreement)


def _without_keys(
    items: Items, table: Table, theirs: list[Column], reading: Reading, agreement: Agreement | None
) -> list[Pairing]:
    """Shuffled row numbers may say which row is meant, or be left over from a shuffle of both files."""
    if len(table) != items.count:
        raise ZooError(
            f"{table.path} has {len(table)} rows, and {items.source} has {items.count}. Make them agree."
        )
    position = Pairing(np.arange(items.count))
    ours, theirs = (
        [each for each in side if each.distinct and not (each.is_index or each.is_prose)]
        for side in (items.keys, theirs)
    )
    shuffled = [each for each in ours + theirs if not _in_order(each)] if theirs else []
    numbered = [
        _as_row_numbers(items, table, each)
        for each in theirs
        if each in shuffled and each.unbroken and min(each.keys) in (0, 1)
    ]
    if numbered:
        return (
            numbered
            if not agreement and all(each.columns[0].heading for each in numbered)
            else [*numbered, position]
        )
    keyed = any(not (each.rises and each.unbroken) for each in ours)
    if shuffled and (keyed or (agreement and agreement(position.order) < 1.5)):
        cause = f"Nothing in {items.source} matches '{theirs[0].name}' of {table.path}, and the two may be in other orders."
        raise ZooError(
            reading.ask(f"{cause} Give both the same keys, or pair them by position.", ("ignore", theirs[0]))
        )
    return [position]


def _in_order(column: Column) -> bool:
    """By its numbers or its letters, as img_9 comes before img_10 or after it."""
    start = column.keys[:1000]
    return start in (
        sorted(start),
        sorted(start, key=lambda key: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(key))),
    )


def _as_row_numbers(items: Items, table: Table, column: Column) -> Pairing:
    if not (column.unbroken and min(column.keys) in (0, 1) and len(table) == items.count):
        raise ZooError(
            f"{table.path}: '{column.name}' must hold each row number of {items.source} once, from 0 to {items.count - 1}."
        )
    return Pairing(np.argsort(column.keys), None, column)


def _by_keys(ours: Column, theirs: Column) -> Pairing:
    """Under the strictest spelling by which the two fit, or else the one that finds most."""
    if ours.keys == theirs.keys:
        return Pairing(np.arange(len(ours.cells)), ours, theirs)
    tried: list[Pairing] = []
    for mine, others in _spellings(ours, theirs):
        rows = {key: row for row, key in enumerate(others)}
        if not tried or len(set(mine)) == len(set(ours.keys)):  # else this spelling makes two items one
            tried.append(Pairing(np.array([rows.get(key, -1) for key in mine]), ours, theirs))
            if tried[-1].fits:
                return tried[-1]
    return max(tried, key=lambda each: (each.order >= 0).sum())


def _spellings(*columns: Column) -> Iterator[list[list[Any]]]:
    """Both columns' keys as they are; then as ever shorter ends of paths; then with no suffix; then as the number in a name."""
    yield [each.keys for each in columns]
    if not all(each.whole for each in columns):
        paths = [[re.split(r"[/\\]+", key_of(cell)) for cell in each.texts] for each in columns]
        for depth in range(min(max(map(len, side)) for side in paths), 0, -1):
            ends = [["/".join(path[-depth:]) for path in side] for side in paths]
            yield ends
            yield [[re.sub(r"^0+(?=\d)|\.[a-z]\w{1,4}$", "", end) for end in side] for side in ends]
        if any(each.whole for each in columns):
            yield [
                [re.sub(r"^\D*0*(\d+)\D*$", r"\1", path[-1].partition(".")[0]) for path in side]
                for side in paths
            ]


def _should_fit(pairing: Pairing, twins: bool) -> bool:
    """Whether two columns are meant as one key: they have one heading, or most of their values in common."""
    ours, theirs = pairing.columns
    if (
        ours.rises
        and all(each.unbroken and min(each.keys) in (0, 1) for each in (ours, theirs))
        and (theirs.rises or not twins)
    ):
        return False  # ours only counts the rows, and theirs does too, or gives row numbers
    shared = len(np.unique(pairing.order[pairing.order >= 0]))
    return twins or 2 * shared > min(len(each.cells) for each in pairing.columns)


def _mismatch(pairing: Pairing, items: Items, table: Table, reading: Reading) -> ZooError:
    ours, theirs = pairing.columns
    lacking = [ours.texts[row] for row in np.flatnonzero(pairing.order < 0)]
    spare = [theirs.texts[row] for row in np.setdiff1d(np.arange(len(table)), pairing.order)]
    both = f"'{ours.name}'" if ours.word == theirs.word else f"'{ours.name}' and '{theirs.name}'"
    cause = f"In {items.source} and {table.path}, the {both} columns do not hold the same values."
    cause += f" {table.path} has no row for {some(lacking)}." if lacking else ""
    cause += f" Its rows for {some(spare)} are repeated, or match nothing." if spare else ""
    if not items.ordered:
        return ZooError(f"{cause} Give each photo one row.")
    return ZooError(reading.ask(f"{cause} Make them agree, unless they are not keys.", ("ignore", theirs)))
