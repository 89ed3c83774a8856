"""MLflow's tracking store."""

import os
import re
import shlex
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import quote

from filelock import FileLock

from zoo_core.interfaces.errors import extra
from zoo_core.interfaces.tracking import SCORES, Record, Started, Tracker

EXPERIMENT, FOLDER = "gzsl-zoo", "mlruns"


def _private() -> AbstractContextManager[Any]:
    """MLflow reports its use to its makers, and only a variable stops that. It is read at import and at each call."""
    return patch.dict(os.environ, MLFLOW_DISABLE_TELEMETRY="true")


def _key(name: str) -> str:
    return re.sub(r"[^\w ./-]", "", name)[:250]


class MLflow(Tracker):
    """It goes where `--track` says, and never where `MLFLOW_TRACKING_URI` does."""

    def __init__(self, place: str | None) -> None:
        super().__init__(place)
        self._folder = None if place and "://" in place else Path(place or FOLDER).expanduser().resolve()
        self._address = (
            f"sqlite:///{quote(str(self._folder / 'mlflow.db'), '/:')}" if self._folder else place or ""
        )
        with _private():
            self._library = extra("mlflow", "mlflow")

    def start(self, run: Started) -> str:
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
        # Of runs that start together, one makes the database and the experiment.
        with _private(), FileLock(self._folder / ".lock") if self._folder else nullcontext():
            self._client = client = self._library.MlflowClient(self._address, self._address)
            found, artifacts = (
                client.get_experiment_by_name(EXPERIMENT),
                self._folder and self._folder.as_uri(),
            )
            experiment = found.experiment_id if found else client.create_experiment(EXPERIMENT, artifacts)
            self._run = client.create_run(
                experiment, tags={"folder": str(run.folder)}, run_name=run.folder.name
            ).info.run_id
            settings = [
                self._library.entities.Param(_key(key), str(each)) for key, each in run.settings.items()
            ]
            client.log_batch(self._run, params=settings)
        return (
            f"Follow it with: mlflow ui --backend-store-uri {shlex.quote(self._address)}"
            if self._folder
            else "Logging to MLflow."
        )

    def scalars(self, values: dict[str, float], epoch: int) -> None:
        now, metric = int(1000 * time.time()), self._library.entities.Metric
        with _private():
            self._client.log_batch(
                self._run, [metric(_key(name), value, now, epoch) for name, value in values.items()]
            )

    def finish(self, result: Record | None) -> None:
        if result:
            self.scalars(
                {f"test/{key}": result[key] for key in SCORES if result[key] is not None}, result["epoch"]
            )
        with _private():
            self._client.set_terminated(self._run, "FINISHED" if result else "FAILED")
