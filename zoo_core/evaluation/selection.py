"""The rules that choose an epoch and a calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

from zoo_core.evaluation.metrics import Marking, Metrics

RULES = ("val", "last", "test")


@dataclass(frozen=True)
class Candidate:
    """An epoch and a choice of the classifier's, as they did on held-out rows."""

    epoch: int
    choice: dict[str, float]
    calibration: float
    metrics: Metrics

    @classmethod
    def marked(
        cls, epoch: int, choice: dict[str, float], folds: Sequence[Marking], calibrate: bool
    ) -> "Candidate":
        """Several folds share one calibration, and count as one large exam."""
        marking = Marking.pooled(folds)
        calibration = marking.best_calibration() if calibrate else 0.0
        return cls(epoch, choice, calibration, marking.metrics(calibration))

    @property
    def harmonic(self) -> float:
        return self.metrics.harmonic or 0.0
