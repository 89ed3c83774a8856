"""What a run's folder says of each test row and class."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from zoo_core.interfaces.errors import ZooError


@dataclass(frozen=True)
class Outcomes:
    """`arrays` are those of `test/outputs.safetensors`. Labels count through `names`, of which the first `seen` are."""

    arrays: dict[str, np.ndarray]
    names: list[str]
    seen: int

    @classmethod
    def of(cls, result: dict[str, Any]) -> Self:
        folder = Path(result["run"])
        try:
            names = json.loads((folder / "model.json").read_bytes())["class_names"]
            return cls(
                load_file(folder / "test" / "outputs.safetensors"), names, result["data"]["counts"]["seen"]
            )
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise ZooError(
                f"{folder} is incomplete or damaged, and has no test outputs ({error}). Copy it again."
            ) from error

    @cached_property
    def rows(self) -> np.ndarray:
        """Each class's number of test rows."""
        return np.bincount(self.arrays["label"], minlength=len(self.names))

    @cached_property
    def accuracy(self) -> np.ndarray:
        """Each class's, in per cent. It is NaN for one without test rows."""
        hits = np.bincount(
            self.arrays["label"], self.arrays["label"] == self.arrays["prediction"], len(self.names)
        )
        return 100 * hits / np.where(self.rows, self.rows, np.nan)

    @cached_property
    def tested(self) -> dict[tuple[bool, str, int], int]:
        """The label of each class with test rows, by a key that other runs share: seen or not, name, and namesakes before it."""
        found, before = {}, dict[str, int]()
        for label, name in enumerate(self.names):
            before[name] = before.get(name, -1) + 1
            if self.rows[label]:
                found[label < self.seen, name, before[name]] = label
        return found

    def mistakes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of a true and a wrongly predicted label, [pairs, 2], and its rows. The commonest come first."""
        pairs = np.stack([self.arrays["label"], self.arrays["prediction"]], 1)
        pairs, counts = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return pairs[order], counts[order]
