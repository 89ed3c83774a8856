"""From what the user asked for to one checked recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.recipes import edits
from zoo_core.recipes.check import Wiring, fill_defaults, worded
from zoo_core.recipes.document import SECTIONS, Document, Table
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry


@dataclass(frozen=True)
class Request:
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


@dataclass(frozen=True)
class Resolved:
    recipe: Recipe
    document: Document
    sources: dict[str, str]
    could_take_images: bool  # whether the first recipe of the chain could


def resolve(request: Request, dataset: str | None, registry: Registry) -> Resolved:
    """`dataset` is the name by which a preset finds its settings."""
    return _resolve(Document.find(request.method, registry), request, dataset, registry)


def _apart(changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A recipe's own changes, and those that `features.` sends to the recipe in front of it."""
    theirs = {key.removeprefix("features."): changes[key] for key in changes if key.startswith("features.")}
    return {key: changes[key] for key in changes if not key.startswith("features.")}, theirs


def _upstream(
    document: Document, request: Request, dataset: str | None, registry: Registry
) -> Resolved | None:
    """What `--features` names, or else what the recipe does: a method's name, or a whole recipe."""
    named = request.features or document.content.get("features")
    use, set = _apart(request.use)[1], _apart(request.set)[1]
    if named is None:
        if use or set:
            raise ZooError(
                f"features.{next(iter(use | set))} changes the recipe of `--features METHOD`. Give one."
            )
        return None
    front = (
        Document(f"{document.label} [features]", named)
        if isinstance(named, dict)
        else Document.find(named, registry)
    )
    if front == document and not request.features:
        raise ZooError(f"{document.label} names itself under `features`. Name another recipe there.")
    preset = request.preset if front.presets else None
    if preset and not front.settings_by_dataset(preset.partition(":")[0]):
        preset = preset.partition(":")[0]
    return _resolve(front, Request(front.label, preset, use, set, input=request.input), dataset, registry)


def _resolve(document: Document, request: Request, dataset: str | None, registry: Registry) -> Resolved:
    heading = f"The recipe {document.label} cannot run"
    upstream = _upstream(document, request, dataset, registry)
    draft = document.draft(request.preset, dataset, "features" if upstream else request.input)
    table = draft.table
    table["features"] = upstream and upstream.recipe
    _as_recipe(table, heading)
    for section in SECTIONS:
        table.setdefault(section, {})

    problems: list[str] = []

    def attempt(edit: Any, *arguments: Any) -> None:
        try:
            edit(draft, *arguments)
        except ZooError as error:
            problems.append(str(error))

    had = set(table["losses"])
    for slot, name in _apart(request.use)[0].items():
        attempt(edits.use, slot, name, registry)
    for key, value in _apart(request.set)[0].items():
        attempt(edits.set_value, key, value)
    edits.drop_unused(table)
    if request.epochs is not None:
        attempt(edits.set_epochs, request.epochs)
    unsound = fill_defaults(table, registry)
    if not unsound:
        for slot in [slot for slot in table["losses"] if slot not in had]:
            edits.place_loss(table, slot, registry)
        problems += Wiring(_as_recipe(table, heading), registry).problems()
    refuse(heading, problems + unsound)
    images = upstream.could_take_images if upstream else "images" in document.content.get("inputs", {})
    return Resolved(_as_recipe(table, heading), document, draft.sources, images)


def _as_recipe(table: Table, heading: str) -> Recipe:
    try:
        return Recipe.model_validate(table)
    except ValidationError as error:
        refuse(heading, worded(error, Recipe, ""))
        raise
