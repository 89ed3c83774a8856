"""The three ways from a recipe and a data set to one trained model. Only `test` ever reads a test row."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import Sample, final_split, validation_split
from zoo_core.evaluation.metrics import Marking, Verdicts
from zoo_core.evaluation.selection import Candidate
from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Choice
from zoo_core.recipes.recipe import Recipe
from zoo_core.training.model import Model
from zoo_core.training.runner import Runner, Workshop


@dataclass(frozen=True)
class Trained:
    model: Model
    epoch: int
    choice: Choice
    calibration: float = 0.0
    validation: list[Candidate] = field(default_factory=list)


def mark(model: Model, exam: Sample, progress: Progress) -> Marking:
    return _marking(model, model.embed(exam.inputs, progress), exam)


def _marking(model: Model, embedded: Iterable[Outputs], exam: Sample) -> Marking:
    return Marking(Verdicts.of(model.classify(embedded), model.sizes.seen), exam.labels, model.sizes.seen)


def train(recipe: Recipe, dataset: Dataset, select: str, shop: Workshop) -> Trained:
    if select == "test":
        return _oracle(recipe, dataset, shop)
    if select == "last":
        return _fit(recipe, dataset, shop, None, None)
    candidates = validate(recipe, dataset, shop)
    best = max(candidates, key=lambda candidate: candidate.harmonic)
    final = _fit(recipe, dataset, shop, best.epoch, best.choice)
    return replace(final, calibration=best.calibration, validation=candidates)


def validate(recipe: Recipe, dataset: Dataset, shop: Workshop) -> list[Candidate]:
    """The validation pass: every candidate at its best calibration, scored on held-out training rows."""
    folds = []
    for fold in range(recipe.folds):
        split = validation_split(dataset, shop.seed, fold)
        runner = Runner(recipe, split.task(dataset), shop, f"validation {fold + 1}" if fold else "validation")
        then = recipe.folds - fold - 1 + len(dataset.trainval) / len(split.train)
        epochs = filter(runner.candidates().__contains__, runner.train(then=0 if fold else then))
        folds.append(list(_examine(runner, epochs, split.exam(dataset), calibrate=True)))
    return [
        Candidate.marked(
            same[0][0].epoch, same[0][0].choice, [marking for _, marking in same], calibrate=True
        )
        for same in zip(*folds, strict=True)
    ]


def _fit(
    recipe: Recipe, dataset: Dataset, shop: Workshop, epochs: int | None, choice: Choice | None
) -> Trained:
    runner = Runner(recipe, final_split(dataset).task(dataset), shop, "final")
    *_, last = runner.train(epochs)
    return Trained(runner.model, last, runner.model.fit_classifier(runner.data, choice))


def _oracle(recipe: Recipe, dataset: Dataset, shop: Workshop) -> Trained:
    split = final_split(dataset)
    runner = Runner(recipe, split.task(dataset), shop, "oracle")
    best, weights = None, {}
    for candidate, _ in _examine(runner, runner.train(), split.exam(dataset), calibrate=False):
        if best is None or candidate.harmonic > best.harmonic:
            best, weights = candidate, deepcopy(runner.model.state_dict())
    assert best is not None
    runner.model.load_state_dict(weights)
    return Trained(runner.model, best.epoch, best.choice)


def _examine(
    runner: Runner, epochs: Iterator[int], exam: Sample, calibrate: bool
) -> Iterator[tuple[Candidate, Marking]]:
    model, shop = runner.model, runner.shop
    for epoch in epochs:
        model.fit_classifier(runner.data)
        choices = model.final_classifier.choices()
        embedded: Iterable[Outputs] = model.embed(exam.inputs, shop.progress)
        if len(choices) > 1:
            embedded = list(embedded)
        for choice in choices:
            model.final_classifier.choose(choice)
            marking = _marking(model, embedded, exam)
            candidate = Candidate.marked(epoch, choice, [marking], calibrate)
            shop.log({"pass": runner.name} | asdict(candidate))
            shop.progress.status(f"H {candidate.harmonic:.1f} at epoch {epoch}")
            yield candidate, marking
