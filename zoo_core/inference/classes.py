"""Adds unseen classes to a trained model."""

from dataclasses import replace

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from zoo_core.interfaces.data import Classes, TrainingData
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
            source = model.recipe.semantics or "att"
            classes = Classes(
                card.class_names,
                sizes.seen,
                {source: wider.scaled_class_vectors()},
                source,
                attribute_names=card.origin.get("attributes"),
            )
        wider.fit_classifier(TrainingData(rows["inputs"], rows["labels"], classes), card.choice)
    return FittedModel.of(wider, card.calibration, card.temperature)
