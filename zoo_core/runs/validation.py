"""Validation: what held-out training rows say of each epoch and choice, and the calibration that follows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from zoo_core.data.dataset import Dataset
from zoo_core.data.settings import Setting, held_out_of
from zoo_core.data.splits import Split, can_validate
from zoo_core.evaluation import calibration as rules
from zoo_core.evaluation.metrics import Evaluation, Predictions
from zoo_core.evaluation.probabilities import temperature_of
from zoo_core.evaluation.selection import Candidate, ValidationSelector, rule_for
from zoo_core.model.fitted import FittedModel
from zoo_core.model.network import Model
from zoo_core.recipes.recipe import Recipe
from zoo_core.runs.evidence import each_adaptation, first_pass, has_adaptation, training_evidence
from zoo_core.runs.scaling import scalings_for
from zoo_core.training.trainer import Trainer

MOST_EPOCHS = 20
REPEATED_BELOW = 32  # seen classes
SCALING_PASSES, SCALING_LEAD = 4, 3.0  # on so few classes; and the H by which a scaling must beat the first
SMALL_PASSES, ROW_PASSES = (
    9,
    3,
)  # on few classes, for a recipe that fits at once: with classes held out, and without

Watch = Callable[[Candidate], None]
Key = tuple[int, ...]  # an epoch, and the number of a choice


def validate(
    recipe: Recipe, dataset: Dataset, setting: Setting, trainer: Trainer, watch: Watch | None = None
) -> list[Candidate]:
    """Every candidate at its calibration, scored on held-out training rows, under the scaling that did best.

    `watch` is shown the best candidate of each epoch of the first fold, as it comes.
    """
    if not can_validate(dataset):
        return []
    found = [
        _Validation(recipe.with_scaling(scaling), dataset, setting, trainer, scaling).candidates(
            None if place else watch
        )
        for place, scaling in enumerate(scalings_for(recipe, dataset))
    ]
    scores = [max((each.harmonic for each in candidates), default=0) for candidates in found]
    return found[scores.index(max(scores)) if max(scores) > scores[0] + SCALING_LEAD else 0]


@dataclass
class _Validation:
    recipe: Recipe
    dataset: Dataset
    setting: Setting
    trainer: Trainer
    scaling: str | None

    def __post_init__(self) -> None:
        self.first = self.setting.validation(self.dataset, self.trainer.seed)
        self.models: list[Model] = []  # of the folds, if they are needed again and need no more training
        self.small = self.setting.is_small(self.dataset)
        at_once = not any(link.stages for link in self.recipe.chain())
        self.repeats = at_once and self.setting.is_small(self.dataset, REPEATED_BELOW)
        is_seen = self.first.labels_of(self.first.held_out, self.dataset) < self.first.seen
        self.has_both = is_seen.any() and not is_seen.all()
        self.rule: rules.Rule = rules.uncalibrated
        if self.has_both:
            self.rule = rules.smoothed if self.small else Evaluation.best_calibration
        elif is_seen.any() and len(self.dataset.unseen):
            self.rule = rules.by_seen_rows

    def candidates(self, watch: Watch | None) -> list[Candidate]:
        model, folds, samples = self._passes(watch)
        choices, few = model.final_classifier.choices(), self.setting.has_few_rows(self.dataset)
        allowed = model.final_classifier.few_choices() if few else choices
        shared = set.intersection(*map(set, folds))
        epochs = sorted({epoch for epoch, _ in shared})[-MOST_EPOCHS:]  # a run that was made longer has more
        found = {
            key: Candidate.of(
                key[0],
                choices[key[1]],
                [fold[key] for fold in folds],
                rule_for(model, choices[key[1]], self.rule),
            )
            for key in product(epochs, map(choices.index, allowed))
            if key in shared
        }
        if few:  # another choice must beat the safest by one training row's worth
            safe = max((each.harmonic for each in found.values() if each.choice == allowed[0]), default=0)
            bar = safe + 100 / len(self.dataset.trainval)
            found = {
                key: each for key, each in found.items() if each.choice == allowed[0] or each.harmonic > bar
            }
        if key := max(found, key=lambda key: found[key].harmonic, default=None):
            best, pooled = found[key], Evaluation.pooled([fold[key] for fold in folds])
            if all(key in each for each in samples):
                best = replace(
                    best, temperature=self._temperature(best, pooled, [each[key] for each in samples])
                )
            if self.has_both and rule_for(model, best.choice, self.rule) is self.rule:
                best = replace(best, correction=self._carried_over(best, pooled) - best.calibration)
            if has_adaptation(self.recipe, self.first, self.trainer.registry):
                before = rules.correction(
                    pooled, self.first, self.setting.final(self.dataset, self.trainer.seed)
                )
                best = replace(best, adapted=self._adapted(best, len(folds), before))
            found[key] = best
        return [replace(each, scaling=self.scaling) for each in found.values()]

    def _passes(
        self, watch: Watch | None
    ) -> tuple[Model, list[dict[Key, Evaluation]], list[dict[Key, Tensor]]]:
        """The last fold's model, and each fold's evaluations and samples of scores."""
        dataset, trainer = self.dataset, self.trainer
        noisy = self.scaling is not None and self.setting.is_small(dataset, REPEATED_BELOW)
        passes = max(self.recipe.folds, SMALL_PASSES * self.repeats, SCALING_PASSES * noisy)
        folds, samples = [], []
        for fold in range(passes):
            split = first_pass(
                self.recipe, self.setting.validation(dataset, trainer.seed, fold), dataset, trainer.registry
            )
            evidence = training_evidence(self.recipe, split, dataset, trainer.registry)
            model = trainer.build(self.recipe, evidence)
            selector = ValidationSelector(
                held_out_of(split, dataset), trainer.progress, None if fold else watch, self.rule
            )
            then = 0 if fold else passes - 1 + len(dataset.trainval) / len(split.train)
            name = self._named(f"validation {fold + 1}" if fold else "validation")
            trainer.fit(model, evidence, selector, name, then=then)
            folds.append(selector.evaluations(split.seen))
            samples.append(selector.samples())
            if has_adaptation(self.recipe, self.first, trainer.registry) and not self.recipe.stages:
                self.models.append(model)
        return model, folds, samples

    def _named(self, name: str) -> str:
        """Each pass needs a name of its own, for its checkpoint."""
        return f"{name}, {self.scaling}" if self.scaling else name

    def _temperature(self, best: Candidate, pooled: Evaluation, samples: list[Tensor]) -> float:
        scores = torch.cat(samples)
        scores[:, : self.first.seen] -= best.calibration
        return temperature_of(scores, pooled.predictions.at(best.calibration) == pooled.labels)

    def _carried_over(self, best: Candidate, pooled: Evaluation) -> float:
        """The calibration for the final model, which has more seen classes than any fold and other unseen ones."""
        dataset, final = self.dataset, self.setting.final(self.dataset, self.trainer.seed)
        # With few classes, each one that is held out makes unseen ones look weaker than they will be.
        kept = self.first.seen / final.seen if self.small else 1
        carried = kept * best.calibration
        if self.setting.corrects_calibration:
            carried += rules.correction(pooled, self.first, final)
        if not (self.repeats and self.small) or dataset.shares_a_space or not len(dataset.unseen):
            return carried
        # Meet it half-way with the one that gives up as many seen rows to the real unseen classes.
        gaps, is_seen, _ = pooled.gaps()
        splits = (
            self.setting.validation(dataset, self.trainer.seed, fold, False) for fold in range(ROW_PASSES)
        )
        real = np.concatenate([self._gaps(split, best) for split in splits])
        return (carried + float(np.quantile(real, kept * (gaps[is_seen] < best.calibration).mean()))) / 2

    def _adapted(self, best: Candidate, passes: int, before: float) -> Candidate:
        """The folds again, with the best candidate's model taking in their shots and pools in each way that it can.

        Its calibration is on top of the first. A separate pool gets none, since it may be unlike these.
        """
        trainer, folds = self.trainer, []
        for fold in range(passes):
            split = self.setting.validation(self.dataset, trainer.seed, fold)
            model = self.models.pop(0) if self.models else self._fitted(split, best, f"adaptation {fold + 1}")
            model.final_classifier.choose(best.choice)
            fitted = FittedModel.of(model, best.calibration, best.temperature)
            folds.append(list(each_adaptation(fitted, split, self.dataset, trainer.progress)))
        calibrates = self.has_both and self.setting.unlabelled != "separate"
        rule = rule_for(model, best.choice, self.rule) if calibrates else rules.uncalibrated
        found = []
        for outcomes in zip(*folds, strict=True):
            choices, evaluations, samples = zip(*outcomes, strict=True)
            found.append((Candidate.of(best.epoch, choices[0], evaluations, rule), evaluations, samples))
        chosen, evaluations, samples = max(found, key=lambda each: each[0].harmonic)
        pooled = Evaluation.pooled(evaluations)
        if (
            calibrates and rule is self.rule
        ):  # the correction follows the new scores' scale, in place of the old
            final = self.setting.final(self.dataset, trainer.seed)
            chosen = replace(chosen, correction=rules.correction(pooled, self.first, final) - before)
        return replace(chosen, temperature=self._temperature(chosen, pooled, list(samples)))

    def _fitted(self, split: Split, best: Candidate, name: str) -> Model:
        evidence = training_evidence(self.recipe, split, self.dataset, self.trainer.registry)
        model = self.trainer.build(self.recipe, evidence)
        model.fit_classifier(
            self.trainer.fit(model, evidence, name=self._named(name), epochs=best.epoch).data, best.choice
        )
        return model

    def _gaps(self, split: Split, best: Candidate) -> np.ndarray:
        fitted, rows = (
            FittedModel.of(self._fitted(split, best, "calibration")),
            held_out_of(split, self.dataset),
        )
        return Predictions.of(fitted.scores(rows.inputs, self.trainer.progress, zsl=True), split.seen).gap
