"""A user's feature rows and labels, where they come as text."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from zoo_core.data.tables import (
    NAMES,
    Table,
    heading_of,
    is_identifier,
    key_of,
    read_lines,
    split_lines,
    tidy,
    to_number,
)
from zoo_core.interfaces.errors import ZooError, refuse, some

LABELS = (*NAMES, "labels", "target")
MISSING = ("na", "n/a", "nan", "null", "none", "inf", "-inf")


@dataclass(frozen=True)
class Features:
    """[rows, width] in float32. `ids` are the cells of each column that identifies rows, by its heading."""

    values: np.ndarray
    backbone: str | None = None
    ids: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Labels:
    names: list[str]
    ids: dict[str, list[str]] = field(default_factory=dict)

    def in_order_of(self, features: Features, problems: list[str]) -> list[str]:
        """Where both files identify their rows, those decide which label is whose, and positions do not."""
        for heading, theirs in features.ids.items():
            for own, ours in self.ids.items():
                if (
                    sorted(ours) == sorted(theirs)
                    and len(set(ours)) == len(ours)
                    and (heading or not own or len(self.ids) == 1)
                ):
                    names = dict(zip(ours, self.names, strict=True))
                    return [names[each] for each in theirs]
                if own == heading and ours != theirs and len(ours) == len(theirs):
                    problems.append(
                        f"The features' and the labels' '{heading}' columns do not hold the same values. Make them agree."
                    )
        return self.names


def _is_number(cell: str) -> bool:
    return cell.lower() in MISSING or to_number(cell) is not None or to_number(cell, ",") is not None


def _is_header(cells: list[str], below: list[str]) -> bool:
    """No numbers; or numbers that count the columns, as pandas writes them, above a row that has fractions."""
    numbers = [cell for cell in cells if _is_number(cell)]
    counting = any(numbers == [str(start + place) for place in range(len(numbers))] for start in (0, 1))
    return not numbers or (
        counting and len(numbers) > 1 and any(mark in cell for cell in below for mark in ".,")
    )


def text_features(path: Path) -> Features:
    """Rows of numbers, under a title and a header or not. Columns of names and labels are left out."""
    lines = read_lines(path)
    start = list(islice(split_lines(path, lines), 20))
    if start and len(start[-1][1]) == 1 and len(start[-1][1][0].split()) > 1:  # as numpy.savetxt writes them
        lines = ["\n" if line.startswith("#") else "\t".join(line.split()) + "\n" for line in lines]
        start = list(islice(split_lines(path, lines), 20))
    filled = [sum(map(bool, cells)) for _, cells in start]
    top = 0
    while top + 1 < len(start) and (
        _is_header(start[top][1], start[top + 1][1]) or _is_title(start[top][1], filled[-1])
    ):
        top += 1
    if not start or not any(map(_is_number, start[top][1])):
        raise ZooError(f"{path} holds no rows of numbers.")
    width = max(max(place for place, cell in enumerate(cells) if cell) + 1 for _, cells in start[top:])
    titles = [f"column {place + 1}" for place in range(width)]
    if top and filled[top - 1] >= max(width - 1, min(width, 2)):
        header = start[top - 1][1]
        titles = ["", *header] if len(header) == width - 1 else header  # R gives its row names no heading
        width = max(width, max(place for place, cell in enumerate(titles) if cell) + 1)
    aside = [
        place for place in range(width) if is_identifier(titles[place]) or heading_of(titles[place]) in LABELS
    ]
    columns = [place for place in range(width) if place not in aside]

    rows: list[np.ndarray] = []
    slow: list[tuple[int, int, list[str]]] = []
    kept: dict[int, list[str]] = {place: [] for place in aside if is_identifier(titles[place])}
    before = start[top][0] - 1
    for line, cells in islice(split_lines(path, lines), top, None):
        if len(cells) < width or any(cells[width:]):
            raise ZooError(
                f"{path}, line {line}: the row has {len(cells)} cells, and others {width}. Make them alike."
            )
        if gap := next(
            (
                at
                for at in range(before, line - 1)
                if lines[at].strip(" \r\n") and not lines[at].startswith("#")
            ),
            None,
        ):
            raise ZooError(
                f"{path}, line {gap + 1}: every cell is empty, which would shift the rows below. Fill or remove it."
            )
        before = line
        for place, ids in kept.items():
            ids.append(cells[place])
        try:
            rows.append(
                np.array(
                    [cells[place] for place in columns] if aside else cells[:width], dtype=np.float64
                ).astype(np.float32)
            )
        except ValueError:
            slow.append((len(rows), line, cells))
            rows.append(np.zeros(len(columns), dtype=np.float32))
    values = np.stack(rows)
    if slow:  # decimal commas, or mistakes
        problems: list[str] = []
        table = Table(path, titles, [cells for *_, cells in slow], [line for _, line, _ in slow])
        values[[row for row, *_ in slow]] = table.numbers(columns, problems)
        refuse(f"{path} must hold numbers alone", problems)
    named = [f"'{titles[place]}'" for place in aside if titles[place]]
    notes = [f"{path}: these columns are not features, and are left out: {some(named)}."] if named else []
    return Features(values, None, {heading_of(titles[place]): ids for place, ids in kept.items()}, notes)


def _is_title(cells: list[str], usual: int) -> bool:
    return (
        bool(cells[0]) and not _is_number(cells[0]) and 2 * sum(map(bool, cells)) <= usual + 1 and usual > 2
    )


def text_labels(path: Path, known: set[str]) -> Labels:
    """One name a line, or a table. `known` holds the classes' keys, by which a header is told from a label."""
    lines = read_lines(path)
    names = [tidy(line) for line in lines if line.strip()]
    whole = sum(key_of(name) in known for name in names) > len(names) / 2  # a name may have a comma in it
    rows = (
        [[name] for name in names]
        if whole
        else [list(map(tidy, cells)) for _, cells in split_lines(path, lines)]
    )
    if not rows:
        raise ZooError(f"{path} is empty. It needs one class name a line.")
    width = max(map(len, rows[len(rows) // 2 :]))
    rows = [row + [""] * (width - len(row)) for row in rows]
    for top, row in enumerate(rows[:10]):
        if any(key_of(cell) in known for cell in row):
            break
        headings = list(map(heading_of, row[:width]))
        if (
            column := next((headings.index(each) for each in (*LABELS, "y", "0") if each in headings), None)
        ) is not None:
            body = rows[top + 1 :]
            ids = {
                each: [row[place] for row in body]
                for place, each in enumerate(headings)
                if is_identifier(each)
            }
            return Labels(
                [row[column] for row in body], {each: cells for each, cells in ids.items() if any(cells)}
            )
    matches = [sum(key_of(row[place]) in known for row in rows) for place in range(width)]
    if max(matches) and matches.count(max(matches)) > 1:
        raise ZooError(
            f"Several columns of {path} hold class names. Add a header, with `class` over the one to use."
        )
    column = matches.index(max(matches)) if max(matches) else width - 1
    return Labels([row[column] for row in rows])
