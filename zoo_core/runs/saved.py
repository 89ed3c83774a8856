"""A trained model in its folder. It is safetensors and JSON alone, and needs nothing from outside."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from zoo_core.interfaces.data import Labelled
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.part import Sizes
from zoo_core.model.familiarity import Familiarity
from zoo_core.model.fitted import FittedModel
from zoo_core.model.network import Model
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.known import familiarity_of
from zoo_core.runs.result import FORMAT
from zoo_core.system.files import link, sha256
from zoo_core.system.memory import is_out_of_memory
from zoo_core.system.tensors import save_tensors

if TYPE_CHECKING:
    from zoo_core.data.dataset import Dataset
    from zoo_core.runs.protocol import Trained

WEIGHTS, TRAINING, FAMILIAR = "weights.safetensors", "training.safetensors", "familiar.safetensors"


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


@dataclass(frozen=True)
class Stored:
    """What a model's folder holds. `rows` are the scaled ones that a classifier refits on."""

    fitted: FittedModel
    card: ModelCard
    rows: Labelled[Tensor] | None = None
    familiarity: Familiarity | None = None
    backbone: Path | None = None

    @classmethod
    def of(cls, trained: Trained, data: Dataset) -> Stored:
        fitted, model, shots, rows = trained.fitted, trained.fitted.model, trained.data.shots, None
        if model.final_classifier.refits:
            rows = Labelled(trained.data.features, trained.data.labels)
            if shots:
                inputs = torch.cat([rows.inputs, cast(Tensor, shots.inputs)])
                rows = Labelled(inputs, torch.cat([rows.labels, shots.labels]))
        card = ModelCard(
            recipe=model.recipe,
            sizes=model.given,
            class_names=trained.data.classes.names,
            seed=model.seed,
            choice=trained.choice,
            calibration=fitted.calibration,
            temperature=fitted.temperature,
            origin=data.model_origin,
            weights_sha256="",
        )
        return cls(fitted, card, rows, familiarity_of(model, data), _backbone_of(data))

    def _card(self) -> ModelCard:
        model = self.fitted.model
        shares = None if model.shares == [1] * model.given.seen else model.shares
        return self.card.model_copy(update={"sizes": model.given, "calibration_shares": shares})

    def write(self, folder: RunFolder) -> None:
        self.fitted.model.save(folder.path / WEIGHTS)
        if self.rows:
            save_tensors(folder.path / TRAINING, {"inputs": self.rows.inputs, "labels": self.rows.labels})
        if self.familiarity:
            save_tensors(folder.path / FAMILIAR, self.familiarity.state_dict())
        if self.backbone:
            link(self.backbone, folder.path / self.backbone.name)
        card = self._card().model_copy(update={"weights_sha256": sha256(folder.path / WEIGHTS)})
        folder.write("model.json", card.model_dump_json(indent=2))

    def __reduce__(self) -> tuple[Any, ...]:
        """Parts refer to each other and to their plugins, so a pickle holds their weights and builds them anew."""
        model = self.fitted.model
        return _unpickled, (
            self._card(),
            model.weights(),
            model.device,
            self.rows,
            self.familiarity,
            self.backbone,
        )


def _unpickled(card: ModelCard, weights: dict[str, Tensor], device: torch.device, *rest: Any) -> Stored:
    return Stored(_built(card, weights, device, Registry()), card, *rest)


def _built(
    card: ModelCard, weights: dict[str, Tensor], device: torch.device, registry: Registry
) -> FittedModel:
    model = Model(card.recipe, card.sizes, registry, card.seed, losses=False)
    model.load_state_dict(weights)
    model.shares = card.calibration_shares or model.shares
    return FittedModel.of(model.to(device), card.calibration, card.temperature)


def familiarity_in(folder: RunFolder, device: torch.device) -> Familiarity | None:
    path = folder.path / FAMILIAR
    try:
        return Familiarity(**load_file(path)).to(device) if path.exists() else None
    except (SafetensorError, TypeError) as error:
        raise ZooError(f"{path} is damaged. Copy it again.") from error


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
        return _built(card, load_file(path), device, registry), card
    except ZooError as error:
        raise ZooError(
            f"The model in {folder.path} cannot be built. {error} "
            "Install the plugin that it was trained with, or give its file with --plugin."
        ) from error
    except (RuntimeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise ZooError(
            f"{path} does not fit the parts as they are now ({' '.join(str(error).split())[:200]}). "
            "Install the plugin versions that result.json lists."
        ) from error
