"""Validation, the refit and the test. Only `test` and the oracle ever read a test label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import geometric_mean

import numpy as np
from torch import Tensor

from zoo_core.data.dataset import Dataset
from zoo_core.data.settings import Setting, evidence_of, held_out_of
from zoo_core.evaluation.calibration import correction
from zoo_core.evaluation.metrics import Evaluation, Predictions
from zoo_core.evaluation.probabilities import calibration_error
from zoo_core.evaluation.selection import Candidate, OracleSelector, ValidationSelector
from zoo_core.interfaces.data import Inputs, Labelled, TrainingData
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Choice
from zoo_core.model.fitted import FittedModel
from zoo_core.recipes.recipe import Recipe
from zoo_core.training.trainer import Trainer

MOST_EPOCHS = 20


@dataclass(frozen=True)
class Trained:
    """A fitted model, the data that it was fitted on, and what was chosen for it."""

    fitted: FittedModel
    data: TrainingData
    epoch: int
    choice: Choice


def validate(
    recipe: Recipe,
    dataset: Dataset,
    setting: Setting,
    trainer: Trainer,
    watch: Callable[[Candidate], None] | None = None,
) -> list[Candidate]:
    """Every candidate at its best calibration, scored on held-out training rows.

    `watch` is shown the best candidate of each epoch of the first fold, as it comes.
    """
    folds, temperatures, choices = [], [], list[Choice]()
    for fold in range(recipe.folds):
        split = setting.validation(dataset, trainer.seed, fold)
        evidence = evidence_of(split, dataset)
        model = trainer.build(recipe, evidence)
        selector = ValidationSelector(held_out_of(split, dataset), trainer.progress, None if fold else watch)
        then = 0 if fold else recipe.folds - 1 + len(dataset.trainval) / len(split.train)
        trainer.fit(model, evidence, selector, f"validation {fold + 1}" if fold else "validation", then=then)
        folds.append(selector.evaluations(split.seen))
        temperatures.append(selector.temperatures())
        choices = choices or model.final_classifier.choices()
    shared = sorted(set.intersection(*map(set, folds)))
    epochs = sorted({epoch for epoch, _ in shared})[-MOST_EPOCHS:]  # a run that was made longer has more
    found = {
        (epoch, number): Candidate.of(
            epoch, choices[number], [fold[epoch, number] for fold in folds], calibrate=True
        )
        for epoch, number in shared
        if epoch in epochs
    }
    best = max(found, key=lambda key: found[key].harmonic, default=None)
    if best and all(best in each for each in temperatures):
        found[best] = replace(found[best], temperature=geometric_mean(each[best] for each in temperatures))
    if best and setting.corrects_calibration:
        pooled, final = (
            Evaluation.pooled([fold[best] for fold in folds]),
            setting.final(dataset, trainer.seed),
        )
        found[best] = replace(found[best], correction=correction(pooled, split, final))
    return list(found.values())


def refit(
    recipe: Recipe, dataset: Dataset, setting: Setting, trainer: Trainer, candidates: list[Candidate]
) -> Trained:
    """Train on all training rows as the best candidate says. With none: to the last epoch, and uncalibrated."""
    best = max(candidates, key=lambda candidate: candidate.harmonic, default=None)
    evidence = evidence_of(setting.final(dataset, trainer.seed), dataset)
    model = trainer.build(recipe, evidence)
    done = trainer.fit(model, evidence, epochs=best.epoch if best else None)
    choice = model.fit_classifier(done.data, best.choice if best else None)
    return Trained(
        FittedModel.of(model, best.calibration + best.correction, best.temperature)
        if best
        else FittedModel.of(model),
        done.data,
        done.position.epoch,
        choice,
    )


def fit_oracle(recipe: Recipe, dataset: Dataset, setting: Setting, trainer: Trainer) -> Trained:
    """The papers' rule: keep the epoch with the best test H, uncalibrated."""
    split = setting.final(dataset, trainer.seed)
    evidence, selector = (
        evidence_of(split, dataset),
        OracleSelector(held_out_of(split, dataset), trainer.progress),
    )
    model = trainer.build(recipe, evidence)
    done = trainer.fit(model, evidence, selector, "oracle")
    epoch, choice = selector.restore_best(model)
    return Trained(FittedModel.of(model), done.data, epoch, choice)


def test(fitted: FittedModel, rows: Labelled[Inputs], progress: Progress) -> Evaluation:
    confidence = []

    def noted(chunk: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        if fitted.temperature:
            confidence.append(fitted.probabilities(chunk[0]).amax(1).cpu().numpy())
        return chunk

    chunks, labels = map(noted, fitted.scores(rows.inputs, progress, zsl=True)), np.asarray(rows.labels)
    predictions = Predictions.of(chunks, fitted.seen, fitted.calibration)
    hits = predictions.at(fitted.calibration) == labels
    error = calibration_error(np.concatenate(confidence), hits) if confidence else None
    return Evaluation(predictions, labels, fitted.seen, error)
