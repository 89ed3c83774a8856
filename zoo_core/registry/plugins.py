"""Finds plugins, and keeps the names that they register."""

from __future__ import annotations

import os
import pkgutil
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import Distribution, EntryPoint, distributions, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from zoo_core.interfaces import hooks
from zoo_core.interfaces.errors import Stopped, ZooError, refuse, suggest
from zoo_core.registry.catalogue import catalogue

if TYPE_CHECKING:
    from zoo_core.interfaces.part import Part


FILES = "ZOO_PLUGINS"
_ADDED: list[Path] = []  # by `add_plugin`


@dataclass
class Plugin:
    name: str
    package: str
    problems: list[str] = field(default_factory=list)


def plugin_files() -> list[Path]:
    named = (Path(path).resolve() for path in os.environ.get(FILES, "").split(os.pathsep) if path)
    return list(dict.fromkeys([*named, *_ADDED]))


def add_plugin(path: str | Path) -> None:
    """Load one Python file as a plugin, from now on in this process, with no packaging."""
    path = Path(path).expanduser().resolve()
    if path.suffix != ".py" or not path.is_file():
        raise ZooError(f"There is no Python file at {path}.")
    plugins = Registry(files=dict.fromkeys([*plugin_files(), path])).plugins
    refuse(
        f"The plugin {path} cannot be used",
        [each for plugin in plugins if plugin.name == path.name for each in plugin.problems],
    )
    _ADDED.append(path)


@contextmanager
def _importing(plugin: Plugin) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        hint = f"Stopped while importing the plugin '{plugin.name}' ({plugin.package}). If it hangs there, mend or remove it."
        raise Stopped(getattr(stop, "signal", signal.SIGINT), hint) from None


def _title(package: Distribution | None) -> str:
    return f"{package.name} {package.version}" if package else ""


def _lacking(package: Distribution) -> list[str]:
    """Requirements that are absent. A plugin's parts are imported late, so an import error would show them late."""
    names = [re.split(r"[^\w.-]", line)[0] for line in package.requires or () if ";" not in line]
    return [name for name in names if not any(distributions(name=name))]


def _load_file(path: Path) -> Any:
    loaded = sys.modules.get(path.stem)
    if loaded is None:
        spec = spec_from_file_location(path.stem, path)
        assert spec and spec.loader
        loaded = sys.modules[path.stem] = module_from_spec(spec)
        try:
            spec.loader.exec_module(loaded)
        except BaseException:
            del sys.modules[path.stem]
            raise
    if Path(getattr(loaded, "__file__", None) or "").resolve() != path.resolve():
        raise ImportError(f"another module is called {path.stem}, so rename the file")
    return loaded


class Registry:
    """Parts and recipes by name. A plugin that fails or claims a taken name leaves the others working."""

    def __init__(
        self, points: Iterable[EntryPoint] | None = None, files: Iterable[Path] | None = None
    ) -> None:
        self.files = plugin_files() if files is None else list(files)
        self.plugins: list[Plugin] = []
        self.parts: dict[str, dict[str, hooks.PartEntry]] = {role: {} for role in hooks.ROLES}
        self.recipes: dict[str, Path] = {}
        self.datasets: dict[str, hooks.DataEntry] = {}
        self.trackers: dict[str, hooks.TrackerEntry] = {}
        self.owners: dict[tuple[str, str], Plugin] = {
            ("data set", name.lower()): Plugin("core", "") for name in catalogue().datasets
        }
        self.modules: list[str] = []
        found = entry_points(group=hooks.GROUP) if points is None else points
        title = cache(_title)  # which parses the package's whole README
        # Bundled plugins go first, so that installing a package never changes what a name means.
        for point in sorted(found, key=lambda point: (point.name not in catalogue().plugins, point.name)):
            self._add(Plugin(point.name, title(point.dist)), point.load)
            if point.dist and point.name not in catalogue().plugins:
                self.plugins[-1].problems += [
                    f"needs {name}, which is not installed" for name in _lacking(point.dist)
                ]
        for path in self.files:
            self._add(Plugin(path.name, "file"), partial(_load_file, path))

    def _add(self, plugin: Plugin, load: Callable[[], Any]) -> None:
        self.plugins.append(plugin)
        try:
            with _importing(plugin):
                self._register(plugin, load())
        except (Exception, SystemExit) as error:
            plugin.problems.append(f"failed to load: {type(error).__name__}: {error}")

    def _register(self, plugin: Plugin, module: Any) -> None:
        if (wanted := getattr(module, "ZOO_API", hooks.API)) != hooks.API:
            plugin.problems.append(
                f"is written for API version {wanted}, and this zoo has {hooks.API}: upgrade the older"
            )
            return
        manager = pluggy.PluginManager(hooks.GROUP)  # one each, so that a failure has an owner
        manager.add_hookspecs(hooks)
        manager.register(module)
        manager.check_pending()
        parts = [entry for found in manager.hook.zoo_parts() for entry in found]
        recipes = [Path(path) for found in manager.hook.zoo_recipes() for path in found]
        datasets = [entry for found in manager.hook.zoo_datasets() for entry in found]
        trackers = [entry for found in manager.hook.zoo_trackers() for entry in found]
        if not (parts or recipes or datasets or trackers):
            plugin.problems.append("registers nothing: give it a `zoo_parts` function, under `@hookimpl`")
        self.modules += [
            getattr(module, "__name__", ""),
            *(entry.target.partition(":")[0] for entry in parts),
        ]
        for data in datasets:
            if self._claim(plugin, "data set", data.name.lower()):
                self.datasets[data.name] = data
        for tracker in trackers:
            if self._claim(plugin, "tracker", tracker.name.lower()):
                self.trackers[tracker.name.lower()] = tracker
        for entry in parts:
            if entry.role not in self.parts:
                plugin.problems.append(f"no role is called '{entry.role}'. {suggest(entry.role, self.parts)}")
            elif self._claim(plugin, entry.role, entry.name):
                self.parts[entry.role][entry.name] = entry
        for path in recipes:
            if self._claim(plugin, "method", path.stem.lower()):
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
            raise ZooError(f"No {role} is called '{name}'. {suggest(name, self.parts[role])}{self.trouble()}")
        part = self.imported(entry.target, role, name)
        if role == "comparator":
            from zoo_core.interfaces.plain import as_comparator

            part = as_comparator(part)
        if not (isinstance(part, type) and issubclass(part, _base(role))):
            owner = self.owners[role, name].name
            raise ZooError(
                f"The {role} '{name}' of plugin '{owner}' must be a subclass of {_base(role).__name__}."
            )
        return part

    def imported(self, target: str, kind: str, name: str) -> Any:
        owner = self.owners[kind, name]
        try:
            with _importing(owner):
                return pkgutil.resolve_name(target)
        except (Exception, SystemExit) as error:
            raise ZooError(
                f"The {kind} '{name}' of plugin '{owner.name}' ({owner.package}) failed to load: "
                f"{type(error).__name__}: {error}. Mend or reinstall that plugin."
            ) from error

    def trouble(self) -> str:
        """A sentence for a name that is not found, if a plugin that failed might have had it."""
        failed = [f"'{plugin.name}' {plugin.problems[0]}" for plugin in self.plugins if plugin.problems]
        return f" A plugin has a problem: {'; '.join(failed)}." if failed else ""


def _base(role: str) -> type[Part]:
    homes = {
        "module": "part:Part",
        "batches": "stage:Batches",
        "stage": "stage:Stage",
        "classifier": "roles:FinalClassifier",
        "refiner": "roles:Refiner",
    }
    return pkgutil.resolve_name(f"zoo_core.interfaces.{homes.get(role, f'roles:{role.title()}')}")
