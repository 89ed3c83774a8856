"""The three ways from a recipe and a data set to one trained model. Only `test` ever reads a test row."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import Sample, final_split, validation_split
from zoo_core.evaluation.metrics import Marking, Verdicts
from zoo_core.evaluation.selection import Candidate
from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Choice
from zoo_core.interfaces.tensors import prefixed, under
from zoo_core.recipes.recipe import Recipe
from zoo_core.training.model import Model
from zoo_core.training.runner import Runner, Workshop

MOST_EPOCHS = 20


@dataclass(frozen=True)
class Trained:
    model: Model
    data: TrainingData
    epoch: int
    choice: Choice
    calibration: float = 0.0
    validation: list[Candidate] = field(default_factory=list)


@dataclass(frozen=True)
class _Exam:
    """Held-out rows, scaled once for all of a pass's candidates."""

    rows: Tensor | Photos
    labels: np.ndarray

    @classmethod
    def of(cls, runner: Runner, sample: Sample) -> "_Exam":
        return cls(runner.model.scaled(sample.inputs, runner.shop.progress), sample.labels)


def mark(model: Model, exam: Sample, progress: Progress) -> Marking:
    return _marking(model, model.embed(exam.inputs, progress), exam.labels)


def _marking(model: Model, embedded: Iterable[Outputs], labels: np.ndarray) -> Marking:
    return Marking(Verdicts.of(model.classify(embedded), model.sizes.seen), labels, model.sizes.seen)


def train(recipe: Recipe, dataset: Dataset, select: str, shop: Workshop) -> Trained:
    if select == "test":
        return _oracle(recipe, dataset, shop)
    if select == "last":
        return _fit(recipe, dataset, shop, None, None)
    candidates = validate(recipe, dataset, shop)
    best = max(candidates, key=lambda candidate: candidate.harmonic)
    final = _fit(recipe, dataset, shop, best.epoch, best.choice)
    return replace(final, calibration=best.calibration, validation=candidates)


def validate(
    recipe: Recipe, dataset: Dataset, shop: Workshop, watch: Callable[[Candidate], None] | None = None
) -> list[Candidate]:
    """The validation pass: every candidate at its best calibration, scored on held-out training rows.

    `watch` is shown the best candidate of each epoch of the first fold, as it comes.
    """
    folds = [_fold(recipe, dataset, shop, fold, None if fold else watch) for fold in range(recipe.folds)]
    choices = folds[0][1]
    shared = sorted(set.intersection(*(set(markings) for markings, _ in folds)))
    epochs = sorted({epoch for epoch, _ in shared})[-MOST_EPOCHS:]  # a run that was made longer has more
    return [
        Candidate.marked(
            epoch, choices[number], [markings[epoch, number] for markings, _ in folds], calibrate=True
        )
        for epoch, number in shared
        if epoch in epochs
    ]


def _fold(
    recipe: Recipe, dataset: Dataset, shop: Workshop, fold: int, watch: Callable[[Candidate], None] | None
) -> tuple[dict[tuple[int, int], Marking], list[Choice]]:
    """Each candidate's marking, by its epoch and the number of its choice; and the choices."""
    split = validation_split(dataset, shop.seed, fold)
    runner = Runner(recipe, split.task(dataset), shop, f"validation {fold + 1}" if fold else "validation")
    exam, wanted = _Exam.of(runner, split.exam(dataset)), runner.candidates()
    then = recipe.folds - 1 + len(dataset.trainval) / len(split.train)
    with closing(runner.train(then=0 if fold else then)) as epochs:
        for epoch in filter(wanted.__contains__, epochs):
            found = list(_examine(runner, epoch, exam, calibrate=True))
            runner.kept |= {
                f"{epoch} {number}": marking.verdicts.packed() for number, (_, marking) in enumerate(found)
            }
            if watch:
                watch(max((candidate for candidate, _ in found), key=lambda candidate: candidate.harmonic))
    markings = {}
    for key, packed in runner.kept.items():
        epoch, number = map(int, key.split())
        markings[epoch, number] = Marking(Verdicts.unpacked(packed), exam.labels, split.seen)
    return markings, runner.model.final_classifier.choices()


def _fit(
    recipe: Recipe, dataset: Dataset, shop: Workshop, epochs: int | None, choice: Choice | None
) -> Trained:
    runner = Runner(recipe, final_split(dataset).task(dataset), shop, "final")
    list(runner.train(epochs))
    return Trained(
        runner.model, runner.data, runner.place.epoch, runner.model.fit_classifier(runner.data, choice)
    )


def _oracle(recipe: Recipe, dataset: Dataset, shop: Workshop) -> Trained:
    split = final_split(dataset)
    runner = Runner(recipe, split.task(dataset), shop, "oracle")
    exam = _Exam.of(runner, split.exam(dataset))
    with closing(runner.train()) as epochs:
        for epoch in epochs:
            for number, (candidate, _) in enumerate(_examine(runner, epoch, exam, calibrate=False)):
                if not runner.kept or candidate.harmonic > runner.kept["best"][0]:
                    runner.kept = prefixed("weights", deepcopy(runner.model.state_dict()))
                    runner.kept["best"] = torch.tensor(
                        [candidate.harmonic, epoch, number], dtype=torch.float64
                    )
    runner.model.load_state_dict(under("weights", runner.kept))
    _, epoch, number = map(int, runner.kept["best"])
    return Trained(runner.model, runner.data, epoch, runner.model.final_classifier.choices()[number])


def _examine(runner: Runner, epoch: int, exam: _Exam, calibrate: bool) -> Iterator[tuple[Candidate, Marking]]:
    model, progress = runner.model, runner.shop.progress
    model.fit_classifier(runner.data)
    choices = model.final_classifier.choices()
    embedded: Iterable[Outputs] = model.embed_scaled(exam.rows, progress)
    if len(choices) > 1:
        embedded = list(embedded)
    for choice in choices:
        if len(choices) > 1:
            model.final_classifier.choose(choice)
        marking = _marking(model, embedded, exam.labels)
        candidate = Candidate.marked(epoch, choice, [marking], calibrate)
        runner.log(asdict(candidate))
        progress.status(f"H {candidate.harmonic:.1f} at epoch {epoch}")
        yield candidate, marking
