"""Cuts a data set into what a pass may fit and what it is scored on."""

from dataclasses import dataclass

import numpy as np
import torch

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import LEAST_KEPT, Split, final_split, validation_split
from zoo_core.interfaces.data import Classes, Evidence, Inputs, Labelled

FEW_CLASSES, FEW_ROWS = 20, 2000  # seen ones, and training rows


@dataclass(frozen=True)
class Setting:
    """The inductive setting: labelled rows of the seen classes, and nothing else.

    Another setting overrides `shared_out`. Both kinds of pass go through that, so validation imitates the final one.
    """

    keeps_copies_together: bool = True  # False in a stored run whose validation split did not
    corrects_calibration: bool = True  # for the share of unseen classes; False in a stored run that did not
    minds_small_data: bool = True  # the same

    def is_small(self, dataset: Dataset, classes: int = FEW_CLASSES) -> bool:
        return self.minds_small_data and len(dataset.seen) < classes

    def has_few_rows(self, dataset: Dataset) -> bool:
        return self.is_small(dataset) and len(dataset.trainval) < FEW_ROWS

    def shared_out(self, split: Split, dataset: Dataset, rng: np.random.Generator) -> Split:
        """The split with those of its held-out rows that training gets, as shots or without their labels."""
        return split

    def final(self, dataset: Dataset, seed: int) -> Split:
        return self.shared_out(final_split(dataset), dataset, np.random.default_rng([seed, 0, 1]))

    def validation(self, dataset: Dataset, seed: int, fold: int = 0, holds_classes: bool = True) -> Split:
        least = (LEAST_KEPT if self.minds_small_data else 2) if holds_classes else len(dataset.seen)
        split = validation_split(dataset, seed, fold, self.keeps_copies_together, least)
        return self.shared_out(split, dataset, np.random.default_rng([seed, fold, 2]))


def evidence_of(split: Split, dataset: Dataset) -> Evidence[Inputs]:
    """All that training is given."""
    texts = dataset.class_texts
    sources = {dataset.semantics: dataset.class_vectors, **dataset.other_vectors}
    classes = Classes(
        [dataset.class_names[each] for each in split.classes],
        split.seen,
        {name: torch.from_numpy(vectors[split.classes]) for name, vectors in sources.items()},
        dataset.semantics,
        texts and [texts[each] for each in split.classes],
        dataset.origin.get("attributes"),
        dataset.shares_a_space and not dataset.photos,
    )
    labelled = _labelled(split.train, split, dataset)
    shots = None if split.shots is None else _labelled(split.shots, split, dataset)
    unlabelled = None if split.unlabelled is None else _inputs(split.unlabelled, dataset)
    return Evidence(labelled.inputs, labelled.labels, classes, shots, unlabelled)


def held_out_of(split: Split, dataset: Dataset) -> Labelled[Inputs]:
    """The rows that the pass is scored on."""
    return _labelled(split.held_out, split, dataset)


def _inputs(rows: np.ndarray, dataset: Dataset) -> Inputs:
    return dataset.photos[rows] if dataset.photos else torch.from_numpy(dataset.features[rows])


def _labelled(rows: np.ndarray, split: Split, dataset: Dataset) -> Labelled[Inputs]:
    return Labelled(_inputs(rows, dataset), torch.from_numpy(split.labels_of(rows, dataset)))
