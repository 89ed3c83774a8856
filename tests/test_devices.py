"""Runs and models that move between machines."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import zoo_core
from helpers import (
    ON_ARRAYS,
    ROOT,
    interrupt,
    quick_run,
    rows_for,
    same_weights,
    toy_arrays,
    toy_for,
    weights_of,
)
from zoo_baselines import scalers
from zoo_core.interfaces.errors import Stopped
from zoo_core.interfaces.fitting import principal_axes
from zoo_core.interfaces.hardware import Hardware


def stopped(monkeypatch, toy, at, **arguments):
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        interrupt(patch, at, lambda: signal.raise_signal(signal.SIGINT))
        quick_run(toy, **arguments, select="last", out="run")
    return Path("run")


@pytest.mark.parametrize(("features", "at"), [(None, 1), ("tik", 9)])
def test_a_resume_keeps_the_rows_as_they_were_scaled(toy, monkeypatch, features, at):
    """Another device finds other signs for the principal axes, and has no upstream model in its cache."""
    run = stopped(monkeypatch, toy, at, features=features)
    whole = quick_run(toy, features=features, select="last")

    def mirrored(*arguments):
        variance, axes = principal_axes(*arguments)
        return variance, -axes

    monkeypatch.setattr(scalers, "principal_axes", mirrored)
    monkeypatch.setenv("ZOO_CACHE_DIR", "elsewhere")
    assert same_weights(weights_of(zoo_core.resume(run, device="cpu")), weights_of(whole))


@pytest.mark.parametrize("moved", [False, True])
def test_bfloat16_is_not_emulated_on_a_machine_that_a_run_moves_to(toy, monkeypatch, moved):
    path = stopped(monkeypatch, toy, 1, precision="bfloat16") / "run.json"
    if moved:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"machine": "a GPU"}))
    result = zoo_core.resume("run", device="cpu")
    assert result.hardware["precision"] == (Hardware.choose("cpu").precision if moved else "bfloat16")
    assert ("Part of this run was trained in bfloat16 on other hardware (a GPU)." in result.notes) == moved


@pytest.mark.cuda
@pytest.mark.parametrize("fast", ["0", "1"])
@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_resumes_on_the_other_device(toy, monkeypatch, first, second, fast):
    monkeypatch.setenv("ZOO_FAST_CUDA", fast)
    result = zoo_core.resume(stopped(monkeypatch, toy, 2, device=first, epochs=4), device=second)
    whole = quick_run(toy, device=first, epochs=4, select="last")
    assert (result.hardware["device"], result.epoch) == (second, 4)
    for key, weight in weights_of(whole).items():  # the two devices draw other noise
        if "scaler" in key or "generator.network" in key:
            torch.testing.assert_close(weights_of(result)[key], weight, atol=0.03, rtol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("fast", ["0", "1"])
@pytest.mark.parametrize("method", ON_ARRAYS)
def test_a_model_from_a_gpu_predicts_alike_on_a_cpu(monkeypatch, method, fast):
    monkeypatch.setenv("ZOO_FAST_CUDA", fast)
    result, rows = (
        quick_run(toy_for(method), method, device="cuda"),
        rows_for(method, toy_arrays()["features"].T),
    )
    assert result.hardware.get("fast_cuda", False) == (fast == "1")
    on_gpu, on_cpu = (zoo_core.load(result.run, device).scores(rows) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3, rtol=1e-3)


def test_the_gpu_benchmark_runs_with_tiny_models_on_a_cpu(toy):
    command = [sys.executable, ROOT / "benchmarks" / "gpu.py", toy, "--tiny", "--device", "cpu"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sum("target" in json.loads(line) for line in done.stdout.splitlines()) == 7
