"""`zoo report`."""

import base64
import json
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.reporting import formats, shots, tables
from zoo_core.reporting import per_class as by_class
from zoo_core.reporting import wide as by_data_set
from zoo_core.reporting.compare import Differences
from zoo_core.reporting.figures import KINDS, rendered
from zoo_core.reporting.notebook import Report
from zoo_core.reporting.plots import plots_of
from zoo_core.reporting.sheet import Sheet
from zoo_core.reporting.summary import Block, Row, summarise
from zoo_core.reporting.text import harmless
from zoo_core.system.files import write_whole

FORMATS = ("table", "md", "latex", "csv", "html", "json")
PLOTTED_ROWS = 12  # in one page


def report(
    folders: str | Path | Iterable[str | Path],
    format: str = "table",
    *,
    wide: bool = False,
    per_class: bool = False,
    compare: str | None = None,
    against: str | None = None,
    plots: str | Path | None = None,
    plot_format: str | Iterable[str] = "png",
    notes: list[str] | None = None,
) -> Report:
    """The runs under these folders as tables of means over seeds. The arguments are `zoo report`'s flags.

    `plots` is a folder for each row's figures. What was left out is also appended to `notes`.
    """
    kinds = [each.lower() for each in ([plot_format] if isinstance(plot_format, str) else plot_format)] or [
        "png"
    ]
    for given, known in ((format, FORMATS), *((kind, KINDS) for kind in kinds)):
        if given not in known:
            raise ZooError(f"No format is called '{given}'. {suggest(given, known)}")
    if against not in (None, "paper"):
        raise ZooError(f"Runs can be set against 'paper', and not '{against}'.")
    if per_class and (wide or compare) and format in ("csv", "json"):
        raise ZooError(f"A {format.upper()} report holds one kind of table. Ask for --per-class on its own.")
    notes = [] if notes is None else notes
    blocks = summarise([folders] if isinstance(folders, str | Path) else list(folders), notes)
    content = _Content(blocks, wide, per_class, compare, bool(against))
    if plots:
        _save_plots(blocks, Path(plots).expanduser(), kinds)
    footer = content.footer(starred=format == "table")
    footer += notes[:20] + ([f"{len(notes) - 20} more runs are left out."] if notes[20:] else [])
    if format == "json":
        text = json.dumps(content.records(), indent=2)
    elif format == "csv":
        text = formats.comma_separated(content.records())
    elif format == "html":
        text = formats.page(content.sheets(), footer, _figures(blocks, content.places(), footer))
    else:
        text = {"table": formats.terminal, "md": formats.markdown, "latex": formats.latex}[format](
            content.sheets(), footer
        )
    return Report.of(
        harmless(text), content.sheets, content.records, content.footer(starred=False) + notes[:20]
    )


class _Content:
    """The tables that were asked for, in any format."""

    def __init__(
        self, blocks: list[Block], wide: bool, per_class: bool, compare: str | None, against: bool
    ) -> None:
        self.blocks, self.per_class, self.against = blocks, per_class, against
        self.wide = by_data_set.tables_of(blocks) if wide else None
        self.compared = Differences(compare, blocks) if compare else None

    def sheets(self) -> list[Sheet]:
        classes = [by_class.sheet(block) for block in self.blocks if block.task] if self.per_class else []
        if self.wide:
            return [by_data_set.sheet(table, self.compared) for table in self.wide] + classes
        return [tables.sheet(block, self.against, self.compared) for block in self.blocks] + classes

    def places(self) -> list[int]:
        """The number of the sheet that has each block's scores."""
        protocols = list(dict.fromkeys(block.protocol for block in self.blocks))
        return [protocols.index(block.protocol) if self.wide else at for at, block in enumerate(self.blocks)]

    def records(self) -> list[dict[str, object]]:
        if self.per_class:
            return by_class.records(self.blocks)
        if self.wide:
            return by_data_set.records(self.wide, self.compared)
        return tables.records(self.blocks, self.against, self.compared)

    def footer(self, starred: bool) -> list[str]:
        lines = [
            "Per-class accuracy in per cent: mean ± standard deviation over seeds. Only rows of one table can be compared."
        ]
        if self.wide:
            lines[0] += f" The best measured figure of each column is {'starred' if starred else 'in bold'}."
        elif any(row.baseline for block in self.blocks for row in block.rows.values()):
            lines.append(
                "Differences from the full method are paired by seed. Where the interval includes 0, these seeds cannot tell the "
                "change from noise."
            )
        return (
            lines
            + (self.compared.notes() if self.compared else [])
            + shots.lines_of(shots.curves_of(self.blocks))
        )


def _plotted(block: Block) -> list[Row]:
    return [row for row in tables.ranked(block) if row.runs]


def save_shots_curve(blocks: list[Block], folder: Path, kinds: Iterable[str] = ("png",)) -> bool:
    if curves := shots.curves_of(blocks):
        for kind, content in rendered(partial(shots.plot, curves=curves), kinds).items():
            write_whole(folder / f"shots.{kind}", content)
    return bool(curves)


def _save_plots(blocks: list[Block], folder: Path, kinds: list[str]) -> None:
    save_shots_curve(blocks, folder, kinds)
    taken: set[str] = set()
    for row in (row for block in blocks for row in _plotted(block)):
        stem = re.sub(r"[^\w.+-]+", "_", Path(row.first["run"]).resolve().name)
        while stem in taken:
            stem += "+"
        taken.add(stem)
        for name, plot in plots_of(row.first).items():
            for kind, content in rendered(plot, kinds).items():
                write_whole(folder / f"{stem}-{name}.{kind}", content)


def _figures(blocks: list[Block], places: list[int], footer: list[str]) -> formats.Figures:
    """Plots of the first seed of each block's best rows."""
    figures: formats.Figures = {}
    rows = sorted(
        (
            (rank, place, block, row)
            for place, block in zip(places, blocks, strict=True)
            for rank, row in enumerate(_plotted(block))
        ),
        key=lambda each: each[:2],
    )
    for _, place, block, row in rows[:PLOTTED_ROWS]:
        try:
            pictures = {name: rendered(plot, ["png"])["png"] for name, plot in plots_of(row.first).items()}
        except ZooError as error:
            footer += [] if str(error) in footer else [str(error)]
            continue
        addresses = {
            name: f"data:image/png;base64,{base64.b64encode(png).decode()}" for name, png in pictures.items()
        }
        caption = f"Plots of {row.label} on {block.data}, seed {row.first['seed']}"
        figures.setdefault(place, []).append((caption, addresses))
    if len(rows) > PLOTTED_ROWS:
        footer.append(f"{PLOTTED_ROWS} rows are plotted here. `--plots DIR` draws every row.")
    return figures
