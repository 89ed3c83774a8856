"""A recipe file as written: a base, and the presets that are laid over it."""

import tomllib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.registry.plugins import Registry

Table = dict[str, Any]
SECTIONS = ("parts", "losses", "stages")
INPUTS = ("features", "maps", "images")
SETTINGS = (*SECTIONS, "input", "maps", "semantics", "adapted", "folds", "scalings", "passes_on")
FRONT = "`--features METHOD` puts a method that does take them in front of it."
LAYER_KEYS = {*SETTINGS, "source", "sources", "published", "note"}


@dataclass
class Draft:
    """A recipe on its way to being checked, and where each of its settings came from."""

    table: Table
    sources: dict[str, str] = field(default_factory=dict)

    def lay(self, layer: Table) -> None:
        """Put a layer's settings over those so far."""
        settings = {key: layer[key] for key in SETTINGS if key in layer}
        merge(self.table, settings)
        for key, _ in leaves(settings):
            special = (source for end, source in layer.get("sources", {}).items() if key.endswith(end))
            self.sources[key] = next(special, layer.get("source", "the recipe"))


def merge(base: Table, over: Table) -> None:
    """Merge tables key by key. A table that names another part starts afresh."""
    for key, value in over.items():
        old = base.get(key)
        if isinstance(old, dict) and isinstance(value, dict) and value.get("use") in (None, old.get("use")):
            merge(old, value)
        else:
            base[key] = deepcopy(value)


def leaves(table: Table, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its dotted key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


_parsed = lru_cache(tomllib.loads)


@dataclass(frozen=True)
class Document:
    label: str
    content: Table

    @classmethod
    def find(cls, method: str | Path, registry: Registry) -> "Document":
        """A registered method, or a recipe file."""
        if str(method).lower().endswith(".toml"):
            return cls.read(Path(method), str(method))
        names = {name.lower(): name for name in registry.recipes}
        if name := names.get(str(method).lower()):
            return cls.read(registry.recipes[name], name)
        raise ZooError(
            f"No method is called '{method}'. {suggest(str(method), registry.recipes)}{registry.trouble()}"
        )

    @classmethod
    def read(cls, path: Path, label: str) -> "Document":
        try:
            content = deepcopy(_parsed(path.read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise ZooError(f"Cannot read the recipe {path}: {error.strerror}.") from error
        except ValueError as error:
            raise ZooError(f"{path} is not TOML in UTF-8: {error}. Correct it and run again.") from error
        presets = content.get("presets", {})
        if not isinstance(presets, dict) or not all(isinstance(each, dict) for each in presets.values()):
            raise ZooError(f"In {path}, each preset must be a table, such as [presets.fast].")
        return cls(label, {"name": path.stem} | content)

    @property
    def presets(self) -> dict[str, Table]:
        return self.content.get("presets", {})

    def datasets(self, preset: str) -> dict[str, Table]:
        """A preset's tables for single data sets."""
        tables = self.presets.get(preset, {})
        names = [key for key in tables if key not in LAYER_KEYS and key not in INPUTS]
        for name in names:
            if not isinstance(tables[name], dict) or not set(tables[name]) <= LAYER_KEYS:
                raise ZooError(
                    f"In {self.label}, presets.{preset}.{name} is neither a section nor a data set's "
                    f"settings. Settings go under {', '.join(SECTIONS)}."
                )
        return {name: tables[name] for name in names}

    def settings_by_dataset(self, preset: str) -> dict[str, Table]:
        """Those of them that have settings, and not published scores alone."""
        return {name: table for name, table in self.datasets(preset).items() if set(table) & set(SECTIONS)}

    def paper_flag(self, dataset: str) -> str | None:
        """How to ask for the published settings on this data set, if there are any."""
        if "paper" not in self.presets:
            return None
        nearest = _nearest(self.settings_by_dataset("paper"), dataset)
        own = not self.settings_by_dataset("paper") or nearest.lower() == dataset.lower()
        return "--preset paper" if own else f"--preset paper:{nearest}"

    def draft(self, preset: str | None, dataset: str | None, input: str | None) -> Draft:
        """The base, then what the input changes, then the preset: its own, its input's, its data set's."""
        apart = (
            "presets",
            "inputs",
            "departures",
            "switches",
            "sources",
            "ablations",
            "search",
            "idea",
            "citation",
        )
        draft = Draft({key: deepcopy(value) for key, value in self.content.items() if key not in apart})
        draft.lay(self.content)
        common, particular = self._preset(preset, dataset, draft)
        usual = common.get("input") or self.content.get("input", "features")
        input = (
            usual if input is None or (input, usual) == ("images", "maps") else input
        )  # maps are made of photos
        takes = self.content.get("inputs", {self.content.get("input", "features"): {}})
        if input not in takes:
            raise ZooError(
                f"{self.label} takes {' or '.join(takes)}, not {input}. "
                + (
                    "Run it on a data set of photos or maps, with no method in front."
                    if input == "features"
                    else FRONT
                )
            )
        for layer in (takes[input], common, common.get(input, {}), particular):
            draft.lay(layer)
        draft.table["input"] = input
        return draft

    def _preset(self, preset: str | None, dataset: str | None, draft: Draft) -> tuple[Table, Table]:
        if preset is None and "fast" not in self.presets:
            return {}, {}
        name, _, borrowed = (preset or "fast").partition(":")
        name = name.lower()
        if name not in self.presets:
            raise ZooError(f"{self.label} has no preset '{name}'. {suggest(name, self.presets)}")
        tables = self.settings_by_dataset(name) or self.datasets(name)
        match = next((key for key in tables if key.lower() == (borrowed or dataset or "").lower()), None)
        if match is None and (borrowed or self.settings_by_dataset(name)):
            example = _nearest(tables, borrowed or dataset or "")
            raise ZooError(
                f"The {name} preset of {self.label} has settings for {', '.join(tables) or 'no single set'}"
                f", and none for {borrowed or dataset or 'other data'}. "
                f"Give the preset as `{name}:{example}` to borrow that set's, or as `fast`."
            )
        draft.table["preset"] = f"{name}:{match}" if borrowed else name
        return self.presets[name], tables[match] if match else {}


def _nearest(tables: Table, dataset: str) -> str:
    """The data set whose name is in this one's, as FLO is in FLO-resnet50; failing that, any."""
    return next((key for key in tables if key.lower() in dataset.lower()), next(iter(tables), "NAME"))
