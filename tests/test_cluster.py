"""Sweeps on a real Ray cluster of two nodes, both on this machine's loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import zoo_core
from helpers import flags, same_weights, shrunk, weights_of, zoo

# The first worker to reach this loss is killed in the middle of its run.
KILLER = """
import os, signal
from pathlib import Path
from zoo_core.interfaces.hooks import PartEntry, hookimpl
from zoo_core.interfaces.roles import Loss

class Killer(Loss):
    def forward(self, batch):
        if batch.epoch == 1:
            try:
                Path({marker!r}).touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return batch.embedded("real")["embedding"].mean()

@hookimpl
def zoo_parts():
    return [PartEntry("loss", "killer", __name__ + ":Killer", "")]
"""
CLUSTER = """
import sys
from zoo_core.studies.cluster import private_ray
node = dict(num_cpus=1, node_ip_address="127.0.0.1", object_store_memory=100 << 20)
with private_ray():
    from ray.cluster_utils import Cluster
    cluster = Cluster(initialize_head=True, head_node_args=node | dict(include_dashboard=False))
cluster.add_node(**node)
cluster.wait_for_nodes()
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""
ZOO = Path(sys.executable).with_name("zoo")


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    for name in ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"):
        monkeypatch.setenv(name, "0")
    (
        tmp_path / "nodes"
    ).mkdir()  # the nodes work elsewhere, so no relative path of the sweep means anything there
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd="nodes"
    ) as nodes:
        yield nodes.stdout.readline().strip()


def test_a_killed_workers_run_is_retried_and_counted_once(cluster, toy, tmp_path):
    Path("killer.py").write_text(KILLER.format(marker=str(tmp_path / "killed")))
    command = [
        ZOO,
        "sweep",
        "--method",
        "cegzsl",
        "--dataset",
        toy,
        *flags(shrunk()),
        "--seeds",
        "0-1",
        "--json",
    ]
    command += ["--plugin", "killer.py", "--use", "extra=killer", "--device", "cpu"]
    done = subprocess.run(
        [*command, "--out", "far", "--ray", cluster], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert "Ray has 2 cores" in done.stderr
    assert Path("killed").exists()
    assert [(row["seeds"], row["failed"]) for row in json.loads(done.stdout)] == [(2, 0)]
    subprocess.run(
        [*command, "--out", "near"],
        check=True,
        capture_output=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    for run in Path("far").glob("cegzsl*"):
        assert same_weights(
            *(weights_of(zoo_core.evaluate(Path(side, run.name))) for side in ("far", "near"))
        )


def test_local_ray_runs_on_photos_and_tells_a_tracker(photo_set):
    command = [
        ZOO,
        "ablate",
        "tik",
        "--dataset",
        photo_set,
        "--input",
        "images",
        *flags(shrunk("tik", input="images")),
    ]
    subprocess.run(
        [
            *command,
            "--drop",
            "instance",
            "--seeds",
            "0",
            "--select",
            "last",
            "--out",
            "a",
            "--ray",
            "local",
            "--track",
            "tensorboard",
        ],
        check=True,
        timeout=300,
    )
    assert "without instance" in zoo("report", "a")
    assert len(list(Path("a").glob("*/tensorboard"))) == 2


def test_nothing_else_needs_ray(toy):
    code = f"import sys, zoo_core; sys.modules['ray'] = None; zoo_core.sweep('eszsl', {str(toy)!r}, 's'); "
    code += f"zoo_core.sweep('sae', {str(toy)!r}, 's', ray='local')"
    assert (
        "needs the `cluster` extra"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
    assert len(list(Path("s").glob("eszsl*/result.json"))) == 1


def test_local_ray_keeps_to_loopback_and_starts_no_dashboard():
    code = """
from zoo_core.studies.cluster import connected
with connected("local", num_cpus=1) as ray:
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    assert "dashboard" not in ray._private.worker._global_node.all_processes
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
