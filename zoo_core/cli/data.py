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
@shared.feature_file
@shared.data_dir
@shared.as_json
def check(as_json: bool, **arguments: Any) -> None:
    """Read a data set (a name or a folder) and say whether it is sound."""
    shared.report(lambda: zoo_core.check_data(**arguments), data_text, as_json)


def _columns(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for role, heading in shared.pairs(param, given):
        columns.setdefault(role, []).append(heading)
    return columns


@data.command("import")
@click.argument("out")
@click.option(
    "--images",
    metavar="DIR",
    help="Photos: a folder for each class, train/val/test folders of those, or with labels.",
)
@click.option(
    "--features",
    metavar="FILE",
    help="A row for each item: a table, .npy, .npz, .safetensors, HDF5, .mat or .pt.",
)
@click.option(
    "--labels",
    metavar="FILE",
    help="Each item's class, by name or id. Default: in --features, or the folders' names.",
)
@click.option(
    "--classes",
    metavar="FILE",
    multiple=True,
    help="Names, with any attributes, vectors or descriptions. A bare matrix needs a second file of names.",
)
@click.option(
    "--unseen", metavar="NAMES|FILE", multiple=True, help="The unseen classes, where no column has the roles."
)
@click.option(
    "--split",
    metavar="FILE",
    help="train, val or test for each item. Default: as the items have it, or drawn.",
)
@click.option(
    "--column",
    "columns",
    metavar="ROLE=HEADING",
    multiple=True,
    callback=_columns,
    help="Settle a column's role: class, label, key, row, split, train, test, role, attribute, feature, description or ignore.",
)
@click.option("--dry-run", is_flag=True, help="Print how the files are read, and write nothing.")
@click.option(
    "--backbone",
    metavar="NAME",
    help="OWNER/NAME or a folder for transformers, or a timm model. Default: google/siglip-base-patch16-224.",
)
@click.option(
    "--prompt", metavar="TEMPLATE", multiple=True, help="Several are averaged. Default: 'a photo of a {}.'"
)
@click.option(
    "--weights", metavar="FILE", default="pretrained", help="The backbone's weights, in place of a download."
)
@click.option(
    "--text-model",
    metavar="NAME",
    help="Embeds descriptions. Default: the backbone if it reads text, or else all-mpnet-base-v2.",
)
@shared.seed
@shared.device
@shared.precision
@shared.as_json
def import_(as_json: bool, **arguments: Any) -> None:
    """Make a data set in the new or empty folder OUT from your own photos, features or class names."""
    shared.report(lambda: zoo_core.import_data(**arguments, progress=shared.terminal()), data_text, as_json)
