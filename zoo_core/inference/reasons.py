"""Why a model gave an input its class: the attributes that it found, or the seen classes that it went by."""

from functools import cache
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from zoo_core.data.imported import lists_no_photos
from zoo_core.data.load import photo_paths
from zoo_core.data.settings import inputs_of
from zoo_core.data.summary import has_photos
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Embedder
from zoo_core.model.fitted import FittedModel
from zoo_core.registry.catalogue import catalogue
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.resolve import load_again
from zoo_core.runs.result import Result
from zoo_core.runs.saved import ModelCard

SHOWN = 4  # attributes, seen classes and training photos


class Reasons:
    @torch.no_grad()
    def __init__(self, fitted: FittedModel, card: ModelCard, folder: RunFolder, progress: Progress) -> None:
        self._model, self._card, self._vectors = fitted.model, card, fitted.model.scaled_class_vectors()
        self._locates = (
            not self._model.upstream and type(self._model.parts.embedder).locate is not Embedder.locate
        )
        self._weights = self._model.final_classifier.built_from(self._vectors)
        if not self._locates and self._weights is None:
            raise ZooError(
                f"{card.recipe.name} gives no reasons for a class. Leave out --explain, or use an attention method "
                f"or {catalogue().recommended}."
            )
        self._paths: list[str] = []
        self._sources = cache(self._built_from)
        if self._weights is not None:
            try:
                self._load_training_photos(folder, progress)
            except ZooError as error:
                progress.say(f"No training photos are shown. {error}")

    def _load_training_photos(self, folder: RunFolder, progress: Progress) -> None:
        """A model holds none, so they come from its run's data set, if that is still where it was."""
        if not folder.result.exists():
            raise ZooError(f"{folder.path} is a model without its run, and names no data set.")
        model, facts = self._model, folder.read("result.json", Result).data
        if lists_no_photos(Path(facts.location)):
            return
        data = load_again(facts, model.recipe, None, None, model.registry, progress, False, model.device.type)
        if has_photos(data):
            batches = model.batches(inputs_of(data.trainval, data), progress)
            self._rows = torch.cat([F.normalize(model(batch)["embedding"], dim=1) for batch in batches])
            self._classes = [data.class_names[each] for each in data.labels[data.trainval]]
            self._paths = list(map(str, np.array(photo_paths(data), dtype=object)[data.trainval]))

    @torch.no_grad()
    def of(self, batch: Tensor, best: list[int]) -> list[dict[str, Any]]:
        """For each of a batch's inputs and its best class: `attributes`, `built_from` and `nearest`, as far as they apply."""
        found: list[dict[str, Any]] = [{} for _ in best]
        if self._weights is not None:
            found = [{"built_from": list(map(dict, self._sources(own)))} for own in best]
        if not (self._locates or self._paths):
            return found
        embedding = self._model(batch)["embedding"]
        places = self._model.parts.embedder.locate(batch) if self._locates else None
        for row, (reasons, own) in enumerate(zip(found, best, strict=True)):
            if places is not None:
                reasons["attributes"] = self._attributes(embedding[row], places[row], own)
            if self._paths:
                reasons["nearest"] = self._nearest(embedding[row])
        return found

    def _attributes(self, evidence: Tensor, places: Tensor, own: int) -> list[dict[str, Any]]:
        """Of those that the class has more of than the others, the ones that add most to its lead over their mean."""
        more = self._vectors[own] - self._vectors.mean(0)
        added, names = (evidence * more).relu(), self._card.origin.get("attributes") or []
        shares = added * (more > 0) / added.sum().clamp(min=1e-12)
        if len(names) != len(shares) or self._card.recipe.semantics not in (None, "att"):
            names = [f"attribute {number + 1}" for number in range(len(shares))]
        grids = (
            F.normalize(places.double(), p=1, dim=1)
            .round(decimals=4)
            .unflatten(1, (isqrt(places.shape[1]), -1))
        )
        return [
            {"attribute": names[each], "share": share, "regions": grids[each].tolist()}
            for each, share in _largest(shares)
            if share > 0
        ]

    def _built_from(self, own: int) -> list[dict[str, Any]]:
        if self._weights is None or own < self._weights.shape[1]:
            return []
        return [
            {"class": self._card.class_names[each], "weight": value}
            for each, value in _largest(self._weights[own])
            if value > 0
        ]

    def _nearest(self, embedding: Tensor) -> list[dict[str, Any]]:
        return [
            {"photo": self._paths[each], "class": self._classes[each], "cosine": value}
            for each, value in _largest(self._rows @ F.normalize(embedding, dim=0))
        ]


def _largest(values: Tensor) -> list[tuple[int, float]]:
    best = values.topk(min(SHOWN, len(values)))
    return list(zip(best.indices.tolist(), best.values.double().round(decimals=4).tolist(), strict=True))
