"""`--track`, read back through the real libraries."""

import os
import signal
import sys
from pathlib import Path

import pytest

import zoo_core
from helpers import interrupt, log_of, quick_run, refused, same_weights, weights_of
from zoo_core.interfaces.errors import Stopped
from zoo_core.interfaces.progress import Progress
from zoo_trackers.events import TensorBoard


def losses(result):
    return [
        (line["epoch"], pytest.approx(line["losses"]["hinge"]["raw"]))
        for line in log_of(result)
        if line["pass"] == "final"
    ]


def test_tensorboard_reads_each_epoch_once_after_a_resume(toy, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        interrupt(patch, 6, lambda: signal.raise_signal(signal.SIGINT))
        quick_run(toy, "sje", track="tensorboard", select="last", set={"main.epochs": 5}, out="run")
    result = zoo_core.resume("run", device="cpu", track="TensorBoard")
    events = EventAccumulator("run/tensorboard").Reload()
    assert [(each.step, each.value) for each in events.Scalars("final/main/hinge")] == losses(result)
    assert events.Scalars("test/harmonic")[0].value == pytest.approx(result.harmonic)


def test_mlflow_gets_settings_losses_and_scores_in_a_local_store_and_sends_nothing(toy, monkeypatch):
    import mlflow
    from mlflow.telemetry import track

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "none://elsewhere")
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    asked = []  # the variable, at each call that would report its use
    monkeypatch.setattr(
        track, "is_telemetry_disabled", lambda: [asked.append(os.environ.get("MLFLOW_DISABLE_TELEMETRY"))]
    )
    monkeypatch.setattr("socket.socket.connect", pytest.fail)
    result = quick_run(toy, "sje", track=["mlflow=my runs?"])
    assert set(asked) == {"true"}
    assert "MLFLOW_DISABLE_TELEMETRY" not in os.environ
    assert {path.name for path in Path().iterdir()} == {"runs", "my runs?"}

    client = mlflow.MlflowClient(f"sqlite:///{Path('my runs?').rename('moved').resolve()}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("gzsl-zoo").experiment_id])
    assert (run.info.status, run.data.params["method"], run.data.params["main.epochs"]) == (
        "FINISHED",
        "sje",
        "2",
    )
    assert run.data.metrics["test/harmonic"] == result.harmonic
    assert [
        (each.step, each.value) for each in client.get_metric_history(run.info.run_id, "final/main/hinge")
    ] == losses(result)


def test_a_tracker_that_fails_or_meddles_costs_the_run_nothing(toy, monkeypatch):
    said, progress = [], Progress()
    progress.say = said.append
    monkeypatch.setattr(TensorBoard, "log", lambda self, record: record.clear() or 1 / 0)
    tracked, plain = quick_run(toy, "sje", track="tensorboard", progress=progress), quick_run(toy, "sje")
    assert same_weights(weights_of(tracked), weights_of(plain))
    assert sum("ZeroDivisionError" in line for line in said) == 1


def test_a_tracker_that_is_not_there_is_refused_before_anything_runs(toy, monkeypatch):
    assert "Did you mean 'mlflow'" in refused("run", "sae", "--dataset", toy, "--track", "mlfow")
    monkeypatch.setitem(sys.modules, "mlflow", None)
    assert "`mlflow` extra" in refused(
        "sweep", "--method", "sae", "--dataset", toy, "--out", "s", "--track", "mlflow"
    )
    assert not list(Path().iterdir())


def test_each_run_of_a_sweep_is_followed(toy):
    zoo_core.sweep("sae", toy, "s", seeds=[0, 1], track="tensorboard=boards")
    assert len(list(Path("boards").iterdir())) == 2
