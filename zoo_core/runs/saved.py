"""A trained model in its folder. It is safetensors and JSON alone, and needs nothing from outside."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch
from pydantic import BaseModel
from torch import Tensor

from zoo_core.interfaces.data import Labelled
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.part import Sizes
from zoo_core.model.fitted import FittedModel
from zoo_core.model.network import Model
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.result import FORMAT
from zoo_core.system.files import link, sha256
from zoo_core.system.tensors import save_tensors

if TYPE_CHECKING:
    from zoo_core.data.dataset import Dataset
    from zoo_core.runs.protocol import Trained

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
    temperature: float | None = None
    calibration_shares: list[float] | None = None  # if they are not 1 for each of `sizes.seen`
    updates: list[dict[str, int]] = []  # what each `zoo update` added
    origin: dict[str, Any]
    weights_sha256: str


def save_model(folder: RunFolder, trained: Trained, data: Dataset) -> None:
    model, shots, rows = trained.fitted.model, trained.data.shots, None
    if model.final_classifier.refits:
        rows = Labelled(trained.data.features, trained.data.labels)
        if shots:
            rows = Labelled(
                torch.cat([rows.inputs, cast(Tensor, shots.inputs)]), torch.cat([rows.labels, shots.labels])
            )
    card = ModelCard(
        recipe=model.recipe,
        sizes=model.given,
        class_names=trained.data.classes.names,
        seed=model.seed,
        choice=trained.choice,
        calibration=trained.fitted.calibration,
        temperature=trained.fitted.temperature,
        origin=data.model_origin,
        weights_sha256="",
    )
    write_model(folder, model, card, rows, _backbone_of(data))


def write_model(
    folder: RunFolder, model: Model, card: ModelCard, rows: Labelled[Tensor] | None, backbone: Path | None
) -> None:
    """`rows` are the scaled ones that a classifier refits on."""
    model.save(folder.path / WEIGHTS)
    if rows:
        save_tensors(folder.path / TRAINING, {"inputs": rows.inputs, "labels": rows.labels})
    if backbone:
        link(backbone, folder.path / backbone.name)
    shares = None if model.shares == [1] * model.given.seen else model.shares
    known = {
        "sizes": model.given,
        "calibration_shares": shares,
        "weights_sha256": sha256(folder.path / WEIGHTS),
    }
    folder.write("model.json", card.model_copy(update=known).model_dump_json(indent=2))


def _backbone_of(data: Dataset) -> Path | None:
    return data.backbone if data.names_are_embedded or not data.photos else None


def link_backbone(folder: RunFolder, data: Dataset) -> None:
    """Give a run the backbone that made its features, so that it can take photos and names. Runs share its files."""
    if backbone := _backbone_of(data):
        link(backbone, folder.path / backbone.name)


def open_model(folder: RunFolder, device: torch.device, registry: Registry) -> tuple[FittedModel, ModelCard]:
    card, path = folder.read("model.json", ModelCard), folder.path / WEIGHTS
    if not path.is_file() or sha256(path) != card.weights_sha256:
        raise ZooError(f"{path} is missing, damaged or another run's. Copy it again.")
    try:
        model = Model(card.recipe, card.sizes, registry, card.seed, losses=False)
        model.load(path)
        model.shares = card.calibration_shares or model.shares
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
    return FittedModel.of(model.to(device), card.calibration, card.temperature), card
