"""Probabilities are softmax(calibrated scores / temperature) (Guo et al., 2017)."""

import math

import numpy as np
import torch
from torch import Tensor

BINS, SAMPLED_ROWS = 15, 1000


class Sample:
    """Keeps the scores of some evenly spaced rows as they pass."""

    def __init__(self, labels: np.ndarray) -> None:
        self._step, self._passed = -(-len(labels) // SAMPLED_ROWS), 0
        self._labels, self._scores = torch.from_numpy(labels[:: self._step].copy()), list[Tensor]()

    def taken_from(self, chunk: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        self._scores.append(chunk[0][-self._passed % self._step :: self._step].to("cpu", copy=True))
        self._passed += len(chunk[0])
        return chunk

    def temperature(self, seen: int, calibration: float) -> float:
        scores = torch.cat(self._scores)
        scores[:, :seen] -= calibration
        return temperature_of(scores, self._labels)


def temperature_of(scores: Tensor, labels: Tensor) -> float:
    """The one at which the top class's mean probability is the accuracy, (hits + 1) / (rows + 2).

    It is found by the secant method, on logarithms. Scores that tell no class from another get 1.
    """
    below = (scores - scores.amax(1, keepdim=True)).float()
    margin = -below.topk(2, dim=1).values[:, 1].mean().item()
    if not margin:
        return 1.0
    accuracy = ((scores.argmax(1) == labels).sum().item() + 1) / (len(labels) + 2)

    def excess(log_temperature: float) -> float:
        top = (below * math.exp(-log_temperature)).clamp_(min=-50).exp_().sum(1).reciprocal_().mean()
        return torch.logit(top, 1e-6).item() - math.log(accuracy / (1 - accuracy))

    at, slope = math.log(margin), -1.0
    now = excess(at)
    for _ in range(12):
        if abs(now) < 0.005:
            break
        step = min(max(-now / slope, -1.0), 1.0)
        before, now = now, excess(at := at + step)
        slope = min((now - before) / step, -0.01)
    return math.exp(at)


def calibration_error(confidence: np.ndarray, hits: np.ndarray) -> float:
    """Expected calibration error: the mean of |accuracy - confidence| over equal-width bins, weighted by their rows."""
    bins = np.minimum((confidence * BINS).astype(np.int64), BINS - 1)
    return float(np.abs(np.bincount(bins, hits - confidence)).sum() / len(hits))
