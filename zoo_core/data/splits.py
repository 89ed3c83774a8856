"""Which rows train and which are scored, in the validation pass and in the final one."""

from dataclasses import dataclass

import numpy as np

from zoo_core.data.dataset import Dataset
from zoo_core.interfaces.errors import ZooError

LEAST_KEPT = 3  # a fold with fewer seen classes misleads


@dataclass(frozen=True)
class Split:
    """Row and class numbers of a data set. `classes` has the seen ones first."""

    train: np.ndarray
    held_out: np.ndarray
    classes: np.ndarray
    seen: int
    shots: np.ndarray | None = None
    unlabelled: np.ndarray | None = None
    own_pool: bool = False  # the data set's `pool`, in place of `unlabelled`

    def __post_init__(self) -> None:
        assert self.shots is None or not np.isin(self.shots, self.held_out).any(), "a shot is never scored"

    def labels_of(self, rows: np.ndarray, dataset: Dataset) -> np.ndarray:
        """The place of each row's class among `classes`."""
        place = np.full(len(dataset.class_vectors), -1)
        place[self.classes] = np.arange(len(self.classes))
        return place[dataset.labels[rows]]


def final_split(dataset: Dataset) -> Split:
    test = np.concatenate([dataset.test_seen, dataset.test_unseen])
    return Split(dataset.trainval, test, np.concatenate([dataset.seen, dataset.unseen]), len(dataset.seen))


def can_validate(dataset: Dataset) -> bool:
    """False for data that has nothing to hold out, and that can go by its class names."""
    return not (
        dataset.shares_a_space
        and (len(dataset.seen) < 2 or len(dataset.trainval) == len(dataset.seen) <= LEAST_KEPT)
    )


def validation_split(
    dataset: Dataset, seed: int, fold: int = 0, copies_together: bool = True, least: int = LEAST_KEPT
) -> Split:
    """Hold out the validation classes as unseen, and a fifth of each other class's rows as seen.

    Each further fold holds out as many classes again, and takes those that have not had their turn first.
    `least` classes stay seen. If that is all of them, the real unseen ones compete, with no rows.
    """
    rng = np.random.default_rng(seed)
    held = dataset.validation_classes
    if held is None or len(dataset.seen) <= least:
        held = _draw_classes(dataset, rng, least)
    if fold:
        turns = np.concatenate([held, rng.permutation(np.setdiff1d(dataset.seen, held))])
        held = np.sort(turns.take(fold * len(held) + np.arange(len(held)), mode="wrap"))
        rng = np.random.default_rng([seed, fold])
    kept = np.setdiff1d(dataset.seen, held)
    rows = dataset.trainval[np.isin(dataset.labels[dataset.trainval], kept)]
    originals = dataset.originals if copies_together else np.arange(len(dataset.labels))
    spare = draw_share(rows, dataset.labels, 0.2, rng, originals, np.setdiff1d(dataset.trainval, rows))
    if not (len(spare) or dataset.shares_a_space):
        raise ZooError(
            f"{dataset.name} has one training row a class, so none can be held out for validation. "
            "Add rows, or run with `--select last`."
        )
    train = np.setdiff1d(rows, spare)
    return Split(
        train,
        np.setdiff1d(dataset.trainval, train),
        np.concatenate([kept, held if len(held) else dataset.unseen]),
        len(kept),
    )


def draw_share(
    rows: np.ndarray,
    labels: np.ndarray,
    share: float,
    rng: np.random.Generator,
    originals: np.ndarray,
    held_out: np.ndarray,
) -> np.ndarray:
    """A share of each class's `rows`: at least one, and never the last one. `labels` and `originals` cover all rows.

    Copies count as one row and go together, those of rows that are `held_out` already too. Only where that
    would leave nothing to draw, as when all of each class's rows are alike, are rows drawn one by one.
    """
    luck = rng.random(len(rows))
    first = np.sort(np.unique(originals[rows], return_index=True)[1])
    drawn = _first_of_each(rows[first], labels[rows[first]], luck[first], share)
    out = np.isin(originals[rows], originals[np.concatenate([drawn, held_out])])
    emptied = np.isin(labels[rows], labels[rows[~out]], invert=True)
    out &= np.isin(originals[rows], originals[rows[emptied]], invert=True)
    return np.sort(rows[out] if out.any() else _first_of_each(rows, labels[rows], luck, share))


def _first_of_each(rows: np.ndarray, labels: np.ndarray, luck: np.ndarray, share: float) -> np.ndarray:
    order = np.lexsort((luck, labels))
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    quota = np.minimum(np.maximum(np.round(counts * share), 1), counts - 1)
    rank = np.arange(len(rows)) - np.repeat(starts, counts)
    return rows[order[rank < np.repeat(quota, counts)]]


def _draw_classes(dataset: Dataset, rng: np.random.Generator, least: int) -> np.ndarray:
    """Draw the share of the classes that is unseen in the real task, kept between a tenth and a third."""
    seen = len(dataset.seen)
    share = np.clip(len(dataset.unseen) / len(dataset.class_vectors), 0.1, 1 / 3)
    return np.sort(
        rng.choice(dataset.seen, min(max(round(seen * share), 2), max(seen - least, 0)), replace=False)
    )
