"""What was asked of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from zoo_core.recipes.config import RecipeConfig


@dataclass(frozen=True, kw_only=True)
class RunConfig(RecipeConfig):
    """`zoo run`'s flags."""

    dataset: str | Path = ""
    data_dir: str | Path | None = None
    semantics: str | None = None
    feature_file: str | Sequence[str] = ()
    unlabelled: str | Path | None = None
    shots: int = 0
    seed: int = 0
    select: str = "val"
    device: str = "auto"
    precision: str = "auto"

    @classmethod
    def of(cls, method: str | Path = "", **flags: Any) -> Self:
        """A flag that is None has its default."""
        return cls(method, **{key: value for key, value in flags.items() if value is not None})
