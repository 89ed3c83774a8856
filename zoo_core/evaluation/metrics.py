"""Per-class accuracies, calibrated stacking and AUSUC (Xian et al., 2018; Chao et al., 2016).

Classes are numbered with the seen ones first. Scores are in per cent, and None where no row measures them.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np
import torch
from torch import Tensor

from zoo_core.evaluation.harmonic import harmonic


@dataclass(frozen=True)
class Predictions:
    """All that the metrics need of a score matrix: for each row, its best class of either kind."""

    best_seen: np.ndarray
    best_unseen: np.ndarray
    gap: np.ndarray  # the best seen score less the best unseen one, before calibration
    zsl: np.ndarray  # the choice among unseen classes alone

    @classmethod
    def of(
        cls, chunks: Iterable[tuple[Tensor, Tensor]], seen: int, calibration: float = 0.0
    ) -> "Predictions":
        """From chunks of scores over all classes, at this calibration, and over the unseen ones alone."""
        columns = [[np.zeros(0, dtype=kind)] for kind in (np.int64, np.int64, np.float64, np.int64)]
        for scores, unseen_only in chunks:
            (old, best_seen), (new, best_unseen) = _best(scores[:, :seen], 0), _best(scores[:, seen:], seen)
            gap = old.cpu().double() - new.cpu().double() + calibration
            found = (best_seen, best_unseen, gap, _best(unseen_only, seen)[1])
            for column, values in zip(columns, found, strict=True):
                column.append(values.cpu().numpy())
        return cls(*(np.concatenate(column) for column in columns))

    def packed(self) -> Tensor:
        return torch.from_numpy(np.stack([self.best_seen, self.best_unseen, self.gap, self.zsl]))

    @classmethod
    def unpacked(cls, packed: Tensor) -> "Predictions":
        seen, unseen, _, zsl = packed.long().numpy()
        return cls(seen, unseen, packed[2].numpy(), zsl)

    def at(self, calibration: float) -> np.ndarray:
        """The best class once `calibration` has been taken off every seen class's score."""
        return np.where(self.gap >= calibration, self.best_seen, self.best_unseen)


def _best(scores: Tensor, first: int) -> tuple[Tensor, Tensor]:
    """Each row's highest score and its class. Where there is no class, one that always loses."""
    if not scores.shape[1]:
        return scores.new_full((len(scores),), -1e30), scores.new_full((len(scores),), -1, dtype=torch.long)
    values, places = scores.max(1)
    return values, places + first


def _per_cent(total: SupportsFloat) -> float:
    """Rounding can take a sum of shares just past the whole."""
    return min(float(total), 100.0)


@dataclass(frozen=True)
class Accuracies:
    unseen: float | None
    seen: float | None
    harmonic: float | None


@dataclass(frozen=True)
class Metrics(Accuracies):
    zsl: float | None
    ausuc: float | None
    uncalibrated: Accuracies


class Evaluation:
    """Predictions beside the true labels."""

    def __init__(
        self,
        predictions: Predictions,
        labels: np.ndarray,
        seen: int,
        confidence: np.ndarray | None = None,
        calibration_error: float | None = None,
    ) -> None:
        self.confidence = confidence  # each row's top probability
        self.predictions, self.labels, self.calibration_error = predictions, labels, calibration_error
        classes, place, counts = np.unique(labels, return_inverse=True, return_counts=True)
        self._is_seen = labels < seen
        group = np.where(self._is_seen, (classes < seen).sum(), (classes >= seen).sum())
        self._weights = 100 / (counts[place] * group)  # what a row adds to its group's per-class mean

    @classmethod
    def pooled(cls, folds: Sequence["Evaluation"]) -> "Evaluation":
        """One evaluation of several folds, in which each counts equally."""
        whole = copy(folds[0])
        columns = zip(*(vars(fold.predictions).values() for fold in folds), strict=True)
        whole.predictions = Predictions(*map(np.concatenate, columns))
        whole.labels = np.concatenate([fold.labels for fold in folds])
        whole._is_seen = np.concatenate([fold._is_seen for fold in folds])
        whole._weights = np.concatenate([fold._weights for fold in folds]) / len(folds)
        return whole

    def gaps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's gap, whether it is of a seen class, and its weight in U or S."""
        return self.predictions.gap, self._is_seen, self._weights

    def _accuracy(self, predictions: np.ndarray, rows: np.ndarray) -> float | None:
        return _per_cent(self._weights[rows & (predictions == self.labels)].sum()) if rows.any() else None

    def accuracies(self, calibration: float) -> Accuracies:
        classes = self.predictions.at(calibration)
        unseen, seen = self._accuracy(classes, ~self._is_seen), self._accuracy(classes, self._is_seen)
        both = None if unseen is None or seen is None else float(harmonic(np.array(unseen), np.array(seen)))
        return Accuracies(unseen, seen, both)

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every distinct outcome as the calibration rises: a calibration that gives it, its U and its S."""
        gaps, place = np.unique(self.predictions.gap, return_inverse=True)  # tied rows change sides together
        gained = np.bincount(place, self._weights * (self.predictions.best_unseen == self.labels))
        lost = np.bincount(place, self._weights * (self.predictions.best_seen == self.labels))
        between = np.concatenate([gaps[:1] - 1, (gaps[:-1] + gaps[1:]) / 2, gaps[-1:] + 1])
        return between, np.append(0, gained.cumsum()), np.append(lost[::-1].cumsum()[::-1], 0)

    def best_calibration(self) -> float:
        """The one with the highest H; of equals, the smallest correction."""
        calibrations, unseen, seen = self.curve()
        scores = harmonic(unseen, seen)
        if not scores.any():
            return 0.0
        best = calibrations[scores >= scores.max() - 1e-9]
        return float(best[np.abs(best).argmin()])

    def metrics(self, calibration: float) -> Metrics:
        chosen = self.accuracies(calibration)
        ausuc = None
        if chosen.harmonic is not None:
            _, unseen, seen = self.curve()
            ausuc = _per_cent(np.trapezoid(seen, unseen) / 100)
        zsl = self._accuracy(self.predictions.zsl, ~self._is_seen)
        return Metrics(chosen.unseen, chosen.seen, chosen.harmonic, zsl, ausuc, self.accuracies(0.0))
