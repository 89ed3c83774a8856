"""What was asked of a recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class RecipeConfig:
    """A method and the changes to it."""

    method: str | Path
    preset: str | None = None
    use: Mapping[str, str] = field(default_factory=dict)
    set: Mapping[str, Any] = field(default_factory=dict)
    epochs: int | None = None
    input: str | None = None
    features: str | Path | None = None

    def flags(self) -> list[str]:
        """The changes to the preset, as they would be typed."""
        flags = [f"--use {slot}={name}" for slot, name in self.use.items()]
        flags += [f"--set {key}={value}" for key, value in self.set.items()]
        return flags + ([] if self.epochs is None else [f"--epochs {self.epochs}"])
