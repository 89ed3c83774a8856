"""`zoo list` and `zoo info`."""

from typing import Any

import click

import zoo_core
from zoo_core.cli import shared
from zoo_core.reporting import views


@click.command("list")
@click.argument(
    "kind",
    type=click.Choice(["methods", "parts", "datasets", "plugins"], case_sensitive=False),
    required=False,
)
@shared.plugin
@shared.as_json
def list_(kind: str | None, as_json: bool) -> None:
    """List the methods and data sets, or the parts, or the plugins."""
    shared.report(lambda: zoo_core.listing(*filter(None, [kind])), views.listing_text, as_json)


@click.command()
@click.argument("name")
@click.option("--dataset", metavar="NAME", help="The data set whose paper settings to show.")
@shared.recipe_changes
@click.option("--recipe", is_flag=True, help="Print the resolved recipe, ready to edit and run.")
@shared.plugin
@shared.as_json
def info(name: str, recipe: bool, as_json: bool, **changes: Any) -> None:
    """Describe a method, a part or a data set."""

    def text(about: dict[str, Any]) -> str:
        if recipe and "recipe" not in about:
            raise click.UsageError(f"{name} is a {about['kind']}, and only a method has a recipe.")
        return about["recipe"].rstrip() if recipe else views.info_text(about)

    shared.report(lambda: zoo_core.info(name, **changes), text, as_json)
