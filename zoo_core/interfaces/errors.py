"""The one exception that stands for a user's mistake, and help in wording it."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class ZooError(Exception):
    """A problem that the user can fix. The command line shows its message and no traceback."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them."""
    by_lower = {choice.lower(): choice for choice in known}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There are none."


def refuse(heading: str, problems: Sequence[str]) -> None:
    """Raise one error that holds every problem, if there is any."""
    if problems:
        raise ZooError("\n  - ".join([f"{heading}:", *dict.fromkeys(problems)]))


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
