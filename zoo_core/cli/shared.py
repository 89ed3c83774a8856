"""Options and output that several commands share."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache, reduce
from typing import Any, TextIO, TypeVar

import click

import zoo_core
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.values import parse_value
from zoo_core.reporting.text import harmless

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
        with output():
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
    "--semantics",
    metavar="att|sent",
    help="The class vectors: NAME_splits.mat, further ones in a split file, or a folder of splits.",
)
feature_file = click.option(
    "--feature-file",
    metavar="NAME",
    multiple=True,
    help="One of a benchmark folder's feature files. Several go side by side.",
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
    help="Of matrix products. auto: bfloat16 on a CPU that has it, and on a GPU with ZOO_FAST_CUDA=1.",
)
track = click.option(
    "--track",
    metavar="NAME[=PLACE]",
    multiple=True,
    help="Log to tensorboard, mlflow or a plugin's tracker; by default in a local folder.",
)
seed = click.option("--seed", type=click.IntRange(min=0), metavar="N", default=0, help="Default: 0.")
select = click.option(
    "--select",
    type=click.Choice(["val", "last", "test"], case_sensitive=False),
    default="val",
    help="What chooses the epoch: validation classes (default), nothing, or the test set (an oracle).",
)
setting = together(
    click.option(
        "--unlabelled",
        metavar="test|unseen|PATH",
        help="Also learn from the test rows unlabelled, the unseen ones alone (an oracle), or features or photos.",
    ),
    click.option(
        "--shots",
        type=click.IntRange(min=0),
        metavar="K",
        default=0,
        help="Move K rows of each unseen class into training.",
    ),
)
recipe_changes = together(
    click.option(
        "--preset", metavar="fast|paper", help="Default: fast. paper:FLO borrows one set's settings."
    ),
    click.option(
        "--input",
        type=click.Choice(["features", "maps", "images"], case_sensitive=False),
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
        help="Change a setting; `zoo info METHOD --all` lists the keys.",
    ),
    click.option("--epochs", type=click.IntRange(min=1), metavar="N", help="Epochs of the last stage."),
)


def terminal() -> Progress:
    from zoo_core.reporting.progress import TerminalProgress

    return TerminalProgress()


@cache
def _own_stdout() -> TextIO:
    """Take standard output for ourselves, and until exit send to standard error what anyone else writes there.

    That covers a plugin's C code, child processes and exit handlers too.
    """
    sys.stdout.flush()
    kept = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    return kept


@contextmanager
def output() -> Iterator[TextIO]:
    """Standard output, for a command's outcome alone."""
    # A caller that has replaced `sys.stdout` owns the descriptor, too.
    out = _own_stdout() if sys.stdout is sys.__stdout__ else sys.stdout
    try:
        with redirect_stdout(sys.stderr):
            yield out
        out.flush()
    except BrokenPipeError:  # as in `zoo predict ... | head`; what is left must not fail again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())
        raise


def report(compute: Callable[[], T], text: Callable[[T], str], as_json: bool) -> T:
    with output() as out:
        outcome = compute()
        print(json.dumps(outcome, indent=2) if as_json else harmless(text(outcome)), file=out)
    return outcome
