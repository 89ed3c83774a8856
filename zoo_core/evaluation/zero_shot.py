"""Plain zero-shot: the nearest class vector, where features and class vectors share a space."""

import torch
from torch.nn import functional as F

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import Split
from zoo_core.evaluation.metrics import Accuracies, Evaluation, Predictions
from zoo_core.interfaces.fitting import CHUNK
from zoo_core.model.space import share_a_space

NOTE = (
    "Features and class vectors share a space. If a vision-language model made them, "
    "it has probably met the unseen classes in its own training."
)


def zero_shot(data: Dataset, split: Split) -> Accuracies | None:
    """Uncalibrated, on the split's held-out rows. None unless its training rows show a shared space."""
    if data.features.shape[1] != data.class_vectors.shape[1]:
        return None
    features, labels = torch.from_numpy(data.features), torch.from_numpy(split.labels_of(split.train, data))
    vectors = F.normalize(torch.from_numpy(data.class_vectors[split.classes]), dim=1)
    if not share_a_space(features[split.train], labels, vectors[: split.seen]):
        return None
    scores = (features[rows] @ vectors.T for rows in torch.from_numpy(split.held_out).split(CHUNK))
    predictions = Predictions.of(((each, each[:, split.seen :]) for each in scores), split.seen)
    return Evaluation(predictions, split.labels_of(split.held_out, data), split.seen).accuracies(0.0)
