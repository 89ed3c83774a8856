"""The hooks through which a plugin registers what it has. They return names, so torch stays unloaded."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pluggy

GROUP = "gzsl_zoo"
API = 1  # a plugin may state the version that it was written for, as `ZOO_API`
TEXT = "text"  # the name of class vectors that the features' own backbone made from names
ROLES = (
    "embedder",
    "generator",
    "critic",
    "comparator",
    "loss",
    "classifier",
    "refiner",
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


@dataclass(frozen=True)
class DataEntry:
    """A data set's name, the function that gives it as "module:function", and a line about it.

    The function takes nothing. It returns the path of a folder that `--dataset` would take, or a dict of
    `features`, `labels`, `class_vectors`, `class_names`, `trainval`, `test_seen` and `test_unseen`.
    """

    name: str
    target: str
    summary: str


@dataclass(frozen=True)
class TrackerEntry:
    """A name for `--track`, a subclass of `tracking.Tracker` as "module:Class", and a line about it."""

    name: str
    target: str
    summary: str


def hooks_for(
    package: str, parts: Iterable[tuple[str, str, str, str]]
) -> tuple[Callable[[], list[PartEntry]], Callable[[], list[Path]]]:
    """`zoo_parts` and `zoo_recipes` for a package, whose recipes are its `recipes/*.toml`.

    A part is (role, name, "module:Class" inside the package, summary).
    """
    entries = [PartEntry(role, name, f"{package}.{target}", summary) for role, name, target, summary in parts]
    folder = Path(sys.modules[package].__file__ or "").with_name("recipes")
    return hookimpl(lambda: entries), hookimpl(lambda: sorted(folder.glob("*.toml")))


@hookspec
def zoo_trackers() -> Iterable[TrackerEntry]:
    """The plugin's ways to follow a run."""
    raise NotImplementedError


@hookspec
def zoo_datasets() -> Iterable[DataEntry]:
    """The plugin's data sets."""
    raise NotImplementedError


@hookspec
def zoo_parts() -> Iterable[PartEntry]:
    """The plugin's parts."""
    raise NotImplementedError


@hookspec
def zoo_recipes() -> Iterable[Path]:
    """The plugin's recipe files. Each is a method, named as its file is."""
    raise NotImplementedError
