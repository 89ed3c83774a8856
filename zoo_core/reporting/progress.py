"""Progress on standard error: a live bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from zoo_core.interfaces.progress import Progress, Unit
from zoo_core.reporting.text import duration, harmless

FIRST_ESTIMATE, BETWEEN_LINES = 8.0, 30.0  # seconds


class TerminalProgress(Progress):
    """Pass one as `progress=` to see what the `zoo` command shows while it works."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._status = ""

    def say(self, message: str) -> None:
        self._console.print(harmless(message))

    def status(self, message: str) -> None:
        self._status = message

    @contextmanager
    def task(
        self, label: str, total: int, unit: Unit = "steps", then: int = 0
    ) -> Iterator[Callable[[int], None]]:
        self._status = ""
        clock, live = _Clock(total, unit), self._console.is_terminal
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(20),
            bars.TextColumn("{task.fields[state]}", markup=False),
        )
        line_due = FIRST_ESTIMATE
        with bars.Progress(
            *columns, console=self._console, transient=True, disable=not live, refresh_per_second=4
        ) as bar:
            task = bar.add_task(harmless(label), total=total or None, state="")

            def advance(amount: int) -> None:
                nonlocal line_due, then
                clock.advance(amount)
                state = f"{clock.state()}  {self._status}".rstrip()
                bar.update(task, completed=clock.done, state=state)
                if clock.elapsed() > line_due and clock.timed():
                    line_due = clock.elapsed() + BETWEEN_LINES
                    if then:
                        whole = duration(clock.elapsed() + clock.left(then))
                        self.say(f"Expected time: up to {whole} for all training, and more for scoring")
                        then = 0
                    if not live:
                        self.say(f"{label}: {state}")

            yield advance
        self.say(f"{label}: done in {duration(clock.elapsed())}")


class _Clock:
    """Estimates the time left. The first unit is not timed, as it pays for compiling and warming up."""

    def __init__(self, total: int, unit: Unit) -> None:
        self.total, self.unit, self.done = total, unit, 0
        self._started = time.monotonic()
        self._first = (0, self._started)

    def advance(self, amount: int) -> None:
        if not self.done:
            self._first = (amount, time.monotonic())
        self.done += amount

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def timed(self) -> bool:
        return self.done > self._first[0]

    def left(self, more: int = 0) -> float:
        pace = (time.monotonic() - self._first[1]) / (self.done - self._first[0])
        return pace * max(self.total + more - self.done, 0)

    def state(self) -> str:
        scale, unit = (1 << 20, "MB") if self.unit == "bytes" else (1, self.unit)
        if not self.total:
            return f"{self.done // scale:,} {unit}"
        counted = f"{min(self.done, self.total) // scale:,} of {self.total // scale:,} {unit}"
        return f"{counted}, {duration(self.left())} left" if self.timed() else counted
