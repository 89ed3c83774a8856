"""A finished run, opened again: to predict, or to score anew."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from zoo_core.data.load import load_dataset
from zoo_core.data.splits import final_split
from zoo_core.evaluation.metrics import Verdicts
from zoo_core.experiments.folder import RunFolder
from zoo_core.experiments.protocol import mark
from zoo_core.experiments.result import Result, fields_of
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.plugins import Registry
from zoo_core.training.model import Model


@dataclass(frozen=True)
class Predictor:
    """A trained model. `classes` has the seen ones first, and orders the columns of `scores`."""

    model: Model
    classes: list[str]
    calibration: float

    def predict(self, inputs: ArrayLike) -> list[str]:
        """The name of each row's best class."""
        verdicts = Verdicts.of(self.model.scores(self._checked(inputs), Progress()), self.model.sizes.seen)
        return [self.classes[each] for each in verdicts.predictions(self.calibration)]

    def scores(self, inputs: ArrayLike) -> np.ndarray:
        """[rows, classes], with the calibration taken off the seen classes."""
        chunks = [chunk.cpu().numpy() for chunk, _ in self.model.scores(self._checked(inputs), Progress())]
        scores = np.concatenate(chunks or [np.zeros((0, len(self.classes)), dtype=np.float32)])
        scores[:, : self.model.sizes.seen] -= self.calibration
        return scores

    def _checked(self, inputs: ArrayLike) -> np.ndarray:
        rows, width = np.ascontiguousarray(inputs, dtype=np.float32), self.model.given.features
        if rows.ndim != 2 or rows.shape[1] != width:
            raise ZooError(f"The model takes rows of {width} features, and was given the shape {rows.shape}.")
        if not np.isfinite(rows).all():
            raise ZooError("The features hold NaN or infinity. Leave those rows out.")
        return rows


def load(run: str | Path, device: str = "auto") -> Predictor:
    """Open a run's model. It needs neither the training data nor the cache."""
    model, card = RunFolder(run).read_model(Registry())
    return Predictor(model.to(Hardware.choose(device).device), card.class_names, card.calibration)


def evaluate(
    run: str | Path,
    *,
    dataset: str | Path | None = None,
    data_dir: str | Path | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result:
    """Score a run's saved model on its test set again. `dataset` says where the data is, if it has moved."""
    started = time.perf_counter()
    folder = RunFolder(run)
    result, predictor = folder.read_result(), load(run, device)
    facts = result.data
    if dataset is None:
        named = facts.version != "local"
        if (named and data_dir) or not Path(facts.location).is_absolute():
            dataset = facts.name
        elif Path(facts.location).is_dir():
            dataset = facts.location
        elif named:
            dataset = facts.name
        else:
            raise ZooError(
                f"The run's data is no longer at {facts.location}. Say where it is with --dataset."
            )
    data = load_dataset(dataset, facts.semantics, data_dir, progress, result.input)
    if changed := [key for key, value in facts.fingerprints.items() if data.fingerprints.get(key) != value]:
        raise ZooError(
            f"{data.location} is not the data that {folder.path} was trained on: it differs in its "
            f"{' and '.join(changed).replace('_', ' ')}. Point --dataset at that data, or train anew."
        )
    metrics = mark(predictor.model, final_split(data).exam(data), progress or Progress()).metrics(
        predictor.calibration
    )
    seconds = round(time.perf_counter() - started, 2)
    return result.model_copy(update=fields_of(metrics) | {"run": str(folder.path), "seconds": seconds})
