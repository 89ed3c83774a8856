"""A table's column, and what its values say that it is."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from zoo_core.data.importer.words import INDEX, KEY, NUMBER, heading_of, key_of

TRUTH = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}
MISSING = ("na", "n/a", "nan", "null", "inf", "-inf")
VECTOR = re.compile(r"(?:\w+\()?[\[({]+\s*([-+.\d][^\])}]*)[\])}].*|(\S+(?:[\s,;|]+\S+)+)", re.DOTALL)
QUANTITY = re.compile(r"[-+(€$£]? ?(\d[\d\s.,']*)?\d\s?([^\d\s.]{1,4})?")
GROUPED = re.compile(r"[+-]?\d{1,3}([\s,]\d{3})+([.,]\d+)?")  # 1,250,000
APART = "\N{INFORMATION SEPARATOR TWO}"  # between the texts of a cell that holds several
SAMPLE = 200


def to_number(text: str, decimal: str = ".") -> float:
    """NaN for what is no number. Yes and no are 1 and 0."""
    text = text.lower().replace("\N{MINUS SIGN}", "-")
    if text in TRUTH:
        return TRUTH[text]
    scale, text = (0.01, text[:-1].rstrip()) if text.endswith("%") else (1, text)
    if decimal == ",":
        text = text.translate(str.maketrans(",.", ".,"))
    return scale * float(text) if NUMBER.fullmatch(text) else np.nan


def is_number(text: str) -> bool:
    return not (np.isnan(to_number(text)) and np.isnan(to_number(text, ",")))


def _entries(cell: str) -> list[str]:
    """The entries of a list as Python, NumPy or torch prints it, or of three or more bare numbers."""
    match = VECTOR.fullmatch(cell)
    entries = re.findall(r"[^\s,;|]+", match[1] or match[2]) if match else []
    sound = all(NUMBER.fullmatch(entry) or entry in ("...", "nan") for entry in entries[:8])
    return (
        entries
        if match and sound and len(entries) > (1 if match[1] else 2) and not GROUPED.fullmatch(cell)
        else []
    )


def as_text(value: Any) -> str:
    """A cell of a workbook, of JSON or of an array, as it would be typed."""
    if isinstance(value, list | tuple):
        return APART.join(map(as_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


@dataclass(eq=False)
class Column:
    """`cells` are text as it was typed, or numbers: one for each row, or a vector for each."""

    heading: str
    place: int
    cells: list[str] | np.ndarray
    decimal: str = "."  # or "," or, where no cell has shown it, ""
    source: object = ""  # its file

    @property
    def name(self) -> str:
        return self.heading or f"column {self.place + 1}"

    @cached_property
    def word(self) -> str:
        return heading_of(self.heading)

    @cached_property
    def texts(self) -> list[str]:
        return self.cells if isinstance(self.cells, list) else list(map(as_text, self.cells.tolist()))

    @cached_property
    def _sample(self) -> list[str]:
        return list(islice(filter(None, self.texts), SAMPLE))

    @cached_property
    def kind(self) -> str:
        """ "number", "vector", "text" or "empty", by most of the cells."""
        if isinstance(self.cells, np.ndarray):
            return "vector" if self.cells.ndim == 2 else "number"
        if not self._sample:
            return "empty"
        filled = [cell for cell in self._sample if cell.lower() not in MISSING]
        if 2 * sum(map(is_number, filled)) >= len(filled):
            return "number"
        return "vector" if most(bool(_entries(cell)) for cell in filled[:9]) else "text"

    @cached_property
    def numbers(self) -> np.ndarray:
        """[rows] or [rows, width], with NaN where a cell is not what the others are."""
        if isinstance(self.cells, np.ndarray):
            return self.cells
        if self.kind == "vector":
            values = np.full((len(self.cells), max(map(len, map(_entries, self._sample[:9])))), np.nan, "f4")
            for row, cell in zip(values, self.cells, strict=True):
                with suppress(ValueError):
                    row[:] = np.array(_entries(cell), dtype=np.float64).reshape(row.shape)
            return values
        with suppress(ValueError):
            if self.decimal != "," and "_" not in "".join(self.cells):  # plain numbers need no look at each
                return np.array(self.cells, dtype=np.float64)
        return np.array([to_number(cell, self.decimal) for cell in self.cells])

    @cached_property
    def whole(self) -> bool:
        with np.errstate(invalid="ignore"):
            parts = (self.numbers[:end] for end in (8, None))
            return self.kind == "number" and all((part % 1 == 0).all() for part in parts)

    @cached_property
    def keys(self) -> list[Any]:
        """The cells as they are compared: whole numbers exactly, however long, and all else as text."""
        if not self.whole:
            return self.texts
        with suppress(ValueError):
            return list(map(int, self.cells if isinstance(self.cells, list) else self.cells.tolist()))
        return list(map(int, self.numbers.tolist()))

    @cached_property
    def varied(self) -> bool:
        """Whether it could identify the rows, but for a few mistakes."""
        if not (self.whole or self.kind == "text"):
            return False
        start = self.cells[:SAMPLE]
        return len(set(start)) >= 0.9 * len(start) and len(set(self.keys)) >= 0.9 * len(self.cells)

    @cached_property
    def distinct(self) -> bool:
        return self.varied and len(set(self.keys)) == len(self.cells)

    @cached_property
    def rises(self) -> bool:
        return self.whole and self.distinct and self.keys == sorted(self.keys)

    @cached_property
    def unbroken(self) -> bool:
        """Whether it holds each whole number of a range once, in any order."""
        return self.whole and self.distinct and max(self.keys) - min(self.keys) == len(self.cells) - 1

    @property
    def is_index(self) -> bool:
        """Whether it is the numbering that a table library adds as it saves, which identifies nothing."""
        return bool(INDEX.fullmatch(self.word)) and self.rises and self.unbroken and self.keys[0] in (0, 1)

    @property
    def is_prose(self) -> bool:
        """Several words to a cell, or a stretch of a script that has no spaces."""
        return self.kind == "text" and most(
            len(cell.split()) > 3 or sum(letter > "\u2e7f" for letter in cell) > 6 for cell in self._sample
        )

    @property
    def is_measured(self) -> bool:
        """A number in every cell, and some of them fractions."""
        return self.kind == "number" and not self.whole and bool(np.isfinite(self.numbers).all())

    @property
    def is_quantity(self) -> bool:
        """Numbers that are written with units or thousands marks, and so are neither names nor readable."""
        return self.kind == "text" and most(bool(QUANTITY.fullmatch(cell)) for cell in self._sample)

    def holds(self, words: Mapping[str, str]) -> bool:
        return self.kind == "text" and most(key_of(cell) in words for cell in self._sample)

    def take(self, rows: np.ndarray) -> "Column":
        cells = self.cells
        return replace(self, cells=[cells[row] for row in rows] if isinstance(cells, list) else cells[rows])


def most(flags: Iterable[bool]) -> bool:
    found = list(flags)
    return 2 * sum(found) > len(found)


def numbering(column: Column, numeric: list[Column]) -> bool | None:
    """Whether one of a table's numeric columns numbers its rows. None where the values allow both readings."""
    rows, headed = len(column.cells), any(each.heading for each in numeric[:9])
    if column.word.rpartition(" ")[2] == "id" or (
        column.whole and headed and INDEX.fullmatch(column.word) and column.word != "index"
    ):
        return True  # even with repeats, as a group's ids or the index of joined tables have
    if not (column.whole and column.varied):
        return False
    leads = column.place == 0 and rows > 2 and (headed or (column.unbroken and column.keys[0] in (0, 1)))
    if (headed and KEY.fullmatch(column.word)) or (column.rises and (rows >= 8 or leads)):
        return True
    # Among ratings or counts of a like size, a few rows are distinct by chance.
    size, others = max(map(abs, column.keys)), [each for each in numeric[:SAMPLE] if each is not column]
    alike = most(each.whole for each in others) and size <= 1.5 * max(
        np.abs(each.numbers).max() for each in others
    )
    measured = isinstance(column.cells, list) and not column.cells[0].lstrip("+-").isdigit()  # as 1200.0
    by_chance = not column.distinct or rows**2 < 20 * (max(column.keys) - min(column.keys) + 1)
    counts = column.unbroken and (rows >= 8 or (headed and column.rises and rows > 3))
    return None if rows > 2 and (counts or not (measured or (alike and by_chance))) else False
