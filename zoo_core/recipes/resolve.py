"""From what the user asked for to one checked recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.recipes import edits
from zoo_core.recipes.check import Wiring, fill_defaults, validation_messages
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.document import SECTIONS, Document, Table
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry


@dataclass(frozen=True)
class ResolvedRecipe:
    recipe: Recipe
    document: Document
    sources: dict[str, str]
    could_take_images: bool  # whether the first recipe of the chain could
    notes: list[str] = field(default_factory=list)


def resolve(
    config: RecipeConfig, dataset: str | None, registry: Registry, wired: bool = True
) -> ResolvedRecipe:
    """`dataset` is the name by which a preset finds its settings. Unless `wired`, its parts may lack what they need."""
    return _resolve(Document.find(config.method, registry), config, dataset, registry, wired)


def _apart(changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A recipe's own changes, and those that `features.` sends to the recipe in front of it."""
    theirs = {key.removeprefix("features."): changes[key] for key in changes if key.startswith("features.")}
    return {key: changes[key] for key in changes if not key.startswith("features.")}, theirs


def _upstream(
    document: Document, config: RecipeConfig, dataset: str | None, registry: Registry
) -> ResolvedRecipe | None:
    """What `--features` names, or else what the recipe does: a method's name, or a whole recipe."""
    named = config.features or document.content.get("features")
    use, set = _apart(config.use)[1], _apart(config.set)[1]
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
    if front == document and not config.features:
        raise ZooError(f"{document.label} names itself under `features`. Name another recipe there.")
    preset = config.preset if front.presets else None
    if preset and not front.settings_by_dataset(preset.partition(":")[0]):
        preset = preset.partition(":")[0]
    return _resolve(front, RecipeConfig(front.label, preset, use, set, input=config.input), dataset, registry)


def _resolve(
    document: Document, config: RecipeConfig, dataset: str | None, registry: Registry, wired: bool = True
) -> ResolvedRecipe:
    heading = f"The recipe {document.label} cannot run"
    upstream = _upstream(document, config, dataset, registry)
    draft = document.draft(config.preset, dataset, "features" if upstream else config.input)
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
    warm = [slot for slot in config.use if edits.starts_warm(table, slot, registry)]
    for slot, name in _apart(config.use)[0].items():
        attempt(edits.use, slot, name, registry)
    settings = _apart(config.set)[0]
    late = [key for key in settings if f".steps.{edits.ADDED}" in key]  # of steps that are not there yet
    for key in (key for key in settings if key not in late):
        attempt(edits.set_value, key, settings[key])
    edits.drop_unused(table)
    if config.epochs is not None:
        attempt(edits.set_epochs, config.epochs)
    unsound = fill_defaults(table, registry)
    if not unsound:
        edits.place_losses(table, [slot for slot in table["losses"] if slot not in had], registry)
        for key in late:
            attempt(edits.set_value, key, settings[key])
        unsound = fill_defaults(table, registry) if late else []
    if wired and not unsound:
        problems += Wiring(_as_recipe(table, heading), registry).problems()
    refuse(heading, problems + unsound)
    images = upstream.could_take_images if upstream else "images" in document.content.get("inputs", {})
    notes = [
        f"The preset's short training counts on a warm start of the {slot}. Any weights of "
        f"'{table['parts'][slot]['use']}' start at random, and may need more --epochs and a higher rate."
        for slot in warm
        if slot in table["parts"] and not edits.starts_warm(table, slot, registry)
    ]
    return ResolvedRecipe(_as_recipe(table, heading), document, draft.sources, images, notes)


def with_defaults(recipe: Recipe, registry: Registry) -> Recipe:
    """A stored recipe, with the defaults of any options that its parts have gained since."""
    table = recipe.model_dump(mode="json")
    fill_defaults(table, registry)
    return Recipe.model_validate(
        table | {"features": recipe.features and with_defaults(recipe.features, registry)}
    )


def _as_recipe(table: Table, heading: str) -> Recipe:
    try:
        return Recipe.model_validate(table)
    except ValidationError as error:
        refuse(heading, validation_messages(error, Recipe, ""))
        raise
