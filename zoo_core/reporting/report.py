"""`zoo report`."""

import base64
import json
import re
from collections.abc import Iterable
from pathlib import Path

from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.reporting import formats, shots
from zoo_core.reporting.summary import Block, Row, summarise
from zoo_core.reporting.text import harmless
from zoo_core.system.files import write_whole

FORMATS = ("table", "md", "latex", "csv", "html", "json")
PLOTTED_ROWS = 12  # in one page


def report(
    folders: str | Path | Iterable[str | Path],
    format: str = "table",
    *,
    against: str | None = None,
    plots: str | Path | None = None,
    notes: list[str] | None = None,
) -> str:
    """The runs under these folders as tables of means over seeds. `against="paper"` adds published scores.

    `plots` is a folder for each row's plots, as PNG files. What was left out is also appended to `notes`.
    """
    if format not in FORMATS:
        raise ZooError(f"No format is called '{format}'. {suggest(format, FORMATS)}")
    if against not in (None, "paper"):
        raise ZooError(f"Runs can be set against 'paper', and not '{against}'.")
    notes = [] if notes is None else notes
    blocks = summarise([folders] if isinstance(folders, str | Path) else list(folders), notes)
    if plots:
        _save_plots(blocks, Path(plots))
    if format in ("csv", "json"):
        rows = formats.records(blocks, bool(against))
        return harmless(formats.comma_separated(rows)) if format == "csv" else json.dumps(rows, indent=2)
    sheets = [formats.sheet(block, bool(against)) for block in blocks]
    footer = [
        "Per-class accuracy in per cent: mean ± standard deviation over seeds. Only rows of one table can be compared."
    ]
    if any(row.baseline for block in blocks for row in block.rows.values()):
        footer.append(
            "Differences are paired by seed. Where the interval includes 0, these seeds cannot tell the change from noise."
        )
    footer += shots.lines_of(shots.curves_of(blocks))
    footer += notes[:20] + ([f"{len(notes) - 20} more runs are left out."] if notes[20:] else [])
    if format == "html":
        return harmless(formats.page(sheets, footer, _figures(blocks, footer)))
    write = {"table": formats.terminal, "md": formats.markdown, "latex": formats.latex}[format]
    return harmless(write(sheets, footer))


def _plotted(block: Block) -> list[Row]:
    return [row for row in formats.ranked(block) if row.runs]


def save_shots_curve(blocks: list[Block], folder: Path) -> bool:
    if curves := shots.curves_of(blocks):
        write_whole(folder / "shots.png", shots.picture_of(curves))
    return bool(curves)


def _save_plots(blocks: list[Block], folder: Path) -> None:
    from zoo_core.reporting.plots import draw

    save_shots_curve(blocks, folder)
    taken: set[str] = set()
    for row in (row for block in blocks for row in _plotted(block)):
        stem = re.sub(r"[^\w.+-]+", "_", Path(row.first["run"]).resolve().name)
        while stem in taken:
            stem += "+"
        taken.add(stem)
        for name, picture in draw(row.first).items():
            write_whole(folder / f"{stem}-{name}.png", picture)


def _figures(blocks: list[Block], footer: list[str]) -> list[list[tuple[str, dict[str, str]]]]:
    """Plots of the first seed of each table's best rows."""
    from zoo_core.reporting.plots import draw

    figures: list[list[tuple[str, dict[str, str]]]] = [[] for _ in blocks]
    rows = sorted(
        (
            (rank, place, row)
            for place, block in enumerate(blocks)
            for rank, row in enumerate(_plotted(block))
        ),
        key=lambda each: each[:2],
    )
    for _, place, row in rows[:PLOTTED_ROWS]:
        try:
            pictures = {
                name: f"data:image/png;base64,{base64.b64encode(png).decode()}"
                for name, png in draw(row.first).items()
            }
        except ZooError as error:
            footer += [] if str(error) in footer else [str(error)]
            continue
        figures[place].append((f"Plots of {row.label}, seed {row.first['seed']}", pictures))
    if len(rows) > PLOTTED_ROWS:
        footer.append(f"{PLOTTED_ROWS} rows are plotted here. `--plots DIR` draws every row.")
    return figures
