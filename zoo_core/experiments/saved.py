"""A trained model in its folder. It is safetensors and JSON alone, and needs nothing from outside."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file

from zoo_core.data.imported import BACKBONE
from zoo_core.experiments.folder import RunFolder
from zoo_core.experiments.result import FORMAT
from zoo_core.interfaces.batch import TrainingData
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.files import sha256, staged
from zoo_core.interfaces.part import Sizes
from zoo_core.interfaces.tensors import save_tensors
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry
from zoo_core.training.model import Model

if TYPE_CHECKING:
    from zoo_core.data.dataset import Dataset
    from zoo_core.experiments.protocol import Trained

WEIGHTS, TRAINING = "weights.safetensors", "training.safetensors"


class ModelCard(BaseModel):
    """`model.json`."""

    format: int = FORMAT
    recipe: Recipe
    sizes: Sizes
    class_names: list[str]
    seed: int
    choice: dict[str, float]
    calibration: float
    origin: dict[str, Any]
    weights_sha256: str


def save_model(folder: RunFolder, trained: Trained, data: Dataset, class_names: list[str]) -> None:
    model = trained.model
    model.save(folder.path / WEIGHTS)
    if model.final_classifier.refits:
        save_tensors(folder.path / TRAINING, {"inputs": trained.data.inputs, "labels": trained.data.labels})
    link_backbone(folder, data)
    card = ModelCard(
        recipe=model.recipe,
        sizes=model.given,
        class_names=class_names,
        seed=model.seed,
        choice=trained.choice,
        calibration=trained.calibration,
        origin=data.origin,
        weights_sha256=sha256(folder.path / WEIGHTS),
    )
    folder.write("model.json", card.model_dump_json(indent=2))


def link_backbone(folder: RunFolder, data: Dataset) -> None:
    """Give a run the backbone that made its features, so that it can take photos."""
    backbone = Path(data.location) / BACKBONE
    if "extraction" in data.origin and not data.photos and backbone.exists():
        with staged(folder.path / BACKBONE) as path:
            try:
                os.link(backbone, path)  # a sweep's runs then share the 100 MB
            except OSError:
                shutil.copyfile(backbone, path)


def open_model(folder: RunFolder, device: torch.device) -> tuple[Model, ModelCard]:
    card, path = folder.read("model.json", ModelCard), folder.path / WEIGHTS
    if not path.is_file() or sha256(path) != card.weights_sha256:
        raise ZooError(f"{path} is missing, damaged or another run's. Copy it again.")
    try:
        model = Model(card.recipe, card.sizes, Registry(), card.seed, losses=False)
        model.load(path)
    except ZooError as error:
        raise ZooError(
            f"The model in {folder.path} cannot be built. {error} "
            "Install the plugin that it was trained with, or give its file with --plugin."
        ) from error
    except (RuntimeError, ValueError) as error:
        raise ZooError(
            f"{path} does not fit the parts as they are now ({' '.join(str(error).split())[:200]}). "
            "Install the plugin versions that result.json lists."
        ) from error
    return model.to(device), card


def with_classes(model: Model, card: ModelCard, folder: RunFolder, vectors: torch.Tensor) -> Model:
    """A copy of a model with more unseen classes. No part trains again but a classifier that must refit."""
    sizes = replace(model.given, classes=model.given.classes + len(vectors))
    wider = Model(model.recipe, sizes, model.registry, model.seed, losses=False).to(model.device)
    weights, blank = model.state_dict(), wider.state_dict()
    refits = model.final_classifier.refits
    for key, value in weights.items():
        if key.replace("upstream.", "") == "class_vectors":
            weights[key] = torch.cat([value, vectors.to(value)])
        elif value.shape != blank.get(key, value).shape:
            # Nothing reads the classifier of a model in front, and a classifier that refits starts afresh.
            if not (".owned.classifier." in key or (refits and key.startswith("owned.classifier."))):
                raise ZooError(
                    f"Classes cannot be added: the weight {key} is sized by their number. Train anew."
                )
            weights[key] = blank[key]
    wider.load_state_dict(weights)
    if refits:
        try:
            rows = load_file(folder.path / TRAINING, str(model.device))
        except (OSError, SafetensorError) as error:
            raise ZooError(
                f"{folder.path / TRAINING} is missing or damaged, and adding classes needs it. Copy it again."
            ) from error
        with torch.no_grad():
            data = TrainingData(rows["inputs"], rows["labels"], wider.scaled_class_vectors(), sizes.seen)
        wider.fit_classifier(data, card.choice)
    return wider
