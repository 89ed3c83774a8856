"""The refit and the test, which follow `validate`. Only `test` and the oracle ever read a test label."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from zoo_core.data.dataset import Dataset
from zoo_core.data.settings import Setting, held_out_of
from zoo_core.data.splits import Split, can_validate
from zoo_core.evaluation.metrics import Evaluation, Predictions
from zoo_core.evaluation.probabilities import calibration_error
from zoo_core.evaluation.selection import Candidate, OracleSelector
from zoo_core.interfaces.data import Inputs, Labelled, TrainingData
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Choice
from zoo_core.model.fitted import FittedModel
from zoo_core.recipes.check import learns
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.catalogue import catalogue
from zoo_core.registry.plugins import Registry
from zoo_core.runs.evidence import adaptation_of, has_adaptation, training_evidence
from zoo_core.runs.scaling import scalings_for
from zoo_core.runs.validation import validate as validate
from zoo_core.training.trainer import Trainer


@dataclass(frozen=True)
class Trained:
    """A fitted model, the data that it was fitted on, and what was chosen for it."""

    fitted: FittedModel
    data: TrainingData
    epoch: int
    choice: Choice


def check_rows(recipe: Recipe, dataset: Dataset, registry: Registry) -> None:
    if len(dataset.seen) < 2 and learns(recipe, registry):
        raise ZooError(
            f"{recipe.name} needs training rows of two classes or more, and {dataset.name} has them of "
            f"{len(dataset.seen)}. Add some, or run {catalogue().untrained}, which needs none."
        )


def refit(
    recipe: Recipe, dataset: Dataset, setting: Setting, trainer: Trainer, candidates: list[Candidate]
) -> Trained:
    """Train on all training rows as the best candidate says. With none: to the last epoch, and uncalibrated."""
    best = max(candidates, key=lambda candidate: candidate.harmonic, default=None)
    recipe = recipe.with_scaling(best.scaling if best else scalings_for(recipe, dataset)[0])
    split = setting.final(dataset, trainer.seed)
    evidence = training_evidence(recipe, split, dataset, trainer.registry)
    model = trainer.build(recipe, evidence)
    done = trainer.fit(model, evidence, epochs=best.epoch if best else None)
    choice = model.fit_classifier(done.data, best.choice if best else None)
    if best:
        fitted = FittedModel.of(model, best.calibration + best.correction, best.temperature)
    elif learns(recipe, trainer.registry):
        if not can_validate(dataset):
            model.final_classifier.choose(choice := model.final_classifier.few_choices()[0])
        fitted = FittedModel.of(model)
    else:
        fitted = FittedModel.of(model, 0.0, dataset.model_origin.get("tower", {}).get("temperature"))
    return _adapted(
        Trained(fitted, done.data, done.position.epoch, choice),
        split,
        dataset,
        trainer,
        best and best.adapted,
    )


def _adapted(
    trained: Trained, split: Split, dataset: Dataset, trainer: Trainer, how: Candidate | None
) -> Trained:
    """Once it is calibrated, a model takes in any shots and unlabelled rows that it has not trained on."""
    if not has_adaptation(trained.fitted.model.recipe, split, trainer.registry):
        return trained
    fitted = adaptation_of(trained.fitted, split, dataset, trainer.progress).with_choice(
        how.choice if how else None
    )
    if not how:
        return replace(trained, fitted=fitted)
    fitted = FittedModel.of(
        fitted.model, fitted.calibration + how.calibration + how.correction, how.temperature
    )
    return replace(trained, fitted=fitted, choice=trained.choice | how.choice)


def fit_oracle(recipe: Recipe, dataset: Dataset, setting: Setting, trainer: Trainer) -> Trained:
    """The papers' rule: keep the epoch with the best test H, uncalibrated."""
    recipe, split = (
        recipe.with_scaling(scalings_for(recipe, dataset)[0]),
        setting.final(dataset, trainer.seed),
    )
    evidence, selector = (
        training_evidence(recipe, split, dataset, trainer.registry),
        OracleSelector(held_out_of(split, dataset), trainer.progress),
    )
    model = trainer.build(recipe, evidence)
    done = trainer.fit(model, evidence, selector, "oracle")
    epoch, choice = selector.restore_best(model)
    return _adapted(Trained(FittedModel.of(model), done.data, epoch, choice), split, dataset, trainer, None)


def test(fitted: FittedModel, rows: Labelled[Inputs], progress: Progress) -> Evaluation:
    confidence = []

    def noted(chunk: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        if fitted.temperature:
            confidence.append(fitted.probabilities(chunk[0]).amax(1).cpu().numpy())
        return chunk

    chunks, labels = map(noted, fitted.scores(rows.inputs, progress, zsl=True)), np.asarray(rows.labels)
    predictions = Predictions.of(chunks, fitted.seen, fitted.calibration)
    hits = predictions.at(fitted.calibration) == labels
    if not confidence:
        return Evaluation(predictions, labels, fitted.seen)
    top = np.concatenate(confidence)
    return Evaluation(predictions, labels, fitted.seen, top, calibration_error(top, hits))
