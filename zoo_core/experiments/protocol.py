"""The three ways from a recipe and a data set to one trained model. Only `test` ever reads a test row."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass, field

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import Sample, Split, final_split, validation_split
from zoo_core.evaluation.metrics import Marking, Verdicts
from zoo_core.evaluation.selection import Candidate
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.recipe import Recipe
from zoo_core.training.model import Model
from zoo_core.training.runner import Runner, Workshop


@dataclass(frozen=True)
class Trained:
    model: Model
    epoch: int
    calibration: float = 0.0
    validation: list[Candidate] = field(default_factory=list)


def mark(model: Model, exam: Sample, progress: Progress) -> Marking:
    return Marking(
        Verdicts.of(model.scores(exam.inputs, progress), model.sizes.seen), exam.labels, model.sizes.seen
    )


def train(recipe: Recipe, dataset: Dataset, select: str, shop: Workshop) -> Trained:
    final = final_split(dataset)
    if select == "test":
        return _oracle(recipe, dataset, final, shop)
    if select == "last":
        return _fit(recipe, dataset, final, shop, None)
    candidates = validate(recipe, dataset, shop)
    best = max(candidates, key=lambda candidate: candidate.harmonic)
    return Trained(
        _fit(recipe, dataset, final, shop, best.epoch).model, best.epoch, best.calibration, candidates
    )


def validate(recipe: Recipe, dataset: Dataset, shop: Workshop) -> list[Candidate]:
    """The validation pass: each candidate epoch with its best calibration, scored on held-out training rows."""
    split = validation_split(dataset, shop.seed)
    runner = Runner(recipe, split.task(dataset), shop, "validation")
    wanted = runner.candidates()
    epochs = (
        epoch for epoch in runner.train(then=len(dataset.trainval) / len(split.train)) if epoch in wanted
    )
    return list(_examine(runner, epochs, split.exam(dataset), calibrate=True))


def _fit(recipe: Recipe, dataset: Dataset, split: Split, shop: Workshop, epochs: int | None) -> Trained:
    runner = Runner(recipe, split.task(dataset), shop, "final")
    *_, last = runner.train(epochs)
    runner.model.fit_classifier(runner.data)
    return Trained(runner.model, last)


def _oracle(recipe: Recipe, dataset: Dataset, split: Split, shop: Workshop) -> Trained:
    runner = Runner(recipe, split.task(dataset), shop, "oracle")
    best, epoch, weights = -1.0, 0, {}
    for candidate in _examine(runner, runner.train(), split.exam(dataset), calibrate=False):
        if candidate.harmonic > best:
            best, epoch, weights = candidate.harmonic, candidate.epoch, deepcopy(runner.model.state_dict())
    runner.model.load_state_dict(weights)
    return Trained(runner.model, epoch)


def _examine(runner: Runner, epochs: Iterator[int], exam: Sample, calibrate: bool) -> Iterator[Candidate]:
    for epoch in epochs:
        runner.model.fit_classifier(runner.data)
        candidate = Candidate.marked(epoch, mark(runner.model, exam, runner.shop.progress), calibrate)
        record = {"pass": runner.name, "epoch": epoch, "calibration": candidate.calibration}
        runner.shop.log(record | {"scores": asdict(candidate.metrics)})
        runner.shop.progress.status(f"H {candidate.harmonic:.1f} at epoch {epoch}")
        yield candidate
