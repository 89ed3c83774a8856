"""`zoo run`, `resume`, `eval`, `predict` and `update`."""

from typing import Any

import click

import zoo_core
from zoo_core.cli import shared
from zoo_core.reporting import views
from zoo_core.reporting.predictions import FORMATS, write_predictions


@click.command()
@click.argument("method")
@click.option("--dataset", metavar="NAME|PATH", required=True, help="A name from `zoo list`, or a folder.")
@shared.data_dir
@shared.semantics
@shared.feature_file
@shared.recipe_changes
@shared.setting
@shared.seed
@shared.select
@shared.device
@shared.precision
@click.option("--out", metavar="DIR", help="The run's folder. Default: a new one under runs/.")
@shared.track
@click.option("--dry-run", is_flag=True, help="Check the recipe and print it; load no data.")
@shared.plugin
@shared.as_json
def run(as_json: bool, dry_run: bool, **arguments: Any) -> None:
    """Train METHOD (a name, or a RECIPE.toml) and score it."""
    if dry_run:
        shared.report(lambda: _dry_run(**arguments), lambda plan: plan["recipe"].rstrip(), as_json)
    else:
        shared.report(
            lambda: zoo_core.run(**arguments, progress=shared.terminal()).model_dump(),
            views.result_text,
            as_json,
        )


def _dry_run(**arguments: Any) -> dict[str, Any]:
    from zoo_core.runs.run import dry_run

    return dry_run(**arguments)


@click.command("eval")
@click.argument("run")
@click.option("--dataset", metavar="NAME|PATH", help="Where the run's data is, if it has moved.")
@shared.data_dir
@shared.device
@shared.plugin
@shared.as_json
def eval_(as_json: bool, **arguments: Any) -> None:
    """Score a run's saved model on its test set again."""
    shared.report(
        lambda: zoo_core.evaluate(**arguments, progress=shared.terminal()).model_dump(),
        views.result_text,
        as_json,
    )


@click.command()
@click.argument("run")
@click.option(
    "--epochs", type=click.IntRange(min=1), metavar="N", help="More epochs in all than the run had."
)
@click.option("--dataset", metavar="NAME|PATH", help="Where the run's data is, if it has moved.")
@shared.data_dir
@shared.device
@shared.track
@shared.plugin
@shared.as_json
def resume(as_json: bool, **arguments: Any) -> None:
    """Take a run up where it stopped, or train it for longer."""
    shared.report(
        lambda: zoo_core.resume(**arguments, progress=shared.terminal()).model_dump(),
        views.result_text,
        as_json,
    )


_answers = shared.together(
    click.option(
        "--classes",
        metavar="FILE",
        multiple=True,
        help="More classes, in a file or two as for `zoo data import`.",
    ),
    click.option(
        "--unseen-share",
        type=click.FloatRange(0, 1),
        metavar="P",
        help="The share of inputs that you expect from classes without training rows. Default: 0.5.",
    ),
    click.option(
        "--reject",
        type=click.FloatRange(0, 1, max_open=True),
        metavar="SHARE",
        default=0.0,
        help='Answer "none of these" for inputs that are less familiar than all but this share of known ones.',
    ),
)


@click.command()
@click.argument("run")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--top-k", type=click.IntRange(min=1), metavar="N", default=3, help="Classes for each input. Default: 3."
)
@_answers
@click.option(
    "--explain",
    metavar="DIR",
    help="Write the reasons for each best class there, as pictures and JSON lines.",
)
@click.option(
    "--format", type=click.Choice(FORMATS, case_sensitive=False), default="table", help="Default: table."
)
@shared.device
@click.option(
    "--precision",
    type=click.Choice(["auto", "float32", "bfloat16", "int8"], case_sensitive=False),
    default="auto",
    help="Of a frozen backbone. auto: bfloat16 on a CPU that has it. int8 speeds up a transformer on any CPU.",
)
@shared.plugin
@click.option("--json", "as_json", is_flag=True, help="JSON lines, as --format json.")
def predict(
    run: str,
    inputs: tuple[str, ...],
    top_k: int,
    classes: tuple[str, ...],
    unseen_share: float | None,
    reject: float,
    explain: str | None,
    format: str,
    device: str,
    precision: str,
    as_json: bool,
) -> None:
    """Classify photos, folders of photos or feature files with a run's model."""
    from zoo_core.model.fitted import NO_PROBABILITIES

    with shared.output() as out:
        model = zoo_core.load(run, device, shared.terminal(), precision).with_options(
            classes, unseen_share, reject
        )
        if model.card.temperature is None:
            model.progress.say(NO_PROBABILITIES)
        records = model.explained(inputs, explain, top_k) if explain else model.top(inputs, top_k)
        write_predictions(records, "json" if as_json else format, out, bool(reject))
    if explain:
        model.progress.say(f"The reasons are in {explain}")


@click.command()
@click.argument("model")
@click.option("--out", metavar="DIR", required=True, help="The new model's folder.")
@click.option("--classes", metavar="FILE", multiple=True, help="More classes, as for `zoo predict`.")
@click.option("--images", metavar="DIR", help="Labelled photos, as for `zoo data import`.")
@click.option("--features", metavar="FILE", help="Labelled rows.")
@click.option(
    "--labels", metavar="FILE", help="Their classes. Default: in --features, or the folders' names."
)
@click.option("--unlabelled", metavar="PATH", help="A file of features, or a folder of photos.")
@shared.device
@shared.plugin
@shared.as_json
def update(as_json: bool, **arguments: Any) -> None:
    """Add classes, examples or unlabelled rows to MODEL, which is left as it is, and save the result."""
    text = "{model} has {classes:,} classes, {added[classes]:,} of them new. It took in "
    text += "{added[examples]:,} examples and {added[unlabelled]:,} unlabelled rows."
    shared.report(lambda: zoo_core.update(**arguments, progress=shared.terminal()), text.format_map, as_json)


@click.command()
@click.argument("model")
@click.option("--out", metavar="FILE.onnx", required=True, help="The new file.")
@click.option(
    "--input",
    type=click.Choice(["features", "maps", "images"], case_sensitive=False),
    help="What the file takes. Default: images, if MODEL has a backbone.",
)
@_answers
@shared.plugin
@shared.as_json
def export(as_json: bool, **arguments: Any) -> None:
    """Write MODEL as ONNX, with its scalers, calibration and backbone, and check the file against it."""

    def text(found: dict[str, Any]) -> str:
        kind, shape = (
            "uint8 photos" if found["photos"] else "float32 rows",
            ", ".join(map(str, found["input"])),
        )
        return (
            f"Wrote {found['file']} ({found['bytes'] / 1e6:,.1f} MB): {kind} [{shape}] -> {', '.join(found['outputs'])}.\n"
            f"On made-up inputs its scores are within {found['difference']:.0e} of the model's."
        )

    shared.report(lambda: zoo_core.export(**arguments, progress=shared.terminal()), text, as_json)
