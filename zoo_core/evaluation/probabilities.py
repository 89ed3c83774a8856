"""Probabilities are softmax(calibrated scores / temperature) (Guo et al., 2017)."""

import math

import numpy as np
import torch
from torch import Tensor

BINS, SAMPLED_ROWS, SAMPLED_SCORES = 15, 512, 1 << 17


class Sample:
    """Keeps the scores of some evenly spaced rows as they pass."""

    def __init__(self, rows: int, classes: int) -> None:
        self._step = -(-rows // min(max(SAMPLED_SCORES // classes, 32), SAMPLED_ROWS))
        self._passed, self._scores = 0, list[Tensor]()

    def taken_from(self, chunk: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        self._scores.append(chunk[0][-self._passed % self._step :: self._step].to("cpu", copy=True))
        self._passed += len(chunk[0])
        return chunk

    def scores(self) -> Tensor:
        return torch.cat(self._scores)


def temperature_of(scores: Tensor, hits: np.ndarray) -> float:
    """The one at which the top class's mean probability, on a sample, is the accuracy, (hits + 1) / (rows + 2).

    It is found by the secant method, on logarithms. Scores that tell no class from another get 1.
    """
    below = (scores - scores.amax(1, keepdim=True)).float()
    margin = -below.topk(2, dim=1).values[:, 1].mean().item()
    if not margin:
        return 1.0
    accuracy = max(
        (hits.sum() + 1) / (len(hits) + 2), 1.05 / scores.shape[1]
    )  # no temperature gives chance or less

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
