"""The rules that choose an epoch and a calibration."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from zoo_core.evaluation.calibration import Rule, uncalibrated
from zoo_core.evaluation.metrics import Evaluation, Metrics, Predictions
from zoo_core.evaluation.probabilities import Sample
from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.data import Inputs, Labelled, TrainingData
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Choice
from zoo_core.model.fitted import FittedModel
from zoo_core.model.network import Model
from zoo_core.system.tensors import prefixed, under
from zoo_core.training.selector import Selector

RULES = ("val", "last", "test")


@dataclass(frozen=True)
class Candidate:
    """An epoch and a choice of the classifier's, as they did on held-out rows."""

    epoch: int
    choice: dict[str, float]
    calibration: float
    metrics: Metrics
    # Worked out for the best alone:
    correction: float = 0.0  # what the final model adds to the calibration
    temperature: float | None = None
    adapted: "Candidate | None" = None  # how it went on to take in shots and a pool
    scaling: str | None = None  # the column_scaler that validation added

    @classmethod
    def of(cls, epoch: int, choice: dict[str, float], folds: Sequence[Evaluation], rule: Rule) -> "Candidate":
        """Several folds share one calibration, and count as one large set of rows."""
        pooled = Evaluation.pooled(folds)
        calibration = rule(pooled)
        return cls(epoch, choice, calibration, pooled.metrics(calibration))

    @property
    def harmonic(self) -> float:
        """Or S, where no row is of an unseen class."""
        return (self.metrics.seen if self.metrics.unseen is None else self.metrics.harmonic) or 0.0

    def record(self) -> dict[str, object]:
        """For the log."""
        return {
            key: value
            for key, value in asdict(self).items()
            if key not in ("correction", "temperature", "adapted", "scaling")
        }


def rule_for(model: Model, choice: Choice, rule: Rule) -> Rule:
    return (
        rule
        if model.recipe.stages
        or model.upstream
        or model.refiner
        or model.final_classifier.favours_seen(choice)
        else uncalibrated
    )


class _HeldOutSelector(Selector):
    """Scores each of the classifier's choices on held-out rows, which are scaled once for all of them."""

    def __init__(self, held_out: Labelled[Inputs], progress: Progress) -> None:
        self._inputs, self._labels, self._progress = held_out.inputs, held_out.labels.numpy(), progress
        self._scaled = False
        self._state: dict[str, Tensor] = {}

    def state_dict(self) -> dict[str, Tensor]:
        return self._state

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._state = state

    @torch.no_grad()
    def _embedded(self, model: Model) -> Iterator[Outputs]:
        if model.final_classifier.reads_unscaled:
            yield from map(model, model.batches(self._inputs, self._progress))
            return
        if not self._scaled:
            self._inputs, self._scaled = model.scaled(self._inputs, self._progress), True
        yield from model.embed_scaled(self._inputs, self._progress)

    def _candidates(
        self, model: Model, data: TrainingData, epoch: int, rule: Rule
    ) -> Iterator[tuple[Candidate, Predictions, Sample]]:
        """Each with a sample of its scores. The model has taken on each choice when its candidate comes."""
        model.fit_classifier(data)
        choices = model.final_classifier.choices()
        embedded: Iterable[Outputs] = self._embedded(model)
        if len(choices) > 1:
            with torch.no_grad():
                embedded = [each | model.final_classifier.row_side(each) for each in embedded]
        for choice in choices:
            if len(choices) > 1:
                model.final_classifier.choose(choice)
            sample = Sample(len(self._labels), len(data.classes))
            chunks = map(sample.taken_from, FittedModel.of(model).scores_of_embedded(embedded))
            predictions = Predictions.of(chunks, len(model.shares))
            candidate = Candidate.of(
                epoch,
                choice,
                [Evaluation(predictions, self._labels, len(model.shares))],
                rule_for(model, choice, rule),
            )
            self._progress.status(f"H {candidate.harmonic:.1f} at epoch {epoch}")
            yield candidate, predictions, sample


class ValidationSelector(_HeldOutSelector):
    """Keeps the predictions of evenly spaced epochs, the last among them, so that folds can be pooled."""

    def __init__(
        self,
        held_out: Labelled[Inputs],
        progress: Progress,
        watch: Callable[[Candidate], None] | None = None,
        rule: Rule = Evaluation.best_calibration,
    ) -> None:
        super().__init__(held_out, progress)
        self._watch, self._rule = watch, rule

    def observe(self, model: Model, data: TrainingData, epoch: int) -> list[dict[str, object]]:
        last = [{"epochs": 0, "candidates": 1}, *model.recipe.stages.values()][-1]
        if epoch not in (
            -(-last["epochs"] * (number + 1) // last["candidates"]) for number in range(last["candidates"])
        ):
            return []
        found = []
        for number, (candidate, predictions, sample) in enumerate(
            self._candidates(model, data, epoch, self._rule)
        ):
            found.append(candidate)
            self._state[f"{epoch} {number}"] = predictions.packed()
            self._state[f"sample {epoch} {number}"] = sample.scores()
        if self._watch:
            self._watch(max(found, key=lambda candidate: candidate.harmonic))
        return [candidate.record() for candidate in found]

    def evaluations(self, seen: int) -> dict[tuple[int, ...], Evaluation]:
        """By epoch and number of the choice."""
        return {
            tuple(map(int, key.split())): Evaluation(Predictions.unpacked(packed), self._labels, seen)
            for key, packed in self._state.items()
            if key[0].isdigit()
        }

    def samples(self) -> dict[tuple[int, ...], Tensor]:
        """Some rows' scores, by the same. A stored checkpoint may have none."""
        return {
            tuple(map(int, key.split()[1:])): scores
            for key, scores in self._state.items()
            if key.startswith("sample")
        }


class OracleSelector(_HeldOutSelector):
    """Keeps the weights with the best uncalibrated H on the test rows."""

    def observe(self, model: Model, data: TrainingData, epoch: int) -> list[dict[str, object]]:
        records = []
        for number, (candidate, *_) in enumerate(self._candidates(model, data, epoch, uncalibrated)):
            records.append(candidate.record())
            if not self._state or candidate.harmonic > self._state["best"][0]:
                self._state = prefixed("weights", deepcopy(model.state_dict()))
                self._state["best"] = torch.tensor([candidate.harmonic, epoch, number], dtype=torch.float64)
        return records

    def restore_best(self, model: Model) -> tuple[int, Choice]:
        """Give the model those weights, and return their epoch and choice."""
        model.load_state_dict(under("weights", self._state))
        _, epoch, number = map(int, self._state["best"])
        return epoch, model.final_classifier.choices()[number]
