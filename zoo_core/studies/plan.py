"""What a sweep was asked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from zoo_core.runs.config import RunConfig

FLAGS = ("preset", "semantics", "input", "features", "epochs", "select", "unlabelled", "shots")


@dataclass(frozen=True)
class Variant:
    """Changes on top of those that all of a sweep's runs share. An ablation gives each a name."""

    name: str = ""
    method: str | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)  # keyed as --grid is

    def applied(self, config: RunConfig) -> RunConfig:
        flags: dict[str, Any] = {
            key: value if key in ("epochs", "shots") or value is None else str(value)
            for key, value in self.changes.items()
            if key in FLAGS
        }
        flags |= {
            key: None for key in ("features", "unlabelled") if flags.get(key, getattr(config, key)) == "none"
        }
        rest = {key: value for key, value in self.changes.items() if key not in FLAGS}
        use = {
            key: str(value)
            for key, value in rest.items()
            if key != "folds" and "." not in key.removeprefix("features.")
        }
        settings = {key: value for key, value in rest.items() if key not in use}
        for slot in [slot for slot in use if use[slot] == "none" and slot in config.use]:
            settings[f"{slot}.use"] = use.pop(slot)  # the slot may be there only through the shared --use
        return replace(
            config,
            method=self.method or config.method,
            use={**config.use, **use},
            set={**config.set, **settings},
            **flags,
        )


@dataclass(frozen=True)
class Sweep:
    """Methods x data sets x variants x seeds, each with the rest of `shared`."""

    methods: Sequence[str]
    datasets: Sequence[str]
    seeds: Sequence[int]
    variants: Sequence[Variant]
    shared: RunConfig


def names(given: str | Path | Iterable[str | Path]) -> list[str]:
    return list(dict.fromkeys(map(str, [given] if isinstance(given, str | Path) else given)))


@dataclass(frozen=True)
class Execution:
    """How a sweep is carried out. None of it changes a run."""

    ray: str | None = None
    gpu_share: float = 1.0
    track: str | Sequence[str] = ()
    skip_invalid: bool = False
