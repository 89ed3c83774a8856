"""Plain zero-shot: the nearest class vector, where features and class vectors share a space."""

import torch
from torch.nn import functional as F

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import Split
from zoo_core.evaluation.metrics import Accuracies, Evaluation, Predictions
from zoo_core.interfaces.fitting import CHUNK

NOTE = (
    "Features and class vectors share a space. If a vision-language model made them, "
    "it has probably met the unseen classes in its own training."
)


def zero_shot(data: Dataset, split: Split) -> Accuracies | None:
    """Uncalibrated, on the split's held-out rows. None unless the import, or its training rows, show a shared space."""
    if not (data.names_are_embedded or data.shares_a_space) or not len(split.held_out):
        return None
    features = torch.from_numpy(data.features)
    vectors = F.normalize(torch.from_numpy(data.class_vectors[split.classes]), dim=1)
    scores = (features[rows] @ vectors.T for rows in torch.from_numpy(split.held_out).split(CHUNK))
    predictions = Predictions.of(((each, each[:, split.seen :]) for each in scores), split.seen)
    return Evaluation(predictions, split.labels_of(split.held_out, data), split.seen).accuracies(0.0)
