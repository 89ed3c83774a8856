"""`zoo run` and `zoo eval`."""

from typing import Any

import click

import zoo_core
from zoo_core.cli import shared
from zoo_core.reporting import views


def _summary(result: dict[str, Any]) -> str:
    from zoo_core.evaluation.selection import RULES

    return views.result_text(result, RULES[result["selection"]])


@click.command()
@click.argument("method")
@click.option("--dataset", metavar="NAME|PATH", required=True, help="A name from `zoo list`, or a folder.")
@shared.data_dir
@shared.semantics
@shared.recipe_changes
@shared.seed
@click.option(
    "--select",
    type=click.Choice(["val", "last", "test"], case_sensitive=False),
    default="val",
    help="What chooses the epoch: validation classes (default), nothing, or the test set (an oracle).",
)
@shared.device
@shared.precision
@click.option("--out", metavar="DIR", help="The run's folder. Default: a new one under runs/.")
@click.option("--dry-run", is_flag=True, help="Check the recipe and print it; load no data.")
@shared.as_json
def run(as_json: bool, dry_run: bool, **arguments: Any) -> None:
    """Train METHOD (a name, or a RECIPE.toml) and score it."""
    if dry_run:
        shared.report(lambda: _rehearse(**arguments), lambda plan: plan["recipe"].rstrip(), as_json)
    else:
        shared.report(
            lambda: zoo_core.run(**arguments, progress=shared.terminal()).model_dump(), _summary, as_json
        )


def _rehearse(**arguments: Any) -> dict[str, Any]:
    from zoo_core.experiments.run import Plan

    return Plan(**arguments).describe()


@click.command("eval")
@click.argument("run")
@click.option("--dataset", metavar="NAME|PATH", help="Where the run's data is, if it has moved.")
@shared.data_dir
@shared.device
@shared.as_json
def eval_(as_json: bool, **arguments: Any) -> None:
    """Score a run's saved model on its test set again."""
    shared.report(
        lambda: zoo_core.evaluate(**arguments, progress=shared.terminal()).model_dump(), _summary, as_json
    )
