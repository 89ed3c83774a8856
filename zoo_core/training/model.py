"""A recipe's parts, built for one data set, and the way from raw inputs to scores."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from zoo_core.data.splits import Task
from zoo_core.interfaces.batch import TrainingData
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.part import Part, Parts, Sizes
from zoo_core.interfaces.roles import FinalClassifier, Scaler
from zoo_core.recipes.recipe import Recipe, part_and_options
from zoo_core.registry.plugins import Registry
from zoo_core.training.device import derive, seeded

CPU = torch.device("cpu")
SCALED = {"feature_scaler": "features", "class_scaler": "attributes"}
ROWS_AT_ONCE = 1024


class Model(nn.Module):
    """Owns every part once. `sizes` are those of the data as it comes, before scaling."""

    class_vectors: Tensor

    def __init__(self, recipe: Recipe, sizes: Sizes, registry: Registry, seed: int) -> None:
        super().__init__()
        self.recipe, self.sizes, self.registry, self.seed = recipe, sizes, registry, seed
        self.register_buffer("class_vectors", torch.zeros(sizes.classes, sizes.attributes))
        self._tables = {slot: (role, table) for slot, role, table in recipe.slots() if role != "stage"}
        self._built: dict[str, Part] = {}
        self.parts = Parts(sizes, self._tables, self._build)
        widths = {size: self._scaler(slot).width for slot, size in SCALED.items() if slot in self.parts}
        self.parts.sizes = replace(sizes, **widths)
        self.owned = nn.ModuleDict()
        for slot in self.parts:
            self.owned[slot] = self.parts[slot]
        self.eval()

    def _build(self, slot: str) -> Part:
        if slot not in self._built:
            role, table = self._tables[slot]
            part, options = part_and_options(self.registry, role, table)
            width = [getattr(self.sizes, SCALED[slot])] if slot in SCALED else []
            with seeded(derive(self.seed, "start", slot), CPU):
                self._built[slot] = part(options, self.parts, *width)
        return self._built[slot]

    def _scaler(self, slot: str) -> Scaler:
        return cast(Scaler, self.parts[slot])

    @property
    def device(self) -> torch.device:
        return self.class_vectors.device

    @property
    def final_classifier(self) -> FinalClassifier:
        return cast(FinalClassifier, self.parts["classifier"])

    def _scale(self, slot: str, rows: Tensor) -> Tensor:
        if slot not in self.parts:
            return rows
        return torch.cat([self.parts[slot](chunk) for chunk in rows.split(ROWS_AT_ONCE)])

    @torch.no_grad()
    def adopt(self, task: Task) -> TrainingData:
        """Fit the scalers on a task's rows and seen classes, and return its data, scaled, on the device."""
        self.class_vectors.copy_(torch.from_numpy(task.class_vectors))
        rows = torch.from_numpy(task.train.inputs).to(self.device)
        for slot, fitted_on in (("feature_scaler", rows), ("class_scaler", self.class_vectors[: task.seen])):
            if slot in self.parts:
                with seeded(derive(self.seed, "fit", slot), self.device):
                    self._scaler(slot).fit(fitted_on)
        labels = torch.from_numpy(task.train.labels).to(self.device)
        vectors = self._scale("class_scaler", self.class_vectors)
        return TrainingData(self._scale("feature_scaler", rows), labels, vectors, task.seen)

    def fit_classifier(self, data: TrainingData) -> None:
        self.eval()
        with seeded(derive(self.seed, "fit", "classifier"), self.device):
            self.final_classifier.fit(data)

    @torch.no_grad()
    def scores(self, inputs: np.ndarray) -> Iterator[tuple[Tensor, Tensor]]:
        """For chunk after chunk of rows: scores over all classes, and over the unseen ones alone."""
        self.eval()
        vectors = self._scale("class_scaler", self.class_vectors)
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            rows = torch.tensor(inputs[start : start + ROWS_AT_ONCE], device=self.device)
            embedded = self.parts.embedder(self._scale("feature_scaler", rows))
            scores = self.final_classifier(embedded, vectors)
            if not scores.isfinite().all():
                raise ZooError(
                    f"The classifier ('{self.recipe.parts['classifier']['use']}') gave scores that are not "
                    "finite. Lower the learning rate, or check the scale of the inputs."
                )
            unseen = self.final_classifier.unseen_scores(embedded, vectors)
            yield scores, scores[:, self.sizes.seen :] if unseen is None else unseen
