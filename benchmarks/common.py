"""What the benchmarks share: made-up data of a given shape, and timing another process."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from zoo_core.data.dataset import Dataset
from zoo_core.data.imported import MAPS, write_imported
from zoo_core.data.importer.maps import GivenMaps
from zoo_core.data.settings import evidence_of
from zoo_core.data.splits import final_split
from zoo_core.interfaces.hardware import Hardware
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry
from zoo_core.system.memory import keep_freed_memory
from zoo_core.training.passes import TrainingPass
from zoo_core.training.trainer import Trainer

ZOO = (
    shutil.which("zoo", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    or "zoo"
)
T = TypeVar("T")

# training rows, seen classes, unseen classes, features, attributes
SHAPES = {
    "SUN": (10320, 645, 72, 2048, 102),
    "AWA2": (23527, 40, 10, 2048, 85),
    "CUB": (7057, 150, 50, 2048, 1024),
    "FLO": (5631, 82, 20, 2048, 1024),
}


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


def with_maps(data: Dataset, shape: tuple[int, ...], folder: Path) -> Path:
    """Each row's map is one of 64 random ones."""
    some = np.random.default_rng(0).random((64, *shape), dtype=np.float32).astype(np.float16)
    maps = GivenMaps.of("maps", (len(data.labels), *shape), lambda rows: some[: rows.stop - rows.start])
    folder.mkdir(exist_ok=True)
    write_imported(replace(data, origin={"maps": maps.write(folder / MAPS)}), folder)
    return folder


def final_pass(config: RecipeConfig, data: Dataset, hardware: Hardware, **others: Any) -> TrainingPass:
    """The final pass of a run with seed 0, with the allocator as the `zoo` command sets it."""
    keep_freed_memory()
    trainer, evidence = Trainer(Registry(), hardware, **others), evidence_of(final_split(data), data)
    return trainer.prepare(trainer.build(resolve(config, None, trainer.registry).recipe, evidence), evidence)


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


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


def show(figures: dict[str, Any]) -> None:
    """One line of JSON."""
    rounded = {
        key: float(f"{each:.3g}") if isinstance(each, float) else each for key, each in figures.items()
    }
    print(json.dumps(rounded), flush=True)
