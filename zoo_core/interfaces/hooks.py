"""The hooks through which a plugin registers what it has. They return names, so torch stays unloaded."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pluggy

GROUP = "gzsl_zoo"
ROLES = (
    "embedder",
    "generator",
    "critic",
    "comparator",
    "loss",
    "classifier",
    "scaler",
    "module",
    "batches",
    "stage",
)

hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)


@dataclass(frozen=True)
class PartEntry:
    """A part's role, its name in recipes, its class as "module:Class", and a line about it."""

    role: str
    name: str
    target: str
    summary: str


@hookspec
def zoo_parts() -> Iterable[PartEntry]:
    """The plugin's parts."""
    raise NotImplementedError


@hookspec
def zoo_recipes() -> Iterable[Path]:
    """The plugin's recipe files. Each is a method, named as its file is."""
    raise NotImplementedError
