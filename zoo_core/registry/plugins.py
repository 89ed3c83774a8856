"""Finds plugins, and keeps the names that they register."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING

import pluggy

from zoo_core.interfaces import hooks
from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.registry.catalogue import catalogue

if TYPE_CHECKING:
    from zoo_core.interfaces.part import Part


@dataclass
class Plugin:
    name: str
    package: str
    problems: list[str] = field(default_factory=list)


class Registry:
    """Parts and recipes by name. A plugin that fails or claims a taken name leaves the others working."""

    def __init__(self, points: Iterable[EntryPoint] | None = None) -> None:
        self.plugins: list[Plugin] = []
        self.parts: dict[str, dict[str, hooks.PartEntry]] = {role: {} for role in hooks.ROLES}
        self.recipes: dict[str, Path] = {}
        self.owners: dict[tuple[str, str], Plugin] = {}
        found = entry_points(group=hooks.GROUP) if points is None else points
        # Bundled plugins go first, so that installing a package never changes what a name means.
        for point in sorted(found, key=lambda point: (point.name not in catalogue().plugins, point.name)):
            plugin = Plugin(point.name, f"{point.dist.name} {point.dist.version}" if point.dist else "")
            self.plugins.append(plugin)
            try:
                self._load(plugin, point)
            except (Exception, SystemExit) as error:
                plugin.problems.append(f"failed to load: {type(error).__name__}: {error}")

    def _load(self, plugin: Plugin, point: EntryPoint) -> None:
        manager = pluggy.PluginManager(hooks.GROUP)  # one each, so that a failure has an owner
        manager.add_hookspecs(hooks)
        manager.register(point.load())
        manager.check_pending()
        parts = [entry for found in manager.hook.zoo_parts() for entry in found]
        recipes = [Path(path) for found in manager.hook.zoo_recipes() for path in found]
        for entry in parts:
            if entry.role not in self.parts:
                plugin.problems.append(f"no role is called '{entry.role}'. {suggest(entry.role, self.parts)}")
            elif self._claim(plugin, entry.role, entry.name):
                self.parts[entry.role][entry.name] = entry
        for path in recipes:
            if self._claim(plugin, "method", path.stem):
                self.recipes[path.stem] = path

    def _claim(self, plugin: Plugin, kind: str, name: str) -> bool:
        if owner := self.owners.get((kind, name)):
            plugin.problems.append(f"its {kind} '{name}' is left out: plugin '{owner.name}' has that name")
            return False
        self.owners[kind, name] = plugin
        return True

    def part(self, role: str, name: str) -> type[Part]:
        """Import a part's class."""
        entry = self.parts[role].get(name)
        if entry is None:
            raise ZooError(f"No {role} is called '{name}'. {suggest(name, self.parts[role])}")
        try:
            return pkgutil.resolve_name(entry.target)
        except (Exception, SystemExit) as error:
            owner = self.owners[role, name]
            raise ZooError(
                f"The {role} '{name}' of plugin '{owner.name}' ({owner.package}) failed to load: {error}"
            ) from error
