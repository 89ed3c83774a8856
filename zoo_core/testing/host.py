"""A tiny task, and a recipe in which a given part can be tried on it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.shapes import make_shapes, shape_photos
from zoo_core.data.splits import Sample, Task, final_split
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.photos import Photos
from zoo_core.recipes.document import Document, leaves
from zoo_core.recipes.recipe import SLOT_ROLES, Recipe
from zoo_core.recipes.resolve import Request, resolve
from zoo_core.registry.plugins import Registry

WIDTHS = {"hidden", "width", "projection", "components", "queue", "channels", "synthetic_per_class"}
WIDTHS |= {"real_per_class", "class_encoder", "class_decoder", "feature_decoder"}
COUNTS = ("epochs", "per_epoch", "least_steps", "zsl_epochs", "steps", "times")


def small_settings(recipe: Recipe) -> dict[str, Any]:
    """Settings under which a recipe trains in a blink, and downloads nothing."""
    settings: dict[str, Any] = {}
    for key, value in leaves({slot: table for slot, _, table in recipe.slots()}):
        last = key.rpartition(".")[2]
        if isinstance(value, int) and last in (*WIDTHS, *COUNTS):
            settings[key] = min(value, 16 if last in WIDTHS else 2)
        elif key.endswith("batches.size"):
            settings |= {key: 12, key.replace(".size", ".per_epoch"): 2}
    if recipe.parts["embedder"]["use"] == "backbone":
        settings |= {"embedder.model": "test_resnet", "embedder.weights": "random", "embedder.size": 64}
    return settings


def shrunk(request: Request, registry: Registry) -> Recipe:
    small = small_settings(resolve(request, None, registry).recipe)
    return resolve(replace(request, set=small | dict(request.set)), None, registry).recipe


@cache
def _shapes() -> Any:
    return make_shapes()


def tiny_task(input: str) -> Task:
    """Three rows of each seen class of `shapes`."""
    data = replace(_shapes(), trainval=_shapes().trainval[::11])
    task = final_split(data).task(data)
    if input == "images":
        paths = shape_photos(data.trainval)
        return replace(task, train=Sample(Photos.at(paths), task.train.labels))
    return replace(task, class_vectors=np.array(task.class_vectors))


def hosts(
    role: str, name: str, options: Mapping[str, Any], registry: Registry
) -> Iterator[tuple[Recipe, str]]:
    """Recipes with the part in a slot, and that slot: first those that have it, then those that can take it."""
    recipes = []
    for method in registry.recipes:
        document = Document.find(method, registry)
        for input in document.content.get("inputs", [None]):
            # On images the presets differ in their parts, and not only in their sizes.
            for preset in [None, "paper"] if input == "images" and "paper" in document.presets else [None]:
                recipes.append(Request(method, preset, input=input))
    tried = []
    for request in sorted(
        recipes, key=lambda each: (each.input == "images", Path(each.method).name != "cegzsl")
    ):
        try:
            recipe = resolve(request, None, registry).recipe
        except ZooError:
            continue
        slots = {slot: table["use"] for slot, kind, table in recipe.slots() if kind == role}
        if role == "batches":
            slots = {
                f"{slot}.batches": table["batches"]["use"]
                for slot, table in recipe.stages.items()
                if "batches" in table
            }
        elif role == "loss":
            slots = {slot: use for slot, use in slots.items() if use == name} or {"on_trial": ""}
        else:
            slots = {slot: "" for slot, kind in SLOT_ROLES.items() if kind == role} | slots
        tried += [(use != name, request, slot) for slot, use in slots.items()]
    failure = None
    for _, request, slot in sorted(tried, key=lambda each: each[0]):
        use = {"batches" if role == "batches" else slot: name}
        try:
            yield (
                shrunk(
                    replace(request, use=use, set={f"{slot}.{key}": value for key, value in options.items()}),
                    registry,
                ),
                slot,
            )
        except ZooError as error:
            failure = failure or error
    raise ZooError(f"No recipe can hold the {role} '{name}'. Ship one that does. {failure or ''}".strip())
