"""Cuts a data set into what a pass may fit and what it is scored on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import LEAST_KEPT, Split, final_split, validation_split
from zoo_core.interfaces.data import Classes, Evidence, Inputs, Labelled
from zoo_core.interfaces.errors import ZooError, some
from zoo_core.interfaces.fitting import ranks_in_class

POOLS = ("test", "unseen")
FEW_CLASSES, FEW_ROWS = 20, 2000  # seen ones, and training rows


@dataclass(frozen=True)
class Setting:
    """What training gets beside the labelled rows of the seen classes. By default, nothing.

    Both kinds of pass go through `shared_out`, so validation imitates the final one.
    """

    keeps_copies_together: bool = True  # False in a stored run whose validation split did not
    corrects_calibration: bool = True  # for the share of unseen classes; False in a stored run that did not
    minds_small_data: bool = True  # the same
    unlabelled: str | None = None  # one of POOLS, or "separate" for the data set's `pool`
    shots: int = 0

    @classmethod
    def asked(cls, unlabelled: str | Path | None, shots: int) -> "Setting":
        if not isinstance(shots, int) or shots < 0:
            raise ZooError(f"--shots is {shots}, and must be a whole number from 0.")
        kind = (
            unlabelled.lower() if isinstance(unlabelled, str) and unlabelled.lower() in POOLS else "separate"
        )
        return cls(unlabelled=None if unlabelled is None else kind, shots=shots)

    def is_small(self, dataset: Dataset, classes: int = FEW_CLASSES) -> bool:
        return self.minds_small_data and len(dataset.seen) < classes

    def has_few_rows(self, dataset: Dataset) -> bool:
        return self.is_small(dataset) and len(dataset.trainval) < FEW_ROWS

    def shared_out(self, split: Split, dataset: Dataset, rng: np.random.Generator) -> Split:
        """The split with those of its held-out rows that training gets, as shots or without their labels."""
        if self.shots:
            split = self._with_shots(split, dataset, rng)
        if not self.unlabelled:
            return split
        pool = rng.permutation(split.held_out)
        if self.unlabelled == "unseen":
            pool = pool[split.labels_of(pool, dataset) >= split.seen]
        return replace(split, unlabelled=pool)

    def _with_shots(self, split: Split, dataset: Dataset, rng: np.random.Generator) -> Split:
        """Fewer shots are the first of more. A class keeps a row to be scored on, and a shot's copies are not scored."""
        rows = rng.permutation(split.held_out)
        labels = split.labels_of(rows, dataset)
        ranks, counts = (
            ranks_in_class(torch.from_numpy(labels)).numpy(),
            np.bincount(labels, minlength=1)[labels],
        )
        drawn = (labels >= split.seen) & (ranks < np.minimum(self.shots, counts - 1))
        shots, unseen = np.sort(rows[drawn]), split.classes[split.seen :]
        first = np.argsort(~np.isin(unseen, dataset.labels[shots]), kind="stable")  # those that have shots
        return replace(
            split,
            held_out=split.held_out[~np.isin(dataset.originals[split.held_out], dataset.originals[shots])],
            classes=np.concatenate([split.classes[: split.seen], unseen[first]]),
            shots=shots if len(shots) else None,
        )

    def problems(self, dataset: Dataset) -> list[str]:
        counts, found = np.bincount(dataset.labels[dataset.test_unseen], minlength=1), []
        if self.shots and not counts.any():
            found.append("--shots takes test rows of unseen classes, and there are none.")
        elif self.shots and (short := np.flatnonzero((counts > 0) & (counts <= self.shots)).tolist()):
            names = some([dataset.class_names[each] for each in short])
            found.append(
                f"--shots {self.shots} would leave no test row of {names}. Take at most {counts[short].min() - 1}."
            )
        if self.unlabelled in POOLS and not (
            counts.any() or (self.unlabelled == "test" and len(dataset.test_seen))
        ):
            found.append(
                f"--unlabelled {self.unlabelled} finds no such test rows. Give a file or a folder of photos."
            )
        return found

    def final(self, dataset: Dataset, seed: int) -> Split:
        split = self.shared_out(final_split(dataset), dataset, np.random.default_rng([seed, 0, 1]))
        return replace(split, unlabelled=None, own_pool=True) if self.unlabelled == "separate" else split

    def validation(self, dataset: Dataset, seed: int, fold: int = 0, holds_classes: bool = True) -> Split:
        least = (LEAST_KEPT if self.minds_small_data else 2) if holds_classes else len(dataset.seen)
        split = validation_split(dataset, seed, fold, self.keeps_copies_together, least)
        split = self.shared_out(split, dataset, np.random.default_rng([seed, fold, 2]))
        if self.unlabelled != "separate" or split.unlabelled is None:
            return split
        pool = split.unlabelled[: len(split.unlabelled) // 2]  # a separate pool is not what is scored
        return replace(split, held_out=np.setdiff1d(split.held_out, pool), unlabelled=pool)


def evidence_of(split: Split, dataset: Dataset, shots_as_seen: bool = False) -> Evidence[Inputs]:
    """All that training is given. With `shots_as_seen`, shots are training rows like any other."""
    texts = dataset.class_texts
    sources = {dataset.semantics: dataset.class_vectors, **dataset.other_vectors}
    classes = Classes(
        [dataset.class_names[each] for each in split.classes],
        split.seen,
        {name: torch.from_numpy(vectors[split.classes]) for name, vectors in sources.items()},
        dataset.semantics,
        texts and [texts[each] for each in split.classes],
        dataset.origin.get("attributes") if dataset.semantics == "att" else None,
        dataset.takes == "features" and dataset.shares_a_space,
    )
    labelled = _labelled(split.train, split, dataset)
    shots = None if split.shots is None else _labelled(split.shots, split, dataset)
    unlabelled = None if split.unlabelled is None else inputs_of(split.unlabelled, dataset)
    if split.own_pool:
        unlabelled = torch.from_numpy(dataset.pool) if isinstance(dataset.pool, np.ndarray) else dataset.pool
    if shots and split.shots is not None and shots_as_seen:
        count, labelled = (
            len(shots.labels.unique()),
            _labelled(np.append(split.train, split.shots), split, dataset),
        )
        classes, shots = replace(classes, seen=split.seen + count, shot_classes=count), None
    return Evidence(labelled.inputs, labelled.labels, classes, shots, unlabelled, dataset.sets)


def held_out_of(split: Split, dataset: Dataset) -> Labelled[Inputs]:
    """The rows that the pass is scored on."""
    return _labelled(split.held_out, split, dataset)


def inputs_of(rows: np.ndarray, dataset: Dataset) -> Inputs:
    on_disk = dataset.photos or dataset.maps
    return on_disk[rows] if on_disk else torch.from_numpy(dataset.features[rows])


def _labelled(rows: np.ndarray, split: Split, dataset: Dataset) -> Labelled[Inputs]:
    return Labelled(inputs_of(rows, dataset), torch.from_numpy(split.labels_of(rows, dataset)))
