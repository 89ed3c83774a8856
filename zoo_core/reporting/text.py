"""Plain-text tables. They load in no time, never cut a name short, and treat no text as markup."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Sequence


def _width() -> int:
    return min(shutil.get_terminal_size((120, 24)).columns, 140)


def paragraph(text: str, first: str = "", rest: str | None = None) -> str:
    rest = " " * len(first) if rest is None else rest
    width = max(_width(), len(first) + 30)
    lines = textwrap.wrap(
        text,
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines) or first.rstrip()


def table(rows: Iterable[Sequence[object]], indent: str = "  ") -> str:
    """Columns side by side. The last one wraps."""
    cells = [[cell_text(cell) for cell in row] for row in rows]
    widths = [max(len(cell) for cell in column) for column in zip(*cells, strict=True)]
    starts = [
        "".join(cell.ljust(width + 2) for cell, width in zip(row[:-1], widths, strict=False)) for row in cells
    ]
    return "\n".join(paragraph(row[-1], indent + start) for row, start in zip(cells, starts, strict=True))


def cell_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(cell_text, value))
    return "-" if value is None else printable(str(value))


def score(value: float | None) -> str:
    return "   -" if value is None else f"{value:4.1f}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return (
        f"'{text}"
        if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
        else text
    )


def printable(text: str) -> str:
    """Text that a terminal will not take for a command."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def harmless(text: str) -> str:
    """Lines of text without the control characters that start a terminal's escape codes."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))
