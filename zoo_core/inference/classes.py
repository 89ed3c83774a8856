"""Adds unseen classes to a trained model."""

from dataclasses import replace

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from zoo_core.interfaces.data import Classes, Labelled, TrainingData
from zoo_core.interfaces.errors import ZooError
from zoo_core.model.fitted import FittedModel
from zoo_core.model.network import Model
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.saved import TRAINING, ModelCard


def with_classes(model: Model, card: ModelCard, folder: RunFolder, vectors: torch.Tensor) -> FittedModel:
    """A copy of a model with more unseen classes. No part trains again but a classifier that must refit.

    `card` names all classes, the new ones last.
    """
    sizes = replace(model.given, classes=model.given.classes + len(vectors))
    wider = Model(model.recipe, sizes, model.registry, model.seed, losses=False).to(model.device)
    weights, blank = model.state_dict(), wider.state_dict()
    refits = model.final_classifier.refits
    padded = {f"owned.{slot}.{name}" for slot in wider.parts for name in wider.parts[slot].per_class}
    for key, value in weights.items():
        if key.replace("upstream.", "") == "class_vectors":
            weights[key] = torch.cat([value, vectors.to(value)])
        elif key in padded:
            weights[key] = torch.cat([value, value.new_zeros(len(vectors), *value.shape[1:])])
        elif value.shape != blank.get(key, value).shape:
            # Nothing reads the classifier of a model in front, and a classifier that refits starts afresh.
            if not (".owned.classifier." in key or (refits and key.startswith("owned.classifier."))):
                raise ZooError(
                    f"Classes cannot be added: the weight {key} is sized by their number. Train anew."
                )
            weights[key] = blank[key]
    wider.load_state_dict(weights)
    wider.shares = model.shares
    if refits:
        refitted(wider, card, stored_rows(folder, wider))
    return FittedModel.of(wider, card.calibration, card.temperature)


def stored_rows(folder: RunFolder, model: Model) -> Labelled[Tensor]:
    try:
        return Labelled(**load_file(folder.path / TRAINING, str(model.device)))
    except (OSError, SafetensorError) as error:
        raise ZooError(
            f"{folder.path / TRAINING} is missing or damaged, and adding classes needs it. Copy it again."
        ) from error


def refitted(model: Model, card: ModelCard, rows: Labelled[Tensor]) -> None:
    """Fit the final classifier again. Rows of unseen classes are shots."""
    source, seen = model.recipe.semantics or "att", rows.labels < model.sizes.seen
    with torch.no_grad():
        vectors = {source: model.scaled_class_vectors()}
    classes = Classes(
        card.class_names, model.sizes.seen, vectors, source, attribute_names=card.origin.get("attributes")
    )
    shots = None if seen.all() else Labelled(rows.inputs[~seen], rows.labels[~seen])
    model.fit_classifier(TrainingData(rows.inputs[seen], rows.labels[seen], classes, shots), card.choice)
