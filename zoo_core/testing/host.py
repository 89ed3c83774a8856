"""A tiny task, and a recipe in which a given part can be tried on it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from zoo_core.data.shapes import make_shapes, shape_photos
from zoo_core.data.splits import Sample, Task, final_split
from zoo_core.interfaces.batch import Batch, Rows
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.document import Document, leaves
from zoo_core.recipes.recipe import SLOT_ROLES, Recipe
from zoo_core.recipes.resolve import Request, resolve
from zoo_core.registry.plugins import Registry
from zoo_core.training.runner import Runner, Workshop

WIDTHS = {"hidden", "width", "projection", "components", "queue", "channels", "synthetic_per_class"}
WIDTHS |= {"noise", "real_per_class", "class_encoder", "class_decoder", "feature_decoder"}
COUNTS = ("epochs", "per_epoch", "least_steps", "zsl_epochs", "steps", "times")


def small_settings(recipe: Recipe, count: int = 2) -> dict[str, Any]:
    """Settings under which a recipe, and any in front of it, trains in a blink and downloads nothing."""
    settings: dict[str, Any] = {}
    for key, value in leaves({slot: table for slot, _, table in recipe.slots()}):
        last = key.rpartition(".")[2]
        if isinstance(value, int) and last in (*WIDTHS, *COUNTS):
            settings[key] = min(value, 16 if last in WIDTHS else count)
        elif key.endswith("batches.size"):
            settings |= {key: 12, key.replace(".size", ".per_epoch"): count}
    if recipe.parts["embedder"]["use"] == "backbone":
        settings |= {"embedder.model": "test_resnet", "embedder.weights": "random", "embedder.size": 64}
    front = small_settings(recipe.features, count) if recipe.features else {}
    return settings | {f"features.{key}": value for key, value in front.items()}


def shrunk(request: Request, registry: Registry, count: int = 2) -> Recipe:
    small = small_settings(resolve(request, None, registry).recipe, count)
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
    return task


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
        elif role == "stage":  # its own recipe is the only one that is sure to suit it
            slots = {slot: use for slot, use in slots.items() if use == name}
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
    raise ZooError(f"No recipe can hold the {role} '{name}'. Ship one that has it. {failure or ''}".strip())


def bench(method: str | Path, set: Mapping[str, Any] | None = None, **changes: Any) -> tuple[Parts, Batch]:
    """A recipe's parts, small and untrained, and a batch of `shapes` for them: for testing a formula.

    The arguments are `zoo_core.run`'s.
    """
    registry = Registry()
    recipe = shrunk(Request(method, set=set or {}, **changes), registry)
    shop = Workshop(registry, Hardware.choose("cpu", "float32"), 0, Progress())
    runner = Runner(recipe, tiny_task(recipe.chain()[0].input), shop, "final")
    data, parts = runner.data, runner.model.parts
    inputs = data.inputs.index_select(0, torch.arange(len(data)))
    return parts, Batch(Rows(inputs, data.labels, inputs), data.class_vectors, parts)
