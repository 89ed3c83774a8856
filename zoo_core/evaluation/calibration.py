"""The rules that choose a calibration on held-out rows, and what carries it over to the real task."""

import math
from collections.abc import Callable

import numpy as np

from zoo_core.data.splits import Split
from zoo_core.evaluation.harmonic import harmonic
from zoo_core.evaluation.metrics import Evaluation

LEAST_RATIO = 1.25  # below it, the shares differ only as whole numbers of classes must
GIVEN_UP = 0.15  # of the seen rows, where no held-out class says how many to give up

Rule = Callable[[Evaluation], float]


def uncalibrated(evaluation: Evaluation) -> float:
    return 0.0


def smoothed(evaluation: Evaluation) -> float:
    """The mean of all calibrations, each weighted by exp(its H in per cent). On few rows the best one alone is luck."""
    gaps = evaluation.predictions.gap
    grid, (_, unseen, seen) = (
        np.linspace(np.quantile(gaps, 0.005), np.quantile(gaps, 0.995), 400),
        evaluation.curve(),
    )
    scores = harmonic(unseen, seen)[np.searchsorted(np.unique(gaps), grid)]
    return float(np.average(grid, weights=np.exp(scores - scores.max()))) if scores.any() else 0.0


def by_seen_rows(evaluation: Evaluation) -> float:
    """The one that sends `GIVEN_UP` of the rows, which are all of seen classes, to unseen ones."""
    return float(np.quantile(evaluation.predictions.gap, GIVEN_UP, method="lower"))


def correction(evaluation: Evaluation, validation: Split, final: Split) -> float:
    """-scale log(ratio) / 2, where ratio is the unseen classes for each seen one, in the task over validation.

    With more unseen rivals a seen row is lost more easily, so the calibration must be lower. In a softmax the whole
    of log(ratio) would apply; on classes held out of four data sets that overshot, and half did better.
    """
    real, imitated = ((len(each.classes) - each.seen) / each.seen for each in (final, validation))
    if not imitated or real < LEAST_RATIO * imitated:
        return 0.0
    return -gap_scale(*evaluation.gaps()) * math.log(real / imitated) / 2


def gap_scale(gaps: np.ndarray, is_seen: np.ndarray, weights: np.ndarray) -> float:
    """The s of P(seen | gap) = sigmoid((gap - b) / s), by Newton's method. At most the gaps' standard deviation."""
    spread = float(gaps.std())
    if not spread:
        return 0.0
    rows, weights = np.stack([(gaps - gaps.mean()) / spread, np.ones(len(gaps))], 1), weights / weights.sum()
    fitted, ridge = np.zeros(2), 1e-4
    for _ in range(20):
        chance = (1 + np.tanh(rows @ fitted / 2)) / 2
        curvature = (rows.T * (weights * chance * (1 - chance))) @ rows + ridge * np.eye(2)
        fitted -= np.linalg.solve(curvature, rows.T @ (weights * (chance - is_seen)) + ridge * fitted)
    return spread / max(float(fitted[0]), 1.0)
