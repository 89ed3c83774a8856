"""Tiny evidence, and a recipe in which a given part can be tried on it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo_core.data.catalogue.shapes import make_shapes, shape_photos
from zoo_core.data.photos.extraction import Extractor
from zoo_core.data.settings import evidence_of
from zoo_core.data.splits import final_split
from zoo_core.interfaces.batch import Batch, Rows
from zoo_core.interfaces.data import Evidence, Inputs
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.check import needs_of
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.document import Document
from zoo_core.recipes.recipe import SLOT_ROLES, Recipe, options_in
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry
from zoo_core.training.trainer import Trainer

SMALL_MAPS: dict[str, Any] = {"backbone": "test_resnet", "weights": "random", "size": 96}


def small_settings(recipe: Recipe, registry: Registry, count: int = 2) -> dict[str, Any]:
    """Settings under which a recipe, and any in front of it, trains in a blink and downloads nothing."""
    first, front = recipe.chain()[0], "features." * (len(recipe.chain()) - 1)
    maps = {f"{front}maps.{key}": value for key, value in SMALL_MAPS.items()} if first.input == "maps" else {}
    return maps | {
        f"{slot}.{key}": value
        for slot, options in options_in(recipe, registry)
        for key, value in options.small(count).items()
    }


def shrunk(config: RecipeConfig, registry: Registry, count: int = 2) -> Recipe:
    small = small_settings(resolve(config, None, registry).recipe, registry, count)
    return resolve(replace(config, set=small | dict(config.set)), None, registry).recipe


@cache
def _shapes() -> Any:
    return make_shapes()


def tiny_evidence(recipe: Recipe, registry: Registry) -> Evidence[Inputs]:
    """Three rows of each seen class of `shapes`, and some of each kind of evidence that a part may need."""
    data = _shapes()
    if "shared space" in needs_of(recipe, registry):
        means = [data.features[data.labels == each].mean(0) for each in range(len(data.class_names))]
        data = replace(data, class_vectors=np.stack(means))
    split = replace(final_split(data), train=data.trainval[::11], unlabelled=data.test_unseen[::60])
    evidence = evidence_of(split, data)
    if (input := recipe.chain()[0].input) == "features":
        return evidence
    labelled, pool = (Photos.at(shape_photos(rows)) for rows in (split.train, split.unlabelled))
    if input == "images":
        return replace(evidence, inputs=labelled, unlabelled=pool)
    maps = partial(_small_extractor().maps, hardware=Hardware.choose("cpu", "float32"), progress=Progress())
    return replace(evidence, inputs=maps(labelled), unlabelled=maps(pool))


@cache
def _small_extractor() -> Extractor:
    return Extractor.named(SMALL_MAPS["backbone"], SMALL_MAPS["weights"]).for_maps(SMALL_MAPS["size"])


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
                recipes.append(RecipeConfig(method, preset, input=input))
    resolved, tried = [], []
    for config in recipes:
        with suppress(ZooError):
            resolved.append((config, resolve(config, None, registry).recipe))
    # A recipe with many roles has most of what a part may need, and features train sooner than photos.
    for config, recipe in sorted(
        resolved,
        key=lambda each: (
            each[1].input != "features",
            -len(SLOT_ROLES.keys() & each[1].parts),
            -len(each[1].losses),
        ),
    ):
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
        tried += [(use != name, config, slot) for slot, use in slots.items()]
    failure = None
    for _, config, slot in sorted(tried, key=lambda each: each[0]):
        use = {"batches" if role == "batches" else slot: name}
        try:
            yield (
                shrunk(
                    replace(config, use=use, set={f"{slot}.{key}": value for key, value in options.items()}),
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
    recipe = shrunk(RecipeConfig(method, set=set or {}, **changes), registry)
    trainer, evidence = (
        Trainer(registry, Hardware.choose("cpu", "float32")),
        tiny_evidence(recipe, registry),
    )
    model = trainer.build(recipe, evidence)
    data, parts = trainer.prepare(model, evidence).data, model.parts
    inputs = data.inputs.index_select(0, torch.arange(len(data)))
    return parts, Batch(Rows(inputs, data.labels, inputs), data.class_vectors, parts, pool=data.unlabelled)
