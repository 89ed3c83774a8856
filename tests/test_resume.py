"""Runs that are stopped, killed, crowded or starved."""

import errno
import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import zoo_core
from helpers import (
    ROOT,
    flags,
    interrupt,
    log_of,
    quick_run,
    refused,
    same_weights,
    shrunk,
    toy_arrays,
    weights_of,
    write_xlsa,
    zoo,
)
from zoo_core import ZooError
from zoo_core.interfaces.errors import Stopped
from zoo_core.runs.folder import RunFolder
from zoo_core.training import checkpoints


def crash():
    raise SystemExit


def timeless(result):
    return [{key: value for key, value in line.items() if key != "seconds"} for line in log_of(result)]


@pytest.mark.parametrize(
    "arguments",
    [
        {"set": {"joint.accumulate": ["comparator"]}},
        {"select": "test"},
        {"method": "tik", "set": {"folds": 2}},
        {"method": "tfvaegan", "preset": "paper:CUB"},
        {"features": "tik"},
    ],
)
def test_a_run_that_dies_at_any_iteration_ends_as_an_unbroken_one(toy, monkeypatch, arguments):
    whole = quick_run(toy, **arguments)
    monkeypatch.setattr(checkpoints.Checkpoints, "due", lambda self: True)
    for at in range(1, 2 * sum("losses" in line for line in log_of(whole)), 3):
        shutil.rmtree("cache", ignore_errors=True)
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            interrupt(patch, at, crash)
            quick_run(toy, **arguments, out=f"at{at}")
        resumed = zoo_core.resume(f"at{at}", device="cpu")
        assert same_weights(weights_of(resumed), weights_of(whole)), at
        assert (resumed.validation, resumed.calibration) == (whole.validation, whole.calibration)
        assert "features" in arguments or timeless(resumed) == timeless(whole)


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_a_run_on_photos_resumes_mid_epoch(photo_set, monkeypatch, preset):
    arguments = {"input": "images", "preset": preset, "select": "last"}
    whole = quick_run(photo_set, "tik", **arguments)
    interrupt(monkeypatch, 4, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(Stopped):
        quick_run(photo_set, "tik", **arguments, out="run")
    assert same_weights(weights_of(zoo_core.resume("run", device="cpu")), weights_of(whole))


def test_real_kills():
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "kills.py", "--kills", "2"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["same_weights"] == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_the_resume_command(toy, finished, monkeypatch, number):
    interrupt(monkeypatch, 2, lambda: signal.raise_signal(number))
    assert "zoo resume 'my run'" in refused(
        "run", "cegzsl", "--dataset", toy, *flags(shrunk()), "--out", "my run", "--device", "cpu"
    )
    place, _ = checkpoints.Checkpoints(Path("my run/checkpoints")).load("validation")
    assert (place.epoch, place.iteration) == (1, 1)
    assert "zoo resume" in refused("eval", "my run")
    assert same_weights(weights_of(zoo_core.resume("my run", device="cpu")), weights_of(finished))


@pytest.mark.parametrize("select", ["last", "val"])
def test_more_epochs_go_on_from_where_a_run_ended(toy, monkeypatch, select):
    longer = quick_run(toy, select=select, epochs=4, set={"joint.candidates": 4})
    run = quick_run(toy, select=select, epochs=2, set={"joint.candidates": 4}).run
    assert "finished already" not in zoo("resume", run, "--epochs", 4, "--device", "cpu")
    assert same_weights(weights_of(zoo_core.resume(run)), weights_of(longer))
    assert "only be given more" in refused("resume", run, "--epochs", 3)


def test_changed_settings_and_data_are_refused_by_name():
    run = Path(quick_run(write_xlsa("data", toy_arrays())).run)
    write_xlsa("data", toy_arrays() | {"att": toy_arrays(seed=1)["att"]})
    assert "differs in its class vectors" in refused("resume", run, "--epochs", 5)
    recipe = run / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("weight = 10.0", "weight = 3.0"))
    assert "losses.gradient_penalty.weight was 10.0, and is now 3.0" in refused("resume", run)
    assert (run / "result.json").exists()


def test_a_second_resumer_is_turned_away(finished):
    run = shutil.copytree(finished.run, "copy")
    with RunFolder(run).claimed():
        assert "Another process" in refused("resume", run)
    assert zoo_core.resume(run).harmonic == finished.harmonic


def test_four_runs_on_a_cold_cache_get_their_own_folders_and_share_one_entry(toy):
    settings = flags(shrunk("eszsl", features="tik"))
    command = [
        Path(sys.executable).with_name("zoo"),
        "run",
        "eszsl",
        "--features",
        "tik",
        "--dataset",
        toy,
        *settings,
    ]
    started = [
        subprocess.Popen([*command, "--select", "last", "--json"], stdout=subprocess.PIPE) for _ in range(4)
    ]
    results = [zoo_core.Result.model_validate_json(process.communicate()[0]) for process in started]
    assert len({result.run for result in results}) == 4
    assert (
        len({result.ausuc for result in results})
        == len(list(Path("cache/features").glob("*.safetensors")))
        == 1
    )
    assert sum("cached" in log_of(result)[0] for result in results) == 3


def test_a_full_disk_leaves_the_last_checkpoint_whole(toy, finished, monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setattr(checkpoints.Checkpoints, "due", lambda self: True)
    interrupt(monkeypatch, 2, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1])))
    try:
        with pytest.raises(ZooError, match=r"last checkpoint is whole.*zoo resume run") as caught:
            quick_run(toy, out="run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.__cause__.errno in (errno.EIO, errno.EFBIG)
    assert checkpoints.Checkpoints(Path("run/checkpoints")).load("validation")[0].epoch == 1
    assert same_weights(weights_of(zoo_core.resume("run", device="cpu")), weights_of(finished))


def test_running_out_of_memory_names_the_setting(toy, monkeypatch):
    interrupt(monkeypatch, 0, lambda: torch.empty(1 << 58, dtype=torch.uint8))
    with pytest.raises(ZooError, match=r"Out of memory.*joint.batches.size \(now 12\)"):
        quick_run(toy)


def test_a_damaged_checkpoint_is_named(finished):
    run = Path(shutil.copytree(finished.run, "copy"))
    (run / "checkpoints" / "validation.safetensors").write_bytes(b"oops")
    assert "validation.safetensors is damaged" in refused("resume", run, "--epochs", 3)
