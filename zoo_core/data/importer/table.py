"""A table, whatever file it came from; and finding one among rows as people type them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile
from pathlib import Path
from statistics import median_high

import numpy as np

from zoo_core.data.arrays import as_float32, not_finite
from zoo_core.data.dataset import finite_rows
from zoo_core.data.importer.columns import MISSING, TRUTH, Column, is_number, most
from zoo_core.data.importer.maps import GivenMaps
from zoo_core.data.importer.words import KEY, TEXT, TOTAL, heading_of, is_usual_heading, key_of, tidy
from zoo_core.interfaces.errors import ZooError, refuse, some

Row = tuple[int, list[str]]  # a line's number, and its cells
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Expected:
    """What a reader may go by."""

    names: Collection[str] = ()  # keys of class names, by which data is told from a header
    vectors: bool = True  # False where only labels, keys or names are wanted
    limit: str = "rows"  # or "classes"
    may_be_names: bool = False  # True where the file may be no more than a list of class names


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[Column]
    lines: np.ndarray | None = None  # where each row stands in a text file or a sheet
    notes: list[str] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)  # lines of separators alone, between rows
    block: np.ndarray | None = None  # a large table's plain numbers, of which their columns are views
    backbone: str | None = None
    maps: GivenMaps | None = None  # that its vectors are the means of

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    def where(self, rows: Sequence[int] | np.ndarray) -> str:
        """The file and these rows' places in it, as a message starts."""
        if self.lines is None:
            return f"{self.path}, row {some(list(rows))} (counted from 0)"
        return f"{self.path}, line {some(self.lines[rows].tolist())}"

    def take(self, rows: np.ndarray) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns=[each.take(rows) for each in self.columns], lines=lines, block=None)

    def matrix(self, columns: list[Column], problems: list[str]) -> np.ndarray:
        """These columns side by side, in float32. A cell that is no number adds a problem."""
        viewed = [each for each in self.columns if getattr(each.cells, "base", False) is self.block]
        viewed = viewed if self.block is not None and len(viewed) == self.block.shape[1] else []
        if viewed and columns == viewed and self.block is not None:
            values = self.block
        elif self.block is not None and set(columns) <= set(viewed):
            places = {each: place for place, each in enumerate(viewed)}
            values = self.block.take([places[each] for each in columns], axis=1)
        else:
            parts = [as_float32(each.numbers) for each in columns]
            values = parts[0] if len(parts) == 1 and parts[0].ndim == 2 else np.column_stack(parts)
        if self.lines is None:
            problems += not_finite(self.path, [values])
        elif len(bad := np.flatnonzero(~finite_rows(values))):
            cells = [(row, each) for row in bad[:10] for each in columns if not _sound(each.numbers[row])]
            problems += [f"{self.where([row])}: {_fault(each, row)}." for row, each in cells[:10]]
            problems += (
                [f"{self.path} has {len(bad)} rows with such cells."] if cells[10:] or bad[10:].size else []
            )
        return values


def _sound(value: np.ndarray) -> bool:
    return bool((np.abs(value) <= np.finfo(np.float32).max).all())


def _fault(column: Column, row: int) -> str:
    under = f"the cell under '{column.name}'"
    if isinstance(column.cells, np.ndarray):
        return f"{under} is empty, or not a number"
    text = column.cells[row]
    if not text:
        return f"{under} is empty"
    if column.kind == "vector":
        return f"{under} is not a whole list of {column.numbers.shape[1]} numbers. Save every entry, with no '...'"
    if is_number(text) and np.isnan(column.numbers[row]):
        return f"{under} holds '{text}', whose mark may be for decimals or for thousands: use decimal points alone"
    return f"{under} holds '{text}', which is not a number, yes or no"


def table_of(path: Path, rows: list[Row], expected: Expected, separator: str = "") -> Table:
    """The table under any title: its header if it has one, and its rows less remarks and totals."""
    filled = [row for row in rows if any(row[1])]
    if not filled:
        raise ZooError(f"{path} is empty. Check that it was saved whole.")
    width = median_high(_extent(cells) for _, cells in filled[len(filled) // 2 :][:200])
    filled = [row for row in filled if not _is_remark(row[1], width, expected.names)]
    header, start = _header([cells for _, cells in filled[:200]], width, expected.names)
    if header and len(header) == width - 1 and any(map(is_number, filled[-1][1][:: width - 1])):
        header = ["", *header]  # R gives its row names no heading
    body = [row for row in filled[start:] if row[1] != header]
    if not body:
        raise ZooError(f"{path} has no rows under its header. Check that it was saved whole.")
    titles = [line for line, cells in filled[:start] if cells not in (header, header[1:])]
    headings = [tidy(cell.removeprefix("# ")) for cell in header] or [""] * width
    decimal = decimal_mark(path, body, separator)
    table = rows_under(
        path, headings, [row for row in rows if row[0] >= body[0][0] and row[1] != header], decimal, expected
    )
    notes = [f"Line {some(titles)} is left out, as a title or units."] if titles else []
    return replace(table, notes=notes + table.notes)


def rows_under(path: Path, headings: list[str], rows: list[Row], decimal: str, expected: Expected) -> Table:
    """Rows that hold no header, as columns."""
    width = len(headings)
    body = [
        row
        for row in rows
        if any(row[1]) and row[1] != headings and not _is_remark(row[1], width, expected.names)
    ]
    long = [line for line, cells in body if any(cells[width:])]
    way = "Make the rows alike, and put quotes round text with a separator in it"
    refuse(
        f"{path} cannot be read", [f"Line {line} has more cells than {width}. {way}." for line in long[:10]]
    )
    totals = [line for line, cells in body if width > 1 and _is_total(cells, expected.names)]
    totals = totals if len(totals) == 1 else []  # a word that recurs is data
    body = [row for row in body if row[0] not in totals]
    cells = (
        list(zip(*(row[:width] + [""] * (width - len(row)) for _, row in body), strict=True)) or [()] * width
    )
    return Table(
        path,
        [Column(heading, place, list(cells[place]), decimal) for place, heading in enumerate(headings)],
        np.array([line for line, _ in body], dtype=np.int64),
        [f"Line {line} is left out, as a total." for line in totals],
        [line for line, row in rows if row[1:] and not any(row) and body and line < body[-1][0]],
    )


def _extent(cells: list[str]) -> int:
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1]), 0)


def _is_remark(cells: list[str], width: int, names: Collection[str]) -> bool:
    """One that is as wide as the table is a header, as numpy.savetxt writes it."""
    marked = cells[0].startswith(("# ", "sep=")) and key_of(cells[0]) not in names
    return marked and (_extent(cells) == 1 or _extent(cells) != width)


def _is_total(cells: list[str], names: Collection[str]) -> bool:
    first = next(filter(None, cells))
    return first[0] in "tTsSgG" and bool(TOTAL.fullmatch(key_of(first))) and key_of(first) not in names


def _header(rows: list[list[str]], width: int, names: Collection[str]) -> tuple[list[str], int]:
    """The header, which may be empty, and the place of the first row of data."""
    below = [(cells + [""] * width)[:width] for cells in rows[len(rows) // 2 :][:20]]
    numeric = {place for place in range(width) if most(is_number(cells[place]) for cells in below)}
    fractions = any(re.search(r"[.,]\d*[1-9]", cells[place]) for cells in below for place in numeric)

    truths = {place for place in numeric if any(cells[place].lower() in TRUTH for cells in below)}

    def is_heading(cell: str) -> bool:
        return is_usual_heading(cell) and (
            width > 1 or not KEY.fullmatch(heading_of(cell))
        )  # `file` may be a class

    def is_data(cells: list[str]) -> bool:
        texts = {place: cell for place, cell in enumerate(cells) if cell and place not in numeric}
        numbers = {
            place: cell
            for place, cell in enumerate(cells)
            if place in numeric
            and (
                cell.lower() in MISSING
                or (is_number(cell) and (cell.lower() not in TRUTH or place in truths))
            )
        }
        if any(key_of(cell) in names and not is_number(cell) for cell in texts.values()):
            return True
        if any(is_heading(cell) for place, cell in enumerate(cells) if place not in numbers):
            return False
        if numeric:  # a row of two is word2vec's first line, or a title with a year
            mostly = 2 * len(numbers) > len(numeric) or (0 in numbers and len(cells) != 2)
            return mostly and not _are_headings(
                list(numbers.values()), cells[0], fractions, rows[rows.index(cells) + 1 :][:1]
            )
        if width == 1:  # labels recur, and their heading does not; a list of names gives no such sign
            listed = len({each[0] for each in rows}) == len(rows) and not any(
                is_heading(each[0]) or each[0] == "0" for each in rows[:4]
            )
            return listed or rows.count(cells) > 1
        recurs = any(
            sum(each[place : place + 1] == [cell] for each in rows) > 1 for place, cell in texts.items()
        )
        return _extent(cells) >= width and (
            recurs or any(len(cell.split()) > 3 and not TEXT.search(cell.lower()) for cell in cells)
        )

    above = list(takewhile(lambda cells: not is_data(cells), rows[:12]))
    wide = [cells for cells in above if _extent(cells) >= max(width - 1, min(width, 2))]
    if not wide:
        return [], len(above)
    wide = wide[::-1] if width == 1 else wide  # there a title is as wide as the header
    header = max(wide, key=lambda cells: (any(map(is_usual_heading, cells)), min(_extent(cells), width)))
    start = above.index(header) + 1
    units = takewhile(
        lambda cells: (
            numeric
            and all(not cell or (at in numeric and not is_number(cell)) for at, cell in enumerate(cells))
        ),
        above[start:],
    )
    return header, start + len(list(units))


def _are_headings(numbers: list[str], first: str, fractions: bool, below: list[list[str]]) -> bool:
    """The numbers that pandas puts over a bare matrix; or rising ones, such as wavelengths, over fractions."""
    if any(numbers == [str(start + at) for at in range(len(numbers))] for start in (0, 1)):
        goes_on = any(
            str(int(numbers[-1]) + 1) in cells[:2] for cells in below if numbers
        )  # as data that only counts does
        return (
            not first
            or (len(numbers) > 1 and fractions)
            or (len(numbers) > 2 + is_number(first) and not (goes_on and is_number(first)))
        )
    rising = all(map(str.isdecimal, numbers)) and numbers == sorted(set(numbers), key=int)
    return rising and fractions and len(numbers) > 2 and not is_number(first)


def decimal_mark(path: Path, body: list[Row], separator: str) -> str:
    cells = set(chain.from_iterable(row for _, row in body))
    if separator != ";" and not any("," in cell for cell in cells):
        return "." if any("." in cell for cell in cells) else ""
    marked = sorted(cell for cell in cells if ("." in cell or "," in cell) and is_number(cell))
    marks = {mark for cell in marked if not THOUSANDS.fullmatch(cell) for mark in ".," if mark in cell}
    if separator == ";" and marked and not marks and all("." in cell for cell in marked):
        raise ZooError(
            f"{path} holds '{marked[0]}', whose point may be for decimals or for thousands. "
            "Use a decimal comma, or no mark."
        )
    return "," if marks == {","} else "." if marked else ""
