"""Markdown, for the generated pages."""

import re
from collections.abc import Iterable


def prose(text: str) -> str:
    """A docstring's words, on one line, with nothing outside backticks taken for markup."""
    pieces = re.split(r"(`[^`]*`)", " ".join(text.split()))
    return "".join(
        each if each.startswith("`") else re.sub(r"([\[\]*_])", r"\\\1", each).replace("<", "&lt;")
        for each in pieces
    )


def paragraphs(text: str) -> str:
    """An indented paragraph stays as it is, which makes it code."""
    return "\n\n".join(each if each.startswith("    ") else prose(each) for each in text.split("\n\n"))


def code(text: str, language: str = "text") -> str:
    return f"```{language}\n{text.strip()}\n```"


def table(header: list[str], rows: Iterable[Iterable[object]], left: int | None = None) -> str:
    """The columns after the first `left` hold numbers."""
    lines = [
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)
    ]
    words = len(header) if left is None else left
    return "\n".join([lines[0], "|---" * words + "|--:" * (len(header) - words) + "|", *lines[1:]])


def joined(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))
