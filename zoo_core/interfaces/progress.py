"""How long jobs tell the user where they are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Unit = Literal["steps", "photos", "texts", "bytes"]


class Progress:
    """The quiet default. `zoo_core.reporting.progress` draws on a terminal."""

    def say(self, message: str) -> None:
        """Show a line that stays."""

    def status(self, message: str) -> None:
        """Show a few words beside the running task, until the next ones."""

    @contextmanager
    def task(
        self, label: str, total: int, unit: Unit = "steps", then: int = 0
    ) -> Iterator[Callable[[int], None]]:
        """Yield a function to call with each amount done. Up to `then` more units follow this task."""
        yield self._advance

    def _advance(self, amount: int) -> None:
        pass
