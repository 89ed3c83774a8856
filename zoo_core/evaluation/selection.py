"""The rules that choose an epoch and a calibration."""

from dataclasses import dataclass

from zoo_core.evaluation.metrics import Marking, Metrics

RULES = {
    "val": "chosen on validation classes",
    "last": "last epoch, no calibration",
    "test": "oracle: best epoch by test H, no calibration",
}


@dataclass(frozen=True)
class Candidate:
    epoch: int
    calibration: float
    metrics: Metrics

    @classmethod
    def marked(cls, epoch: int, marking: Marking, calibrate: bool) -> "Candidate":
        calibration = marking.best_calibration() if calibrate else 0.0
        return cls(epoch, calibration, marking.metrics(calibration))

    @property
    def harmonic(self) -> float:
        return self.metrics.harmonic or 0.0
