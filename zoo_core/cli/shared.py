"""Options and output that several commands share."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, TypeVar

import click

from zoo_core.interfaces.progress import Progress

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])


def _pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    pairs = {}
    for text in given:
        key, equals, value = text.partition("=")
        if not (key.strip() and equals and value.strip()):
            raise click.BadParameter(f"'{text}' is not {param.metavar}.")
        pairs[key.strip()] = value.strip()
    return pairs


def _settings(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    from zoo_core.recipes.values import parse_value

    return {key: parse_value(value) for key, value in _pairs(ctx, param, given).items()}


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON alone on standard output.")
data_dir = click.option("--data-dir", metavar="DIR", help="Where named data sets are kept (or ZOO_DATA_DIR).")
semantics = click.option(
    "--semantics", metavar="att|sent", help="The class vectors: NAME reads NAME_splits.mat."
)
device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda", "mps"], case_sensitive=False),
    default="auto",
    help="auto: CUDA if there is one.",
)
precision = click.option(
    "--precision",
    type=click.Choice(["auto", "float32", "bfloat16"], case_sensitive=False),
    default="auto",
    help="Of matrix products. auto: bfloat16 on a CPU that has it.",
)
seed = click.option("--seed", type=click.IntRange(min=0), metavar="N", default=0, help="Default: 0.")


def recipe_changes(command: Command) -> Command:
    """The options that shape a recipe."""
    for option in reversed(
        [
            click.option(
                "--preset", metavar="fast|paper", help="Default: fast. paper:FLO borrows one set's settings."
            ),
            click.option(
                "--input",
                type=click.Choice(["features", "images"], case_sensitive=False),
                help="What the first recipe reads.",
            ),
            click.option(
                "--features",
                metavar="METHOD",
                help="Train this first, and take its embeddings as the features.",
            ),
            click.option(
                "--use",
                metavar="SLOT=PART",
                multiple=True,
                callback=_pairs,
                help="Swap a part, add a loss, or drop one with SLOT=none.",
            ),
            click.option(
                "--set",
                metavar="KEY=VALUE",
                multiple=True,
                callback=_settings,
                help="Change a setting; `zoo info METHOD` lists the keys.",
            ),
            click.option(
                "--epochs", type=click.IntRange(min=1), metavar="N", help="Epochs of the last stage."
            ),
        ]
    ):
        command = option(command)
    return command


def terminal() -> Progress:
    from zoo_core.reporting.progress import TerminalProgress

    return TerminalProgress()


def report(compute: Callable[[], T], text: Callable[[T], str], as_json: bool) -> None:
    """Print a command's outcome. What a plugin prints on the way goes to standard error."""
    with redirect_stdout(sys.stderr):
        outcome = compute()
    click.echo(json.dumps(outcome, indent=2) if as_json else text(outcome))
