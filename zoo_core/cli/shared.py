"""Options and output that several commands share."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from typing import Any, TextIO, TypeVar

import click

import zoo_core
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.values import parse_value

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])


def pairs(param: click.Parameter, given: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for text in given:
        key, equals, value = text.partition("=")
        if not (key.strip() and equals and value.strip()):
            raise click.BadParameter(f"'{text}' is not {param.metavar}.")
        yield key.strip(), value.strip()


def _pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    return dict(pairs(param, given))


def _settings(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    return {key: parse_value(value) for key, value in pairs(param, given)}


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def _plugins(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> None:
    for path in given:
        with redirect_stdout(sys.stderr):
            zoo_core.add_plugin(path)


plugin = click.option(
    "--plugin",
    metavar="FILE.py",
    multiple=True,
    expose_value=False,
    callback=_plugins,
    help="Load a file as a plugin.",
)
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
select = click.option(
    "--select",
    type=click.Choice(["val", "last", "test"], case_sensitive=False),
    default="val",
    help="What chooses the epoch: validation classes (default), nothing, or the test set (an oracle).",
)
recipe_changes = together(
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
    click.option("--epochs", type=click.IntRange(min=1), metavar="N", help="Epochs of the last stage."),
)


def terminal() -> Progress:
    from zoo_core.reporting.progress import TerminalProgress

    return TerminalProgress()


@contextmanager
def output() -> Iterator[TextIO]:
    """Standard output, for a command's outcome alone. What else is written there goes to standard error."""
    real: Any = sys.stdout
    with redirect_stdout(sys.stderr):
        if id(real) != id(
            sys.__stdout__
        ):  # the caller has taken it over, so the descriptor is not ours to move
            yield real
            return
        real.flush()
        with os.fdopen(os.dup(1), "w", encoding=real.encoding, errors="backslashreplace") as kept:
            os.dup2(2, 1)  # also catches a plugin's C code and child processes, and holds until exit
            yield kept


def report(compute: Callable[[], T], text: Callable[[T], str], as_json: bool) -> T:
    with output() as out:
        outcome = compute()
        print(json.dumps(outcome, indent=2) if as_json else text(outcome), file=out)
    return outcome
