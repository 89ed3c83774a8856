"""`zoo list`, `info` and `diff`."""

from typing import Any

import click

import zoo_core
from zoo_core.cli import shared
from zoo_core.interfaces.errors import ZooError
from zoo_core.reporting import views


@click.command("list")
@click.argument(
    "kind",
    type=click.Choice(["methods", "parts", "datasets", "trackers", "plugins"], case_sensitive=False),
    required=False,
)
@shared.plugin
@shared.as_json
def list_(kind: str | None, as_json: bool) -> None:
    """List the methods and data sets, or the parts, trackers or plugins."""
    shared.report(lambda: zoo_core.listing(*filter(None, [kind])), views.listing_text, as_json)


@click.command()
@click.argument("name")
@click.option("--dataset", metavar="NAME", help="The data set whose paper settings to show.")
@shared.recipe_changes
@click.option(
    "--all", "whole", is_flag=True, help="Every setting, published score and departure from the paper."
)
@click.option("--bibtex", is_flag=True, help="Print the citation of the method's paper.")
@click.option("--recipe", is_flag=True, help="Print the resolved recipe, ready to edit and run.")
@shared.plugin
@shared.as_json
def info(name: str, whole: bool, bibtex: bool, recipe: bool, as_json: bool, **changes: Any) -> None:
    """Describe a method, a part or a data set."""

    def text(about: dict[str, Any]) -> str:
        if recipe and "recipe" not in about:
            raise click.UsageError(f"{name} is a {about['kind']}, and only a method has a recipe.")
        if bibtex and not about.get("bibtex"):
            raise ZooError(
                f"{name} has no BibTeX entry, which comes from the [citation] table of a method's recipe. "
                f"`zoo info {name}` shows any source or credit that it has."
            )
        return (
            about["bibtex"]
            if bibtex
            else about["recipe"].rstrip()
            if recipe
            else views.info_text(about, whole)
        )

    shared.report(lambda: zoo_core.info(name, **changes), text, as_json)


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@shared.plugin
@shared.as_json
def diff(first: str, second: str, as_json: bool) -> None:
    """Show how two runs or recipes differ. Each is a folder, a RECIPE.toml, or METHOD[@PRESET]."""
    shared.report(lambda: zoo_core.diff(first, second), views.diff_text, as_json)
