"""What the benchmarks share: made-up data of a given shape, and timing another process."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo_core.data.dataset import Dataset
from zoo_core.data.imported import write_imported

ZOO = str(Path(sys.executable).with_name("zoo"))


def made_up(rows: int, seen: int, unseen: int, width: int, attributes: int, tested: int = 2000) -> Dataset:
    """Random features around a linear function of random class vectors. Scores on it mean nothing."""
    rng = np.random.default_rng(0)
    vectors = rng.random((seen + unseen, attributes), dtype=np.float32)
    labels = np.concatenate([np.arange(rows + tested // 2) % seen, seen + np.arange(tested // 2) % unseen])
    centres = (vectors - 0.5) @ rng.standard_normal((attributes, width), dtype=np.float32) / attributes**0.5
    features = rng.random((len(labels), width), dtype=np.float32)
    for start in range(0, len(labels), 8192):
        features[start : start + 8192] += centres[labels[start : start + 8192]]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    splits = np.split(np.arange(len(labels)), [rows, rows + tested // 2])
    names = [f"class {number}" for number in range(seen + unseen)]
    return Dataset(
        "made-up", "", features.clip(0, out=features), labels, vectors, names, splits[0], splits[1], splits[2]
    )


def stored(data: Dataset, folder: Path) -> Path:
    folder.mkdir(parents=True)
    write_imported(data, folder)
    return folder


# Linux starts a child's peak memory at its parent's, so a small process in between starts the command.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def measure(command: Sequence[object], repeats: int = 1, **environment: str) -> tuple[float, float]:
    """A command's least time in seconds, and its peak memory in GB."""
    found = []
    for _ in range(repeats):
        arguments = [sys.executable, "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment)
        if done.returncode:
            sys.exit(done.stderr)
        seconds, kilobytes = done.stdout.split()
        found.append((float(seconds), int(kilobytes) * 1024 / 1e9))
    return min(found)


def peak_gflops(device: str = "cpu", precision: str = "float32") -> float:
    """The best rate of a large matrix product."""
    import torch

    a, b = torch.randn(2, 2048, 2048, device=device, dtype=getattr(torch, precision))
    times = []
    for _ in range(8):
        started = time.perf_counter()
        (a @ b)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(times) / 1e9
