"""The measured scores in docs/scores.csv, and the leaderboards that pages show of them."""

import csv
import json
import re
from collections import Counter
from functools import cache
from pathlib import Path

from markup import table

import zoo_core
from zoo_core.reporting.sheet import plus_minus

FILE = Path(__file__).resolve().parents[1] / "docs" / "scores.csv"
FIGURES = (
    "unseen",
    "seen",
    "harmonic",
    "harmonic_sd",
    "zsl",
    "ausuc",
    "oracle_calibrated_harmonic",
    "difference",
    "difference_95",
)
BOARD = re.compile(r"(<!-- (board|table): (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
Score = dict[str, str]


def take(folder: Path) -> None:
    """Each folder inside is a board, whose rows replace those in the file."""
    boards = sorted(path for path in folder.iterdir() if any(path.glob("**/result.json")))
    rows = [
        row
        for row in (measured() if FILE.exists() else [])
        if row["board"] not in [each.name for each in boards]
    ]
    for board in boards:
        for row in (each for each in json.loads(zoo_core.report(board, "json")) if each["seeds"]):
            data, _, protocol = row["table"].rpartition("), selected on validation classes")
            label = re.sub(r" \((adapted|trained on unseen vectors)\)", "", row["method"])
            label += " --input images" * data.endswith(", photos") * (not re.search("--features|: ", label))
            figures = {key: "" if row[key] is None else f"{row[key]:.4f}" for key in FIGURES}
            facts = {
                "data": re.sub(r", (photos|maps)$", "", data) + ")",
                "setting": protocol.removeprefix(", "),
            }
            rows.append({"board": board.name, "method": label, **facts, "seeds": row["seeds"], **figures})
    with FILE.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(sorted(rows, key=lambda row: (row["board"], row["data"])))
    measured.cache_clear()


@cache
def measured() -> list[Score]:
    return list(csv.DictReader(FILE.read_text(encoding="utf-8").splitlines()))


def figure(row: Score, key: str, spread: str = "", sign: str = "") -> str:
    value, deviation = (float(row[each]) if row.get(each) else None for each in (key, spread))
    return plus_minus(value, deviation, sign)


def whole(rows: list[Score]) -> str:
    """Every score of each row. Columns that say the same of all rows are left out."""
    words = [key for key in ("method", "data", "setting") if len({row[key] for row in rows}) > 1] or ["data"]
    paired = any(row["difference"] for row in rows)
    return table(
        [
            *map(str.capitalize, words),
            "Seeds",
            "U",
            "S",
            "H",
            "ZSL",
            "AUSUC",
            *["H less the full method's (95%)"] * paired,
        ],
        (
            [
                *(f"`{row[key]}`" if key == "method" else row[key] for key in words),
                *(
                    row["seeds"],
                    figure(row, "unseen"),
                    figure(row, "seen"),
                    figure(row, "harmonic", "harmonic_sd"),
                ),
                *(
                    figure(row, "zsl"),
                    figure(row, "ausuc"),
                    *[figure(row, "difference", "difference_95", "+")] * paired,
                ),
            ]
            for row in rows
        ),
        len(words),
    )


def leaderboard(rows: list[Score]) -> str:
    """H of each method on each data set, with the best in bold. Shots stay in their order."""
    settings = len({row["setting"] for row in rows}) > 1
    columns, cells = sorted({row["data"] for row in rows}), dict[str, dict[str, Score]]()
    for row in rows:
        cells.setdefault(f"`{row['method']}`" + f", {row['setting'] or 'no shots'}" * settings, {})[
            row["data"]
        ] = row
    best = {
        data: max((row for row in rows if row["data"] == data), key=lambda row: float(row["harmonic"]))
        for data in columns
    }

    def cell(row: Score | None) -> str:
        bold = "**" * (
            row is not None
            and not settings
            and figure(row, "harmonic") == figure(best[row["data"]], "harmonic")
        )
        return bold + figure(row, "harmonic", "harmonic_sd") + bold if row else "-"

    def rank(label: str) -> float:
        return sum(
            float(row["harmonic"]) - float(best[data]["harmonic"]) for data, row in cells[label].items()
        ) / len(cells[label])

    labels = sorted(cells, key=rank, reverse=not settings)
    return table(
        ["Method", *columns],
        ([label, *(cell(cells[label].get(data)) for data in columns)] for label in labels),
        1,
    )


def with_boards(text: str) -> str:
    """Fills each `<!-- board: NAME [METHOD, ...] -->` or `<!-- table: ... -->`, as far as the next `<!-- end -->`."""

    def filled(found: re.Match[str]) -> str:
        board, _, methods = found[3].partition(" ")
        rows = [
            row
            for row in measured()
            if row["board"] == board and (not methods or row["method"] in methods.split(", "))
        ]
        if methods:  # only the data on which all of them are measured
            counts = Counter(row["data"] for row in rows)
            rows = [row for row in rows if counts[row["data"]] == max(counts.values())]
        return f"{found[1]}\n{(leaderboard if found[2] == 'board' else whole)(rows)}\n\n{found[4]}"

    return BOARD.sub(filled, text)
