"""Gathers loss terms and writes the log."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from zoo_core.interfaces.errors import NotFinite
from zoo_core.interfaces.stage import Term

Write = Callable[[dict[str, Any]], None]


def appender(path: Path) -> Write:
    """A function that adds a whole line to a JSON-lines file."""

    def write(record: dict[str, Any]) -> None:
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    return write


class EpochTerms:
    """One epoch's terms. They leave the device about once a second, so that no step waits for it."""

    def __init__(self, totals: dict[str, Any]) -> None:
        self._totals = totals
        self._pending: list[tuple[int, Term]] = []
        self._read_at = time.monotonic()

    def add(self, iteration: int, terms: list[Term]) -> None:
        self._pending += [(iteration, term) for term in terms]
        if time.monotonic() - self._read_at > 1:
            self.read()

    def read(self) -> None:
        """Add the terms so far to the totals, or stop at the first that is not finite."""
        values = torch.stack([term.value for _, term in self._pending]).tolist() if self._pending else []
        for (iteration, term), value in zip(self._pending, values, strict=True):
            if not math.isfinite(value):
                raise NotFinite(term.step, term.loss, value, iteration=iteration)
            total = self._totals.setdefault(term.loss, {"sum": 0.0, "count": 0})
            total["sum"] += value
            total["count"] += 1
        for loss, weight in {term.loss: term.weight for _, term in self._pending}.items():
            self._totals[loss]["weight"] = float(weight)
        self._pending, self._read_at = [], time.monotonic()

    def means(self) -> dict[str, dict[str, float]]:
        """Each loss's raw mean over the epoch, and its last weight."""
        self.read()
        return {
            loss: {"raw": each["sum"] / each["count"], "weight": each["weight"]}
            for loss, each in self._totals.items()
        }
