"""What `zoo info` tells of a method, a part or a data set."""

import inspect
import re
import unicodedata
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from zoo_core.data.catalogue.download import address
from zoo_core.data.catalogue.store import Store
from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.document import SECTIONS, Document, leaves
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.catalogue import DatasetEntry, catalogue
from zoo_core.registry.plugins import Registry

ESCAPED = str.maketrans({mark: f"\\{mark}" for mark in "&%#"})


def info(name: str | Path, *, dataset: str | None = None, **changes: Any) -> dict[str, Any]:
    """Describe a method or recipe file, a part or a data set.

    For a method, `changes` are `run`'s `preset`, `input`, `features`, `use`, `set` and `epochs`, and
    `dataset` names the data set whose settings the preset should take.
    """
    registry, text = Registry(), str(name)
    if text.lower().endswith(".toml") or text.lower() in map(str.lower, registry.recipes):
        return _method(RecipeConfig(name, **changes), dataset, registry)
    if entry := catalogue().find(text):
        return _dataset(entry)
    if text in registry.datasets:
        return {"kind": "dataset", "name": text, "summary": registry.datasets[text].summary}
    wanted, _, text = text.rpartition(":")
    if roles := [
        role for role, entries in registry.parts.items() if text in entries and wanted in ("", role)
    ]:
        return {"kind": "part", "name": text, "roles": [_part(role, text, registry) for role in roles]}
    known = [
        *registry.recipes,
        *catalogue().datasets,
        *(part for parts in registry.parts.values() for part in parts),
    ]
    raise ZooError(f"No method, part or data set is called '{name}'. {suggest(text, known)}")


def _method(config: RecipeConfig, dataset: str | None, registry: Registry) -> dict[str, Any]:
    document = Document.find(config.method, registry)
    preset = (config.preset or "").lower()
    if dataset is None and document.settings_by_dataset(preset):
        dataset = next(iter(document.settings_by_dataset(preset)))
    resolved = resolve(config, dataset, registry)
    recipe = resolved.recipe
    settings = leaves({section: getattr(recipe, section) for section in SECTIONS})
    return {
        "kind": "method",
        **recipe.model_dump(include={"name", "summary", "source", "preset", "input", "adapted"}),
        "idea": document.content.get("idea", ""),
        "bibtex": bibtex(document.content["citation"]) if "citation" in document.content else None,
        "dataset": dataset if document.settings_by_dataset(recipe.preset) else None,
        "presets": {name: list(document.settings_by_dataset(name)) for name in document.presets},
        "parts": [
            {
                "slot": slot,
                "role": role,
                "use": table["use"],
                "summary": registry.parts[role][table["use"]].summary,
            }
            for slot, role, table in recipe.slots()
        ],
        "settings": [
            {
                "key": key.partition(".")[2],
                "value": value,
                "source": resolved.sources.get(key, "the part's default"),
            }
            for key, value in settings
            if key.count(".") > 2 or not key.endswith(".use")
        ],
        "published": [
            {"dataset": name, **table["published"], "note": table.get("note", "")}
            for name, table in document.datasets("paper").items()
            if "published" in table
        ],
        "published_note": document.presets.get("paper", {}).get("note", ""),
        "departures": document.content.get("departures", []),
        "switches": document.content.get("switches", {}),
        "recipe": recipe.to_toml(),
    }


def bibtex(citation: dict[str, Any]) -> str:
    """From a recipe's `citation`: `authors`, `title`, `year`, and a `booktitle` or a `journal`."""
    try:
        fields = {"author": " and ".join(citation["authors"]), "title": f"{{{citation['title']}}}"}
        fields |= {key: str(value) for key, value in citation.items() if key not in ("authors", "title")}
        word = next((each for each in re.findall(r"\w+", citation["title"]) if len(each) > 3), "")
        key = unicodedata.normalize(
            "NFKD", f"{citation['authors'][0].partition(',')[0]}{citation['year']}{word}".lower()
        )
    except (KeyError, IndexError, TypeError) as error:
        raise ZooError("A recipe's `citation` needs a list of `authors`, a `title` and a `year`.") from error
    kind = "article" if "journal" in fields else "inproceedings" if "booktitle" in fields else "misc"
    lines = [f"  {name} = {{{value.translate(ESCAPED)}}}," for name, value in fields.items()]
    return "\n".join([f"@{kind}{{{re.sub('[^a-z0-9]', '', key)},", *lines, "}"])


def _part(role: str, name: str, registry: Registry) -> dict[str, Any]:
    part = registry.part(role, name)
    options = [
        {
            "key": key,
            "default": "required"
            if field.is_required()
            else str(field.get_default(call_default_factory=True)),
            "about": "; ".join(filter(None, [field.description, _allowed(field.annotation)])),
        }
        for key, field in part.Options.model_fields.items()
    ]
    defaults = None if any(each["default"] == "required" for each in options) else part.Options()
    wiring = (
        {"needs": part.needs(defaults), "offers": part.offers(defaults)}
        if defaults
        else {"needs": [], "offers": []}
    )
    plugin, summary = registry.owners[role, name].name, registry.parts[role][name].summary
    return {
        "role": role,
        "plugin": plugin,
        "summary": summary,
        "about": inspect.getdoc(part),
        "options": options,
        **wiring,
    }


def _allowed(annotation: Any) -> str:
    return " or ".join(get_args(annotation)) if get_origin(annotation) is Literal else ""


def _dataset(entry: DatasetEntry) -> dict[str, Any]:
    store = Store(entry)
    files = [
        {"file": name, "here": not store.missing([name]), "from": address(file.download)}
        for name, file in entry.files.items()
    ]
    return {
        "kind": "dataset",
        **asdict(entry),
        "folder": str(store.folder) if files else None,
        "files": files,
    }
