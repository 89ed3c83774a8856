"""`zoo data`."""

from typing import Any

import click

import zoo_core
from zoo_core.cli import shared
from zoo_core.reporting.views import data_text


@click.group()
def data() -> None:
    """Fetch, add and check data sets."""


@data.command()
@click.argument("name")
@shared.semantics
@shared.data_dir
@shared.as_json
def fetch(as_json: bool, **arguments: Any) -> None:
    """Download a named data set."""
    shared.report(lambda: zoo_core.fetch_data(**arguments, progress=shared.terminal()), data_text, as_json)


@data.command()
@click.argument("name")
@click.argument("source")
@shared.data_dir
@shared.as_json
def add(as_json: bool, **arguments: Any) -> None:
    """Take a named data set's files from SOURCE: an archive, folder or file that you have."""
    shared.report(lambda: zoo_core.add_data(**arguments), data_text, as_json)


@data.command()
@click.argument("dataset")
@shared.semantics
@shared.data_dir
@shared.as_json
def check(as_json: bool, **arguments: Any) -> None:
    """Read a data set (a name or a folder) and say whether it is sound."""
    shared.report(lambda: zoo_core.check_data(**arguments), data_text, as_json)
