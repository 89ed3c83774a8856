"""The last step of fitting: a calibrated model takes in shots and unlabelled rows."""

from copy import deepcopy
from dataclasses import replace

import torch

from zoo_core.interfaces.additions import Additions, Examples
from zoo_core.interfaces.data import Inputs, Labelled
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Choice
from zoo_core.model.fitted import FittedModel
from zoo_core.model.seeds import derive, seeded


class Adaptation:
    """Embeds the rows once. Each `with_choice` then starts from the model as it was given, and changes that model."""

    @torch.no_grad()
    def __init__(
        self,
        fitted: FittedModel,
        labelled: Labelled[Inputs] | None,
        unlabelled: Inputs | None,
        training: Labelled[Inputs] | None,
        progress: Progress,
        scored: bool = False,
    ) -> None:
        self._fitted, self._progress, model = fitted, progress, fitted.model
        self._refiner = model.refiner if unlabelled is not None else None
        pool = [] if unlabelled is None else list(map(model, model.batches(unlabelled, progress)))
        self._additions = Additions(
            self._embedded(labelled),
            pool,
            lambda: self._embedded(training),
            model.scaled_class_vectors(),
            fitted.offsets + (model.refiner.offsets if model.refiner else 0),
            fitted.temperature or self._guessed_temperature(pool),
            scored,
        )
        self._start = deepcopy(model.final_classifier.state_dict())

    def _embedded(self, rows: Labelled[Inputs] | None) -> Examples:
        if rows is None:
            return []
        model = self._fitted.model
        batches = list(map(model, model.batches(rows.inputs, self._progress)))
        labels = rows.labels.to(model.device).split([len(each["embedding"]) for each in batches])
        return list(zip(batches, labels, strict=True))

    def _guessed_temperature(self, pool: list[dict[str, torch.Tensor]]) -> float:
        """For a model without one: half the mean lead of a row's best class over its second."""
        for scores, _ in self._fitted.scores_of_embedded(pool[:1]):
            return max(-scores.topk(2).values.diff().mean().item() / 2, 1e-12)
        return 1.0

    def choices(self) -> list[Choice]:
        if self._refiner:
            return self._refiner.choices()
        return self._fitted.model.final_classifier.adaptations(bool(self._additions.unlabelled))

    @torch.no_grad()
    def with_choice(self, choice: Choice | None = None) -> FittedModel:
        """By default the first. The model's calibration is what is left for the core to subtract."""
        fitted, additions, choice = self._fitted, self._additions, choice or self.choices()[0]
        model, classifier = fitted.model, fitted.model.final_classifier
        classifier.load_state_dict(self._start)
        with seeded(derive(model.seed, "adapt"), model.device):
            if classifier.adapts and not self._refiner:
                classifier.adapt(additions, choice)
            elif classifier.adapts and additions.labelled:
                classifier.adapt(replace(additions, unlabelled=[]), classifier.adaptations(False)[0])
            if self._refiner:
                self._refiner.offsets.copy_(additions.offsets)
                self._refiner.adapt(additions, choice)
        return FittedModel.of(model, 0.0 if self._refiner else fitted.calibration, fitted.temperature)
