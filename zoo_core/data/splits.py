"""Which rows train and which are scored, in the validation pass and in the final one."""

from dataclasses import dataclass

import numpy as np

from zoo_core.data.dataset import Dataset, fingerprint
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.photos import Photos

Inputs = np.ndarray | Photos


@dataclass(frozen=True)
class Sample:
    """A copy of some rows, labelled by place in a `Task`'s classes."""

    inputs: Inputs
    labels: np.ndarray


@dataclass(frozen=True)
class Task:
    """All that one pass may fit: training rows, and class vectors with the seen classes first."""

    train: Sample
    class_vectors: np.ndarray
    class_names: list[str]
    seen: int

    def fingerprint(self) -> str:
        inputs = self.train.inputs
        return fingerprint(
            inputs.digests if isinstance(inputs, Photos) else inputs, self.train.labels, self.class_vectors
        )


@dataclass(frozen=True)
class Split:
    """Row and class numbers of a data set. `classes` has the seen ones first."""

    train: np.ndarray
    held_out: np.ndarray
    classes: np.ndarray
    seen: int

    def task(self, dataset: Dataset) -> Task:
        names = [dataset.class_names[each] for each in self.classes]
        return Task(self._sample(dataset, self.train), dataset.class_vectors[self.classes], names, self.seen)

    def exam(self, dataset: Dataset) -> Sample:
        """The rows that the pass is scored on."""
        return self._sample(dataset, self.held_out)

    def _sample(self, dataset: Dataset, rows: np.ndarray) -> Sample:
        place = np.full(len(dataset.class_vectors), -1)
        place[self.classes] = np.arange(len(self.classes))
        return Sample((dataset.photos or dataset.features)[rows], place[dataset.labels[rows]])


def final_split(dataset: Dataset) -> Split:
    test = np.concatenate([dataset.test_seen, dataset.test_unseen])
    return Split(dataset.trainval, test, np.concatenate([dataset.seen, dataset.unseen]), len(dataset.seen))


def validation_split(dataset: Dataset, seed: int, fold: int = 0) -> Split:
    """Hold out the validation classes as unseen, and a fifth of each other class's rows as seen.

    Each further fold holds out as many classes again, and takes those that have not had their turn first.
    """
    rng = np.random.default_rng(seed)
    held = dataset.validation_classes
    if held is None:
        held = _draw_classes(dataset, rng)
    if fold:
        turns = np.concatenate([held, rng.permutation(np.setdiff1d(dataset.seen, held))])
        held = np.sort(turns.take(fold * len(held) + np.arange(len(held)), mode="wrap"))
        rng = np.random.default_rng([seed, fold])
    kept = np.setdiff1d(dataset.seen, held)
    rows = dataset.trainval[np.isin(dataset.labels[dataset.trainval], kept)]
    spare = draw_share(rows, dataset.labels[rows], 0.2, rng)
    if not len(spare):
        raise ZooError(
            f"{dataset.name} has one training row a class, so none can be held out for validation. "
            "Add rows, or run with `--select last`."
        )
    train = np.setdiff1d(rows, spare)
    return Split(train, np.setdiff1d(dataset.trainval, train), np.concatenate([kept, held]), len(kept))


def draw_share(rows: np.ndarray, labels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A share of each class's rows: at least one, and never the last one."""
    order = np.lexsort((rng.random(len(rows)), labels))
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    quota = np.minimum(np.maximum(np.round(counts * share), 1), counts - 1)
    rank = np.arange(len(rows)) - np.repeat(starts, counts)
    return np.sort(rows[order[rank < np.repeat(quota, counts)]])


def _draw_classes(dataset: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Draw the share of the classes that is unseen in the real task, kept between a tenth and a third."""
    seen = len(dataset.seen)
    if seen < 3:
        raise ZooError(
            f"{dataset.name} has {seen} seen classes, and validation needs three to hold one out. "
            "Add classes, or run with `--select last`."
        )
    share = np.clip(len(dataset.unseen) / len(dataset.class_vectors), 0.1, 1 / 3)
    return np.sort(rng.choice(dataset.seen, min(max(round(seen * share), 2), seen - 2), replace=False))
