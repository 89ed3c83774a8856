"""A table as text, before it is given a format."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Sheet:
    """The first row of `cells` is the header. Rows and columns count from 0, with it."""

    title: str
    cells: list[list[str]]
    notes: list[str]
    groups: list[tuple[str, int]] = field(
        default_factory=list
    )  # headings above the header, each over so many columns
    bold: set[tuple[int, int]] = field(default_factory=set)
    sections: dict[int, str] = field(default_factory=dict)  # a heading before each of these rows
    left: int = 1  # columns of words, before those of numbers


def plus_minus(value: float | None, spread: float | None = None, sign: str = "") -> str:
    if value is None:
        return "-"
    return f"{round(value, 1) + 0:{sign}.1f}" + (
        "" if spread is None else f" ± {spread:.1f}"
    )  # adding 0 makes -0 into 0
