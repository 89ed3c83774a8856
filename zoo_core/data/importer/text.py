"""Tables in text files. The start of a file shows its layout, and polars reads the rest of a large one."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from zoo_core.data.dataset import finite_rows
from zoo_core.data.importer.columns import Column, is_number, most
from zoo_core.data.importer.table import Expected, Row, Table, decimal_mark, rows_under, table_of
from zoo_core.data.importer.words import FILE, ROLES, key_of
from zoo_core.data.limits import check_shape
from zoo_core.interfaces.errors import ZooError
from zoo_core.system.threads import ahead

Parts = tuple[np.ndarray, list[list[str]]]  # some rows' plain numbers, and their other columns
SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
NONE, END = "\N{INFORMATION SEPARATOR ONE}", "\N{END OF TEXT}"
SMALL, START, BLOCK = 1 << 18, 1 << 14, 1 << 24  # bytes: read whole; looked at first; read at a time


def decoded(content: bytes) -> str:
    """UTF-16 with its byte-order mark, UTF-8, or cp1252."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool = True
    width: int = sys.maxsize  # between spaces: a longer row starts with a name that has spaces in it

    def rows(self, text: str) -> Iterator[Row]:
        """Each line's number and its cells, without spaces at their ends."""
        lines: Iterator[str] = io.StringIO(text, newline=None)
        if self.separator == " ":
            lines = (
                (line.replace('"', "") if line.startswith("# ") else line).strip() + "\n" for line in lines
            )
        # An extra, last line that is not a row of its own has been swallowed by a quote that nothing closed.
        reader = csv.reader(
            chain(lines, [END]),
            delimiter=self.separator,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
        )
        for cells in reader:
            if cells == [END]:
                return
            joined = 2 if cells[:1] == ["#"] and not is_number(cells[-1]) else len(cells) - self.width + 1
            if (
                self.separator == " "
                and joined > 1
                and (cells[0] == "#" or not any(map(is_number, cells[1:joined][-1:])))
            ):
                cells[:joined] = [" ".join(cells[:joined])]
            yield reader.line_num, [cell.strip() for cell in cells]
        raise csv.Error("it ends inside quotes")

    def evenness(self, text: str) -> int:
        """How many of the first rows it cuts into equally many cells."""
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(len(cells) for _, cells in self.rows(text) if len(cells) > 1)
        return max(widths.values(), default=0)


def _dialect(lines: list[str]) -> Dialect:
    text = "\n".join(lines)
    best = max(map(Dialect, SEPARATORS), key=lambda each: (each.evenness(text), each.separator != ","))
    spaces = Dialect(" ", quotes=bool(re.search(r'".*"', text)))  # in GloVe's files, " is a word
    firsts = [line.split()[0] for line in lines]
    keyed = (
        len(set(firsts)) == len(firsts)
        or most(map(is_number, firsts))
        or most(len(line.split()) > 2 and is_number(line.split()[-2]) for line in lines)
    )
    if keyed and 2 * best.evenness(text) <= len(lines) <= 2 * spaces.evenness(text):
        widths = Counter(len(line.split()) for line in lines)
        return replace(
            spaces,
            width=widths.most_common(1)[0][0]
            if not spaces.quotes and is_number(lines[-1].split()[-1])
            else sys.maxsize,
        )
    return best if best.evenness(text) else Dialect(NONE)


def _is_numbered_name(line: str) -> bool:
    """As in "6 killer whale", where only the first space separates."""
    return bool(re.fullmatch(r"\d+ +\S*[^\W\d][^\t;|,]*", line)) and not is_number(line.split()[-1])


def _are_files_and_names(lines: list[str]) -> bool:
    """As in "img_1.jpg killer whale", above "img_2.jpg cat"."""
    rows = [line.split() for line in lines if not set(line) & {*SEPARATORS, '"'}]
    widths = [len(row) for row in rows if FILE.fullmatch(row[0]) and not is_number(row[-1])]
    return 2 * len(widths) > len(lines) and len(set(widths)) > 1


def _are_names(lines: list[str]) -> bool:
    """Lines of words, as in "polar bear"; or one line of such names, with separators between them."""
    if len(lines) == 1:
        cells = re.split(f"[{SEPARATORS}]", lines[0])
        return not any(is_number(word) for cell in cells for word in cell.split()[-1:]) and all(
            len(cell.split()) < 4 for cell in cells
        )
    words = [line.split() for line in lines]
    tabular = most(
        bool(each[1:]) and (is_number(each[0]) or all(map(is_number, each[-2:])) or '"' in each[1])
        for each in words
    )
    return not (tabular or most(bool(set(line) & set(SEPARATORS)) for line in lines) or _has_roles(words))


def _has_roles(words: list[list[str]]) -> bool:
    return most(bool(each[1:]) and key_of(each[-1]) in ROLES for each in words)


def text_table(path: Path, expected: Expected) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK))  # a cell may hold a whole vector
    with path.open("rb") as file:
        if path.stat().st_size <= SMALL or b"\0" in file.peek(64):
            text = decoded(file.read())
        else:
            start = len(file.read(START)) + sum(map(len, islice(file, 50)))
            file.seek(0)
            text = decoded(_next_rows(file, start))
        if "\0" in text:
            raise ZooError(f"{path} is not text in UTF-8, UTF-16 or cp1252. Save it again as 'CSV UTF-8'.")
        lines = list(islice(filter(None, map(str.strip, io.StringIO(text, newline=None))), 50))
        if most(key_of(line) in expected.names for line in lines):  # a name may have a comma in it
            dialect = Dialect(NONE, quotes=False)
        elif all(map(_is_numbered_name, lines)) or _are_files_and_names(lines):
            text, dialect = (
                re.sub(
                    r"(?m)^ *(?!# )(\S+) +", "\\1\t", text + (decoded(file.read()) if file.peek(1) else "")
                ),
                Dialect("\t"),
            )
        elif expected.may_be_names and _are_names(lines):
            text = re.sub(f"[{SEPARATORS}]", "\n", text) if len(lines) == 1 else text
            dialect = Dialect(NONE)
        else:
            dialect = _dialect(lines)
        try:
            table = table_of(path, list(dialect.rows(text)), expected, dialect.separator)
            return _with_rest(table, text.count("\n"), file, dialect, expected) if file.peek(1) else table
        except csv.Error as error:
            raise ZooError(
                f"{path} cannot be read as a table ({error}). Look for a quote that is not closed."
            ) from error


def _next_rows(file: BinaryIO, size: int) -> bytes:
    """`size` bytes, and as many more as end the last row, even if that has a line break inside quotes."""
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline())
    file.seek(start)
    parts = [file.read(size)]
    for line in islice(file, 1000 if b'"' in parts[0] and parts[0].count(b'"') % 2 else 0):
        parts.append(line)
        if line.count(b'"') % 2:
            break
    return b"".join(parts)


def _with_rest(start: Table, line: int, file: BinaryIO, dialect: Dialect, expected: Expected) -> Table:
    """Block after block goes straight into one matrix. Only columns that may be names or keys stay text."""
    import polars as pl

    path, decimal = start.path, start.columns[0].decimal
    headings = [each.heading for each in start.columns]
    plain = [each.place for each in start.columns if expected.vectors and _is_plain(each)]
    others = sorted(set(range(len(headings))) - set(plain))
    schema: dict[str, Any] = dict.fromkeys(map(str, range(len(headings))), pl.String)
    schema |= dict.fromkeys(map(str, plain), pl.Float32)
    # The first column of text gives away a remark, a total, an empty row or the header again.
    telling = next((place for place in others if start.columns[place].kind != "empty"), None)
    unusual = rf"""(?i)^(# |(grand |sub)?total|({pl.escape_regex(headings[telling or 0])})?$)"""

    def parts_of(table: Table) -> Parts:
        numbers = np.array([table.columns[place].numbers for place in plain]).reshape(len(plain), len(table))
        return numbers.T, [table.columns[place].texts for place in others]

    def quickly(content: bytes) -> Parts | bytes:
        """The block itself, if it holds anything but plain rows."""
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                content,
                has_header=False,
                separator=dialect.separator,
                quote_char='"' if dialect.quotes else None,
                decimal_comma=decimal == ",",
                schema=schema,
            )
            texts = {place: frame[:, place].str.strip_chars().fill_null("") for place in others}
            numbers = frame.drop(map(str, others)).to_numpy(order="c") if plain else np.zeros((len(frame), 0))
            odd = any(each.str.starts_with('"').any() for each in texts.values())  # quotes after a space
            if finite_rows(numbers).all() and not (
                odd or (telling is not None and texts[telling].str.contains(unusual).any())
            ):
                return numbers, [each.to_list() for each in texts.values()]
        return content

    first, texts = parts_of(start)
    block, notes, gaps = first.astype(np.float32, order="C"), start.notes, start.gaps
    lines: list[Any] = [start.lines]
    for found in ahead(quickly, iter(lambda: _next_rows(file, BLOCK), b""), depth=2):
        if isinstance(found, bytes):
            rows = [(line + number, cells) for number, cells in dialect.rows(decoded(found))]
            decimal = decimal or decimal_mark(path, rows, dialect.separator)
            table = rows_under(path, headings, rows, decimal, expected)
            (numbers, more), line = parts_of(table), rows[-1][0]
            lines, notes, gaps = [*lines, table.lines], notes + table.notes, gaps + table.gaps
        else:
            numbers, more = found
            breaks = ([cell.count("\n") for cell in cells] for cells in more if "\n" in "".join(cells))
            lines.append(line + np.cumsum(sum(breaks, np.ones(len(numbers), dtype=np.int64))))
            line = lines[-1][-1]
        done = len(block)
        check_shape(path, (done + len(numbers), len(plain)), expected.limit)
        block.resize((done + len(numbers), len(plain)), refcheck=False)  # in place, so never two copies
        block[done:] = numbers
        for cells, further in zip(texts, more, strict=True):
            cells += further
    content = dict(zip(plain, block.T, strict=True)) | dict(zip(others, texts, strict=True))
    columns = [Column(each.heading, each.place, content[each.place], decimal) for each in start.columns]
    return replace(start, columns=columns, lines=np.concatenate(lines), notes=notes, gaps=gaps, block=block)


def _is_plain(start: Column) -> bool:
    """Whether the start of a column shows that float32 will do for it. A long id would lose digits."""
    return start.kind == "number" and not (
        start.whole and (start.varied or np.abs(start.numbers).max() > 2**20)
    )
