"""What a run reports. `result.json` and `zoo run --json` hold the same."""

from __future__ import annotations

from dataclasses import asdict
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from zoo_core.interfaces.errors import extra

if TYPE_CHECKING:
    from zoo_core.evaluation.metrics import Metrics

FORMAT = 1


class Accuracies(BaseModel):
    unseen: float | None
    seen: float | None
    harmonic: float | None


class Scores(BaseModel):
    """Per-class accuracies in per cent. A score that no row measures is None."""

    unseen: float | None
    seen: float | None
    harmonic: float | None
    zsl: float | None
    ausuc: float | None
    uncalibrated: Accuracies


class Validated(Scores):
    """A candidate epoch's scores in the validation pass, at its best calibration."""

    epoch: int
    choice: dict[str, float]
    calibration: float


class DataFacts(BaseModel):
    name: str
    location: str
    semantics: str
    version: str
    counts: dict[str, int]
    fingerprints: dict[str, str]
    feature_files: list[str] = []
    pool_location: str = ""
    semantics_label: str = ""  # where `semantics` would mislead


class SettingFacts(BaseModel):
    unlabelled: str | None = None
    shots: int = 0


class Result(Scores):
    """Test scores, and all that it takes to tell how they came about."""

    format: int = FORMAT
    method: str
    preset: str
    recipe_hash: str
    code: str
    input: str
    features: str | None
    changes: list[str]
    adapted: bool
    trained_on_unseen_vectors: bool
    setting: SettingFacts = SettingFacts()
    selection: str
    oracle: bool
    epoch: int
    choice: dict[str, float]
    scaling: str | None = None  # the column_scaler that the run added
    calibration: float
    temperature: float | None = None
    calibration_error: float | None = None  # of the top class's probability, from 0 to 1
    seed: int
    seconds: float
    run: str
    data: DataFacts
    hardware: dict[str, Any]
    versions: dict[str, str]
    best_harmonic: float | None  # at the calibration that is best on the test set: an oracle, for diagnosis
    zero_shot: Accuracies | None = None  # of the nearest class vector, where that shares the features' space
    validation: list[Validated]
    published: dict[str, float] | None  # the paper's scores, if this is the paper's data
    published_note: str
    notes: list[str]

    def to_frame(self) -> Any:
        """A pandas data frame of one row: what was run, and the test scores. `pandas.concat` joins several."""
        facts = {"method": self.method, "dataset": self.data.name, "semantics": self.data.semantics}
        keys = (
            "preset",
            "seed",
            "selection",
            "unseen",
            "seen",
            "harmonic",
            "zsl",
            "ausuc",
            "epoch",
            "seconds",
            "run",
        )
        row = facts | self.setting.model_dump() | {key: getattr(self, key) for key in keys}
        return extra("pandas", "notebook").DataFrame([row])

    def _repr_html_(self) -> str:
        """For a notebook. It is looked up by name, since what people read is built on runs and not the other way."""
        return import_module("zoo_core.reporting.notebook").result_html(self.model_dump())


def fields_of(metrics: Metrics) -> dict[str, Any]:
    return asdict(metrics) | {"uncalibrated": Accuracies(**asdict(metrics.uncalibrated))}
