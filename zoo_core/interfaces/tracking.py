"""How a plugin follows a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]
SCORES = ("unseen", "seen", "harmonic", "zsl", "ausuc")


@dataclass(frozen=True)
class Started:
    """A run's folder, and its method, data set, seed and every setting of its recipe under their dotted keys."""

    folder: Path
    settings: Record


class Tracker:
    """Is told of a run as it goes. It cannot change the run, and an error in it costs the run nothing but a warning.

    `place` is what follows the `=` in `--track NAME=PLACE`, if anything does. It is built before the data is loaded,
    so that is where to import a library or refuse a place.
    """

    def __init__(self, place: str | None) -> None:
        self.place = place

    def start(self, run: Started) -> str | None:
        """Called as a run starts or resumes. It may return a line for the user, such as where to look."""
        return None

    def log(self, record: Record) -> None:
        """A line of `log.jsonl`. A resumed run gives its earlier lines again. By default it calls `scalars`."""
        if "losses" in record:
            losses = {f"{record['stage']}/{name}": each["raw"] for name, each in record["losses"].items()}
            self.scalars(
                {f"{record['pass']}/{name}": value for name, value in losses.items()}, record["epoch"]
            )
        elif "metrics" in record:
            choice = "".join(f" {key} {value:g}" for key, value in record["choice"].items())
            found = {key: record["metrics"][key] for key in SCORES if record["metrics"][key] is not None}
            self.scalars(
                {f"{record['pass']}{choice}/{key}": value for key, value in found.items()}, record["epoch"]
            )

    def scalars(self, values: dict[str, float], epoch: int) -> None:
        """An epoch's mean losses or held-out scores, by names such as "final/main/entropy"."""

    def finish(self, result: Record | None) -> None:
        """Called last, with what `result.json` holds; or with None, if the run failed or was stopped."""
