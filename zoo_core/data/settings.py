"""Cuts a data set into what a pass may fit and what it is scored on."""

from dataclasses import dataclass

import numpy as np
import torch

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import Split, final_split, validation_split
from zoo_core.interfaces.data import Classes, Evidence, Inputs, Labelled


@dataclass(frozen=True)
class Setting:
    """The inductive setting: labelled rows of the seen classes, and nothing else.

    Another setting overrides `shared_out`. Both kinds of pass go through that, so validation imitates the final one.
    """

    keeps_copies_together: bool = True  # False in a stored run whose validation split did not
    corrects_calibration: bool = True  # for the share of unseen classes; False in a stored run that did not

    def shared_out(self, split: Split, dataset: Dataset, rng: np.random.Generator) -> Split:
        """The split with those of its held-out rows that training gets, as shots or without their labels."""
        return split

    def final(self, dataset: Dataset, seed: int) -> Split:
        return self.shared_out(final_split(dataset), dataset, np.random.default_rng([seed, 0, 1]))

    def validation(self, dataset: Dataset, seed: int, fold: int = 0) -> Split:
        split = validation_split(dataset, seed, fold, self.keeps_copies_together)
        return self.shared_out(split, dataset, np.random.default_rng([seed, fold, 2]))


def evidence_of(split: Split, dataset: Dataset) -> Evidence[Inputs]:
    """All that training is given."""
    texts = dataset.class_texts
    classes = Classes(
        [dataset.class_names[each] for each in split.classes],
        split.seen,
        {dataset.semantics: torch.from_numpy(dataset.class_vectors[split.classes])},
        dataset.semantics,
        texts and [texts[each] for each in split.classes],
        dataset.origin.get("attributes"),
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
