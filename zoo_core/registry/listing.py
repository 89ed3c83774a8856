"""What `zoo list` shows."""

import tomllib
from pathlib import Path
from typing import Any

from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.registry.catalogue import catalogue
from zoo_core.registry.plugins import Registry

KINDS = ("methods", "parts", "datasets", "trackers", "plugins")


def listing(*kinds: str) -> dict[str, list[dict[str, Any]]]:
    """The installed methods, parts, datasets, trackers or plugins, by kind; by default, methods and datasets.

    A plugin with a problem is always listed.
    """
    for kind in kinds:
        if kind not in KINDS:
            raise ZooError(f"There is no list of '{kind}'. {suggest(kind, KINDS)}")
    registry = Registry()
    found: dict[str, list[dict[str, Any]]] = {
        "methods": [_method(name, path, registry) for name, path in sorted(registry.recipes.items())],
        "parts": [
            {"role": role, "name": name, "plugin": registry.owners[role, name].name, "summary": entry.summary}
            for role, entries in registry.parts.items()
            for name, entry in sorted(entries.items())
        ],
        "datasets": [
            {
                "name": name,
                "seen": entry.counts["seen"],
                "unseen": entry.counts["unseen"],
                "summary": entry.summary,
            }
            for name, entry in catalogue().datasets.items()
        ]
        + [
            {"name": name, "seen": None, "unseen": None, "summary": entry.summary}
            for name, entry in registry.datasets.items()
        ],
        "trackers": [
            {"name": name, "plugin": registry.owners["tracker", name].name, "summary": entry.summary}
            for name, entry in registry.trackers.items()
        ],
        "plugins": [vars(plugin) for plugin in registry.plugins],
    }
    troubled = [plugin for plugin in found["plugins"] if plugin["problems"]]
    return ({"plugins": troubled} if troubled else {}) | {
        kind: found[kind] for kind in kinds or ("methods", "datasets")
    }


def _method(name: str, path: Path, registry: Registry) -> dict[str, Any]:
    owner = registry.owners["method", name.lower()]
    try:
        summary = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("summary", "")
    except (OSError, ValueError) as error:
        owner.problems.append(f"its recipe {path.name} cannot be read: {error}")
        summary = "(cannot be read)"
    return {"name": name, "plugin": owner.name, "summary": summary}
