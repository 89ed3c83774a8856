"""Tables in text files. The start of a file shows its layout, and polars reads the rest of a large one."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from zoo_core.data.importer.columns import Column, is_number, most
from zoo_core.data.importer.table import Expected, Row, Table, rows_under, table_of
from zoo_core.data.importer.words import key_of
from zoo_core.data.limits import check_shape
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.photos import ahead

SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
NONE, END = "\N{INFORMATION SEPARATOR ONE}", "\N{END OF TEXT}"
SMALL, START, BLOCK = 1 << 21, 1 << 17, 1 << 24  # bytes: read whole; looked at first; read at a time


def decoded(content: bytes) -> str:
    """UTF-16 with its byte-order mark, UTF-8, or cp1252."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool = True

    def rows(self, text: str) -> Iterator[Row]:
        """Each line's number and its cells, without spaces at their ends."""
        lines: Iterator[str] = io.StringIO(text, newline=None)
        if self.separator == " ":
            lines = ("\n" if line.startswith("# ") else f"{line.strip()}\n" for line in lines)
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
            yield reader.line_num, [cell.strip() for cell in cells]
        raise csv.Error("it ends inside quotes")

    def evenness(self, text: str) -> int:
        """How many of the first rows it cuts into equally many cells."""
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(len(cells) for _, cells in self.rows(text) if len(cells) > 1)
        return max(widths.values(), default=0)


def _dialect(lines: list[str], expected: Expected) -> Dialect:
    if most(key_of(line) in expected.names for line in lines):  # a name may have a comma in it
        return Dialect(NONE, quotes=False)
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
        return spaces
    return best if best.evenness(text) else Dialect(NONE)


def _is_numbered_name(line: str) -> bool:
    """As in "6 killer whale", where only the first space separates."""
    return bool(re.fullmatch(r"\d+ +\S*[^\W\d][^\t;|,]*", line)) and not is_number(line.split()[-1])


def text_table(path: Path, expected: Expected) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK))  # a cell may hold a whole vector
    with path.open("rb") as file:
        whole = path.stat().st_size <= SMALL or b"\0" in file.peek(64)
        text = decoded(
            file.read() if whole else _whole_rows(file, file.read(START) + b"".join(islice(file, 20)))
        )
        if "\0" in text:
            raise ZooError(f"{path} is not text in UTF-8, UTF-16 or cp1252. Save it again as 'CSV UTF-8'.")
        lines = list(islice(filter(None, map(str.strip, io.StringIO(text, newline=None))), 50))
        dialect = _dialect(lines, expected)
        if (
            whole
            and all(map(_is_numbered_name, lines))
            and not most(key_of(each) in expected.names for each in lines)
        ):
            text, dialect = re.sub(r"(?m)^ *(\d+) +", "\\1\t", text), Dialect("\t")
        try:
            table = table_of(path, list(dialect.rows(text)), expected, dialect.separator)
            if file.peek(1):
                table = _with_rest(table, text.count("\n"), file, dialect, expected)
        except csv.Error as error:
            raise ZooError(
                f"{path} cannot be read as a table ({error}). Look for a quote that is not closed."
            ) from error
    return table


def _whole_rows(file: BinaryIO, start: bytes) -> bytes:
    """`start`, and as much more as ends its last row, even if that has a line break inside quotes."""
    parts = [start, file.readline()]
    quotes = sum(part.count(b'"') for part in parts if b'"' in part)
    for line in islice(file, 1000 if quotes % 2 else 0):
        parts.append(line)
        if line.count(b'"') % 2:
            break
    return b"".join(parts)


def _with_rest(start: Table, line: int, file: BinaryIO, dialect: Dialect, expected: Expected) -> Table:
    """Block after block goes straight into one matrix. Only columns that may be names or keys stay text."""
    import polars as pl

    path, decimal = start.path, start.columns[0].decimal
    headings = [each.heading for each in start.columns]
    plain = [each.place for each in start.columns if expected.vectors and is_plain(each)]
    others = sorted(set(range(len(headings))) - set(plain))
    schema = dict.fromkeys(map(str, range(len(headings))), pl.String()) | dict.fromkeys(
        map(str, plain), pl.Float32()
    )

    # What starts a remark, a total, an empty row or the header again.
    unusual = re.compile(
        rf"(?im)^(# |(grand |sub)?total|({re.escape(headings[others[0]]) if others else ''})?$)"
    )

    def parts_of(table: Table) -> tuple[np.ndarray, list[list[str]]]:
        numbers = np.array([table.columns[place].numbers for place in plain]).reshape(len(plain), len(table))
        return numbers.T, [table.columns[place].texts for place in others]

    def quickly(content: bytes) -> tuple[np.ndarray, list[list[str]]] | bytes:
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
            texts = [frame[:, place].str.strip_chars().fill_null("").to_list() for place in others]
            numbers = frame.drop(map(str, others)).to_numpy(order="c") if plain else np.zeros((len(frame), 0))
            if np.isfinite(numbers.sum()) and not (texts and unusual.search("\n".join(texts[0]))):
                return numbers, texts
        return content

    first, texts = parts_of(start)
    block, lines, notes, gaps = (
        first.astype(np.float32, order="C"),
        [start.lines],
        [*start.notes],
        [*start.gaps],
    )
    blocks = iter(lambda: _whole_rows(file, file.read(BLOCK)), b"")
    for found in ahead(quickly, blocks, depth=2):
        if isinstance(found, bytes):
            rows = [(line + number, cells) for number, cells in dialect.rows(decoded(found))]
            table = rows_under(path, headings, rows, decimal, expected)
            (numbers, more), line = parts_of(table), rows[-1][0]
            lines, notes, gaps = [*lines, table.lines], notes + table.notes, gaps + table.gaps
        else:
            numbers, more = found
            breaks = ([cell.count("\n") for cell in cells] for cells in more if "\n" in "".join(cells))
            ends = line + np.cumsum(sum(breaks, np.ones(len(numbers), dtype=np.int64)))
            lines, line = [*lines, ends], ends[-1]
        done = len(block)
        check_shape(path, (done + len(numbers), len(plain)), expected.limit)
        block.resize((done + len(numbers), len(plain)), refcheck=False)  # in place, so never two copies
        block[done:] = numbers
        for cells, further in zip(texts, more, strict=True):
            cells += further
    content = dict(zip(plain, block.T, strict=True)) | dict(zip(others, texts, strict=True))
    columns = [Column(each.heading, each.place, content[each.place], decimal) for each in start.columns]
    return replace(
        start,
        columns=columns,
        lines=np.concatenate(cast(list[np.ndarray], lines)),
        notes=notes,
        gaps=gaps,
        block=block,
    )


def is_plain(start: Column) -> bool:
    """Whether the start of a column shows that float32 will do for it. A long id would lose digits."""
    return start.kind == "number" and not (
        start.whole and (start.varied or np.abs(start.numbers).max() > 2**20)
    )
