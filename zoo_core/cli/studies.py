"""`zoo sweep`, `ablate`, `tune` and `report`."""

import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import zoo_core
from zoo_core.cli import shared
from zoo_core.interfaces.errors import ZooError
from zoo_core.recipes.values import parse_value
from zoo_core.reporting.text import harmless, table


def _seeds(ctx: click.Context, param: click.Parameter, text: str) -> list[int]:
    seeds: list[int] = []
    for piece in text.split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", piece)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < 100_000:
            raise click.BadParameter(f"'{piece}' is not a seed, or a range of at most 100,000 such as 0-4.")
        seeds += range(int(match[1]), int(match[2] or match[1]) + 1)
    return list(dict.fromkeys(seeds))


def _grid(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for key, text in shared.pairs(param, given):  # a comma inside brackets belongs to a list
        grid.setdefault(key, []).extend(
            parse_value(value) for value in re.findall(r"(?:\[[^\]]*\]|[^,])+", text)
        )
    return grid


def _swaps(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, Any]]:
    return [(key, parse_value(text)) for key, text in shared.pairs(param, given)]


def _many_runs(seeds: str) -> Callable[[shared.Command], shared.Command]:
    return shared.together(
        click.option(
            "--dataset",
            "datasets",
            metavar="NAME|PATH",
            multiple=True,
            required=True,
            help="Repeat it for more.",
        ),
        click.option(
            "--seeds",
            metavar="0-4",
            default=seeds,
            callback=_seeds,
            help=f"Ranges or a list. Default: {seeds}.",
        ),
        click.option("--out", metavar="DIR", required=True, help="Holds a folder for each run."),
        *(
            shared.data_dir,
            shared.semantics,
            shared.feature_file,
            shared.recipe_changes,
            shared.setting,
            shared.select,
            shared.device,
            shared.precision,
        ),
        click.option("--ray", metavar="ADDRESS|local", help="Spread the runs over a Ray cluster."),
        click.option(
            "--gpu-share",
            type=click.FloatRange(0, 1, min_open=True),
            default=1.0,
            metavar="SHARE",
            help="Of a GPU, for each run on Ray.",
        ),
        click.option("--skip-invalid", is_flag=True, help="Run the other combinations if some cannot run."),
        *(shared.track, shared.plugin, shared.as_json),
    )


_against = click.option(
    "--against", type=click.Choice(["paper"]), help="Add published scores, where the data is the paper's."
)


def _conclude(
    carry_out: Callable[[], list[dict[str, Any]]], folder: str, as_json: bool, against: str | None = None
) -> None:
    with shared.output() as out:
        entries = carry_out()
        print(zoo_core.report(folder, "json" if as_json else "table", against=against), file=out)
    if any("shots=" in entry["variant"] for entry in entries) and find_spec("matplotlib"):
        from zoo_core.reporting.report import save_shots_curve
        from zoo_core.reporting.summary import summarise

        if save_shots_curve(summarise([folder], []), Path(folder)):
            click.echo(harmless(f"The curve is drawn in {Path(folder, 'shots.png')}"), err=True)
    if failed := sum(bool(entry["error"]) for entry in entries):
        raise ZooError(f"{failed} of {len(entries)} runs failed. Repeating the command tries those again.")


@click.command()
@click.option(
    "--method", "methods", metavar="METHOD", multiple=True, required=True, help="Repeat it for more."
)
@click.option(
    "--grid",
    metavar="KEY=V1,V2",
    multiple=True,
    callback=_grid,
    help="Values of a setting, or parts for a slot.",
)
@_against
@_many_runs("0")
def sweep(as_json: bool, against: str | None, **arguments: Any) -> None:
    """Run methods x data sets x a grid x seeds. Repeating it skips what has finished."""
    _conclude(
        lambda: zoo_core.sweep(**arguments, progress=shared.terminal()), arguments["out"], as_json, against
    )


@click.command()
@click.argument("method")
@click.option(
    "--drop", metavar="SLOT[,SLOT]", multiple=True, help="One variant, without these losses or parts."
)
@click.option(
    "--swap",
    metavar="SLOT=PART",
    multiple=True,
    callback=_swaps,
    help="One variant, with another part or setting.",
)
@_many_runs("0-2")
def ablate(as_json: bool, **arguments: Any) -> None:
    """Set METHOD beside variants of itself, seed by seed. By default, beside its paper's ablations."""
    _conclude(lambda: zoo_core.ablate(**arguments, progress=shared.terminal()), arguments["out"], as_json)


@click.command()
@click.argument("method")
@click.option(
    "--dataset", metavar="NAME|PATH", required=True, multiple=True, help="With several, their mean H counts."
)
@click.option("--out", metavar="DIR", required=True, help="Holds the study, and the best recipe.")
@click.option(
    "--trials",
    type=click.IntRange(min=1),
    metavar="N",
    default=30,
    help="In all, with earlier ones. Default: 30.",
)
@click.option(
    "--minutes", type=click.FloatRange(min=0, min_open=True), metavar="M", help="Stop after this long."
)
@shared.together(
    shared.data_dir,
    shared.semantics,
    shared.feature_file,
    shared.recipe_changes,
    shared.setting,
    shared.seed,
    shared.device,
    shared.precision,
    shared.plugin,
    shared.as_json,
)
def tune(as_json: bool, **arguments: Any) -> None:
    """Search METHOD's settings on validation classes. Repeating it goes on with the search."""

    def text(found: dict[str, Any]) -> str:
        head = "Validation H went from {start:.1f} to {best:.1f} in {trials} trials ({pruned} pruned)".format(
            **found
        )
        way = f"Score it with: zoo run {found['recipe']} --dataset {arguments['dataset'][0]}"
        return "\n".join(filter(None, [head, table(found["settings"].items()), way]))

    shared.report(lambda: zoo_core.tune(**arguments, progress=shared.terminal()), text, as_json)


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option(
    "--format",
    type=click.Choice(["table", "md", "latex", "csv", "html"], case_sensitive=False),
    default="table",
    help="Default: table.",
)
@click.option("--wide", is_flag=True, help="One table of methods by data sets, with U, S and H.")
@click.option("--per-class", is_flag=True, help="Each class's accuracy, by name.")
@click.option(
    "--compare",
    metavar="METHOD",
    multiple=True,
    help="Paired differences in H from this method or row, with intervals.",
)
@_against
@click.option("--plots", metavar="DIR", help="Also write each row's figures there.")
@click.option(
    "--plot-format",
    type=click.Choice(["png", "pdf", "svg"], case_sensitive=False),
    multiple=True,
    help="Of those figures. Repeat it for more. Default: png.",
)
@shared.as_json
def report(as_json: bool, format: str, compare: tuple[str, ...], **arguments: Any) -> None:
    """Print tables of the runs under the folders: mean and spread over seeds."""
    if as_json and format != "table":
        raise click.UsageError(f"--json and --format {format} ask for two formats. Give one.")
    if compare[1:]:
        raise click.UsageError("--compare takes one method, and sets every other row against it. Give one.")
    format, notes = "json" if as_json else format, list[str]()
    if arguments["plot_format"] and not arguments["plots"]:
        raise click.UsageError("--plot-format is for the figures of --plots DIR. Add that.")
    with shared.output() as out:
        print(
            zoo_core.report(format=format, compare=next(iter(compare), None), notes=notes, **arguments),
            file=out,
        )
    for note in notes if format in ("csv", "json") else ():  # the other formats hold them
        click.echo(harmless(note), err=True)
