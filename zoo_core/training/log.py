"""Gathers loss terms, stops a run whose loss is not finite, and writes the log."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from zoo_core.interfaces.errors import ZooError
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

    def __init__(self, where: str) -> None:
        self._where = where
        self._pending: list[tuple[int, Term]] = []
        self._values: dict[str, list[float]] = {}
        self._weights: dict[str, torch.Tensor | float] = {}
        self._read_at = time.monotonic()

    def add(self, iteration: int, terms: list[Term]) -> None:
        self._pending += [(iteration, term) for term in terms]
        if time.monotonic() - self._read_at > 1:
            self._read()

    def _read(self) -> None:
        values = torch.stack([term.value for _, term in self._pending]).tolist() if self._pending else []
        for (iteration, term), value in zip(self._pending, values, strict=True):
            if not math.isfinite(value):
                raise ZooError(
                    f"The loss '{term.loss}' became {value} in step '{term.step}', iteration {iteration + 1} of "
                    f"{self._where}. Lower the learning rate or the loss's weight with --set; "
                    "`zoo info` lists the keys."
                )
            self._values.setdefault(term.loss, []).append(value)
            self._weights[term.loss] = term.weight
        self._pending, self._read_at = [], time.monotonic()

    def means(self) -> dict[str, dict[str, float]]:
        """Each loss's raw mean over the epoch, and its weight."""
        self._read()
        return {
            loss: {"raw": fmean(raw), "weight": float(self._weights[loss])}
            for loss, raw in self._values.items()
        }
