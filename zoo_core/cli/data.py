"""`zoo data`."""

from typing import Any

import click

import zoo_core
from zoo_core.cli import shared
from zoo_core.reporting.views import data_text


@click.group()
def data() -> None:
    """Fetch, add, import and check data sets."""


@data.command()
@click.argument("name")
@click.option("--images", is_flag=True, help="Its photos too.")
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
    """Take a named data set's files or photos from SOURCE: an archive, folder or file that you have."""
    shared.report(lambda: zoo_core.add_data(**arguments, progress=shared.terminal()), data_text, as_json)


@data.command()
@click.argument("dataset")
@shared.semantics
@shared.data_dir
@shared.as_json
def check(as_json: bool, **arguments: Any) -> None:
    """Read a data set (a name or a folder) and say whether it is sound."""
    shared.report(lambda: zoo_core.check_data(**arguments), data_text, as_json)


@data.command("import")
@click.argument("out")
@click.option("--images", metavar="DIR", help="A folder of photos for each class, named as the class is.")
@click.option("--features", metavar="FILE", help="A row for each item: .npy, .npz, .csv or .safetensors.")
@click.option("--labels", metavar="FILE", help="Each row's class name: .txt, .csv or .npy.")
@click.option(
    "--classes", metavar="FILE", required=True, help="A table: class, role, and attributes or a description."
)
@click.option(
    "--unseen", metavar="NAME", multiple=True, help="An unseen class, where the table has no role column."
)
@click.option("--split", metavar="FILE", help="A table: image (or row), split. Default: drawn from the seed.")
@click.option("--backbone", metavar="NAME", help="A timm model. Default: resnet50.a1_in1k.")
@click.option(
    "--weights", metavar="FILE", default="pretrained", help="The backbone's weights, in place of a download."
)
@click.option("--text-model", metavar="NAME", help="Embeds descriptions. Default: all-mpnet-base-v2.")
@shared.seed
@shared.device
@shared.precision
@shared.as_json
def import_(as_json: bool, **arguments: Any) -> None:
    """Make a data set in the new folder OUT from your own photos or features."""
    shared.report(lambda: zoo_core.import_data(**arguments, progress=shared.terminal()), data_text, as_json)
