"""From what the user asked for to one checked recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.recipes import edits
from zoo_core.recipes.check import Wiring, fill_defaults, worded
from zoo_core.recipes.document import SECTIONS, Document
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


def resolve(request: Request, dataset: str | None, registry: Registry) -> Resolved:
    """`dataset` is the name by which a preset finds its settings."""
    document = Document.find(request.method, registry)
    heading = f"The recipe {document.label} cannot run"
    draft = document.draft(request.preset, dataset, None)
    table = draft.table
    try:
        Recipe.model_validate(table)
    except ValidationError as error:
        refuse(heading, worded(error, Recipe, ""))
    for section in SECTIONS:
        table.setdefault(section, {})

    problems: list[str] = []

    def attempt(edit: Any, *arguments: Any) -> None:
        try:
            edit(draft, *arguments)
        except ZooError as error:
            problems.append(str(error))

    had = set(table["losses"])
    for slot, name in request.use.items():
        attempt(edits.use, slot, name, registry)
    for key, value in request.set.items():
        attempt(edits.set_value, key, value)
    edits.drop_unused(table)
    if request.epochs is not None:
        attempt(edits.set_epochs, request.epochs)
    unsound = fill_defaults(table, registry)
    if not unsound:
        for slot in [slot for slot in table["losses"] if slot not in had]:
            edits.place_loss(table, slot, registry)
        problems += Wiring(Recipe.model_validate(table), registry).problems()
    refuse(heading, problems + unsound)
    return Resolved(Recipe.model_validate(table), document, draft.sources)
