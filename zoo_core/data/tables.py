"""Reads tables as spreadsheets save them and as people type them."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from zoo_core.data.limits import check_size
from zoo_core.interfaces.errors import ZooError, refuse

SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
END = "\N{END OF TEXT}"
TRUTH = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
NAMES = ("class", "class name", "classname", "name", "label", "category")
IDENTIFIER = re.compile(
    r"|#|unnamed: \d+|row|file ?(name)?|path|image|photo|((class|image|label|file|sample|row) ?)?(id|idx|index|no\.?|nr|number)"
)


def tidy(text: str) -> str:
    """One spelling for accents and spaces. macOS, for one, stores an accent apart from its letter."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def key_of(name: str) -> str:
    """What two names share if they are the same name."""
    return tidy(name).casefold()


def read_lines(path: Path) -> list[str]:
    check_size(path, "text")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise ZooError(f"{path} is a workbook. Save its sheet as CSV in UTF-8, and give that.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = file.readlines()
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ZooError(f"{path} is not text in UTF-8. Save it again as 'CSV UTF-8'.") from error
    if lines and "\0" in lines[0]:
        raise ZooError(f"{path} is not text in UTF-8. Save it again as 'CSV UTF-8'.")
    return lines


def split_lines(path: Path, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty or a comment: its line number, and its cells without spaces at their ends."""

    try:
        yield from _rows(lines, separator_of(lines))
    except csv.Error as error:
        raise ZooError(
            f"{path} cannot be read as a table ({error}). Look for a quote that is not closed."
        ) from error


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    # An extra, last line that is not a row of its own has been swallowed by a quote that nothing closed.
    reader = csv.reader(chain(lines, ["\n", END]), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if cells == [END]:
            return
        cells = [cell.strip() for cell in cells]
        remark = cells and cells[0].startswith(("# ", "sep=")) and not any(cells[1:])
        if any(cells) and not remark and reader.line_num <= len(lines):
            yield reader.line_num, cells
    raise csv.Error("it ends inside quotes")


def separator_of(lines: list[str]) -> str:
    """The one that cuts most of the first rows into equally many cells."""

    def evenness(separator: str) -> tuple[int, bool]:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(len(cells) for _, cells in islice(_rows(lines, separator), 50) if len(cells) > 1)
        return max(widths.values(), default=0), separator != ","

    best = max(SEPARATORS, key=evenness)
    return best if evenness(best)[0] else ","


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    separator: str = ","

    @classmethod
    def read(cls, path: Path, headings: Collection[str] = ()) -> "Table":
        """The header is the first row with one of the `headings`, or else the first that is not a title."""
        text = read_lines(path)
        found = list(split_lines(path, text))
        filled = [sum(map(bool, cells)) for _, cells in found]
        usual = int(np.median(filled[len(filled) // 2 :])) if found else 0
        wide_enough = [
            place for place, count in enumerate(filled) if count >= min(usual, 2) and 2 * count >= usual
        ]
        named = [
            place
            for place in wide_enough[:10]
            if any(heading_of(cell) in headings for cell in found[place][1])
        ]
        start = (named or wide_enough or [0])[0]
        if len(found) < start + 2:
            raise ZooError(f"{path} needs a header row, and rows under it.")
        header = found[start][1]
        body = [(line, cells) for line, cells in found[start + 1 :] if cells != header]
        width = max(
            max(place for place, cell in enumerate(cells) if cell) + 1 for _, cells in [found[start], *body]
        )
        overfull = [
            f"Line {line} has more cells than the header's {len(header)}. Put quotes round text with a separator in it."
            for line, cells in body
            if any(cells[len(header) :])
        ]
        refuse(f"{path} cannot be read", overfull[:10])
        rows = [[tidy(cell) for cell in cells[:width]] + [""] * (width - len(cells)) for _, cells in body]
        return cls(
            path,
            [tidy(cell) for cell in header[:width]],
            rows,
            [line for line, _ in body],
            separator_of(text),
        )

    def column(self, *headings: str) -> int | None:
        """The place of the first of these headings that the table has."""
        own = [heading_of(cell) for cell in self.header]
        return next((own.index(heading) for heading in headings if heading in own), None)

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def numbers(self, columns: Sequence[int], problems: list[str]) -> np.ndarray:
        """These columns as float32, with yes and no as 1 and 0. A cell that is no number adds a problem."""
        cells = [row[column] for row in self.rows for column in columns]
        if self.separator == ";":  # where semicolons are usual, a point may mark thousands
            marked = [cell for cell in cells if "." in cell or "," in cell]
            if marked and all("." in cell and THOUSANDS.fullmatch(cell) for cell in marked):
                problems.append(
                    f"{self.path} holds '{marked[0]}', whose point may be for decimals or for thousands. "
                    "Use a decimal comma, or no mark."
                )
        with suppress(ValueError), np.errstate(over="ignore"):  # plain numbers need no look at each cell
            plain = np.array(cells, dtype=np.float64).astype(np.float32).reshape(len(self.rows), len(columns))
            if np.isfinite(plain).all() and "_" not in "".join(cells):
                return plain
        marks = {mark for cell in cells for mark in ".," if mark in cell and not THOUSANDS.fullmatch(cell)}
        decimal = "," if marks == {","} else "."
        values, faults = np.zeros((len(self.rows), len(columns)), dtype=np.float32), []
        for row, (line, texts) in enumerate(zip(self.lines, self.rows, strict=True)):
            for place, column in enumerate(columns):
                value = to_number(texts[column], decimal)
                if value is not None:
                    values[row, place] = value
                    continue
                text = texts[column]
                cause = "is empty" if not text else f"holds '{text}', which is not a number, yes or no"
                if to_number(text, "," if decimal == "." else ".") is not None:
                    cause = f"holds '{text}', whose mark may be for decimals or for thousands: use decimal points alone"
                faults.append(f"{self.path}, line {line}: the cell under '{self.header[column]}' {cause}.")
        problems += faults[:10] + (
            [f"{self.path} has {len(faults) - 10} more such cells."] if faults[10:] else []
        )
        return values


def heading_of(cell: str) -> str:
    return re.sub(r"[\s_-]+", " ", key_of(cell))


def is_identifier(heading: str) -> bool:
    """Whether a column with this heading numbers or names its rows."""
    return bool(IDENTIFIER.fullmatch(heading_of(heading)))


def to_number(text: str, decimal: str = ".") -> float | None:
    text = text.lower().replace("\N{MINUS SIGN}", "-")
    if text in TRUTH:
        return TRUTH[text]
    scale, text = (0.01, text[:-1].rstrip()) if text.endswith("%") else (1, text)
    if decimal == ",":
        text = text.translate(str.maketrans(",.", ".,"))
    return scale * float(text) if NUMBER.fullmatch(text) and abs(float(text)) < 3e38 else None
