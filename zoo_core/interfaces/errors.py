"""The one exception that stands for a user's mistake, and help in wording it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class ZooError(Exception):
    """A problem that the user can fix. The command line shows its message and no traceback."""


class BadValue(ZooError, ValueError):
    """A `ZooError` as scikit-learn expects one."""


@dataclass
class NotFinite(ArithmeticError):
    """A loss that is NaN or infinite. The trainer words it, as it knows where training stands."""

    step: str
    loss: str
    value: float
    culprit: str | None = None  # the slot that gave the loss such values, if one did
    iteration: int | None = None


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM. `hint` says how to go on."""

    def __init__(self, signal: int, hint: str = "") -> None:
        super().__init__(hint)
        self.signal, self.hint = signal, hint


def suggest(name: str, known: Iterable[str], most: int = 20) -> str:
    """A sentence that offers the nearest known name, or all of them if they are few."""
    by_lower = {choice.lower(): choice for choice in known}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    if len(by_lower) > most:
        return ""
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There are none."


def refuse(heading: str, problems: Sequence[str]) -> None:
    """Raise one error that holds every problem, if there is any."""
    if problems:
        raise ZooError("\n  - ".join([f"{heading}:", *dict.fromkeys(problems)]))


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def extra(module: str, name: str) -> Any:
    """Import a module that comes with one of the zoo's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ZooError(
            f'This needs the `{name}` extra ({error}). In the zoo\'s checkout, run: pip install ".[{name}]"'
        ) from error
