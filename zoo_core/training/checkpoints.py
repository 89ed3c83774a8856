"""A file for each pass of a run, from which it can go on; and stopping at a point where it can."""

import json
import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from zoo_core.interfaces.errors import Stopped, ZooError
from zoo_core.system.memory import is_out_of_memory
from zoo_core.system.tensors import save_tensors

FORMAT = 1
LEAST_GAP, MOST_GAP = 20.0, 50.0  # seconds between checkpoints


@dataclass
class Position:
    """The iteration that comes next in a pass, and what the pass has logged. All three count from 0."""

    stage: int = 0
    epoch: int = 0
    iteration: int = 0
    terms: dict[str, Any] = field(default_factory=dict)
    log: list[dict[str, Any]] = field(default_factory=list)


class Checkpoints:
    """With no folder, nothing is saved."""

    def __init__(self, folder: Path | None = None, keep_ends: bool = True) -> None:
        self.folder, self.keep_ends = folder, keep_ends
        self.due_at = time.monotonic() + LEAST_GAP
        self._signal: int | None = None

    def _path(self, name: str) -> Path | None:
        return self.folder and self.folder / f"{re.sub(r'[^a-zA-Z0-9]+', '-', name)}.safetensors"

    def due(self) -> bool:
        return self.folder is not None and (self._signal is not None or time.monotonic() >= self.due_at)

    def save(self, name: str, position: Position, tensors: dict[str, Tensor]) -> None:
        if path := self._path(name):
            started = time.monotonic()
            save_tensors(path, tensors, {"format": str(FORMAT), "place": json.dumps(asdict(position))})
            # Slow saves are spaced out, so that they take about a hundredth of the time.
            self.due_at = time.monotonic() + min(max(100 * (time.monotonic() - started), LEAST_GAP), MOST_GAP)
        if self._signal is not None:
            raise Stopped(self._signal)

    def load(self, name: str) -> tuple[Position, dict[str, Tensor]]:
        path = self._path(name)
        if path is None or not path.exists():
            return Position(), {}
        try:
            with safe_open(path, "pt") as file:
                facts = file.metadata()
                if facts["format"] != str(FORMAT):
                    raise ZooError(
                        f"{path} has format {facts['format']}, which needs a newer gzsl-zoo. Upgrade it."
                    )
                return Position(**json.loads(facts["place"])), {
                    key: file.get_tensor(key).clone() for key in file.offset_keys()
                }
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ZooError(
                f"{path} is damaged ({error}). Delete it and resume: that pass then starts again."
            ) from error

    @contextmanager
    def fitting(self) -> Iterator[None]:
        """For a block that gives a checkpoint's tensors to the parts."""
        try:
            yield
        except (RuntimeError, KeyError, IndexError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            raise ZooError(
                f"The checkpoints in {self.folder} do not fit the parts as they are now. "
                "Restore the plugin's version, or delete that folder to train from the start."
            ) from error

    @contextmanager
    def holding_signals(self) -> Iterator[None]:
        """Put off Ctrl-C and SIGTERM until the next save. A second one stops at once."""
        if self.folder is None or threading.current_thread() is not threading.main_thread():
            yield
            return

        def hold(number: int, frame: object) -> None:
            if self._signal is not None:
                raise Stopped(number)
            self._signal = number

        before = {number: signal.signal(number, hold) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        if self._signal is not None:
            raise Stopped(self._signal)
