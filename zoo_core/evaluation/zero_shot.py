"""Plain zero-shot: the nearest class vector, where features and class vectors share a space."""

import numpy as np
import torch
from torch.nn import functional as F

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import Split
from zoo_core.evaluation.metrics import Accuracies, Evaluation, Predictions
from zoo_core.model.space import ROWS_AT_ONCE, share_a_space

NOTE = (
    "Features and class vectors share a space. If a vision-language model made them, "
    "it has probably met the unseen classes in its own training."
)


def zero_shot(data: Dataset, split: Split) -> Accuracies | None:
    """Uncalibrated, on the split's held-out rows. None unless its training rows show a shared space."""
    if data.features.shape[1] != data.class_vectors.shape[1]:
        return None
    place = np.full(len(data.class_vectors), -1)
    place[split.classes] = np.arange(len(split.classes))
    features, labels = torch.from_numpy(data.features), place[data.labels]
    vectors = F.normalize(torch.from_numpy(data.class_vectors[split.classes]), dim=1)
    if not share_a_space(features[split.train], torch.from_numpy(labels[split.train]), vectors[: split.seen]):
        return None
    scores = (features[rows] @ vectors.T for rows in torch.from_numpy(split.held_out).split(ROWS_AT_ONCE))
    predictions = Predictions.of(((each, each[:, split.seen :]) for each in scores), split.seen)
    return Evaluation(predictions, labels[split.held_out], split.seen).accuracies(0.0)
