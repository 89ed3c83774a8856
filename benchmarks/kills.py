"""Kills runs with SIGKILL at random moments, resumes them, and compares their weights with unbroken runs'.

A checkpoint is written before every third iteration, so that many kills land in the middle of one.
Each run is a fork of this process, which spares it the import of torch.
"""

import argparse
import itertools
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from zoo_core import resume, run
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry
from zoo_core.system.files import sha256
from zoo_core.testing.host import small_settings
from zoo_core.training.checkpoints import Checkpoints

CASES: list[dict[str, Any]] = [
    {"method": "cegzsl"},
    {"method": "tik"},
    {"method": "tfvaegan", "preset": "paper:CUB"},
    {"method": "cegzsl", "features": "tik"},
]


def settings_of(case: dict[str, Any]) -> dict[str, Any]:
    small = small_settings(resolve(RecipeConfig(**case), None, Registry()).recipe, Registry())
    return {key: 7 if key.endswith("per_epoch") else value for key, value in small.items()}


def start(work: Callable[[], object], folder: Path) -> int:
    if process := os.fork():
        return process
    os.environ["ZOO_CACHE_DIR"] = f"{folder}-cache"
    counter = itertools.count()
    Checkpoints.due = lambda self: next(counter) % 3 == 0  # type: ignore[method-assign]
    work()
    os._exit(0)


def begin(case: dict[str, Any], folder: Path) -> int:
    """Start a run, and wait until it has a folder to resume from."""
    process = start(
        lambda: run(dataset="shapes", **case, set=settings_of(case), device="cpu", out=folder), folder
    )
    while not (folder / "run.json").exists():
        if os.waitpid(process, os.WNOHANG)[0]:
            sys.exit("a run ended before it had a folder")
        time.sleep(0.002)
    return process


def moment(folder: Path) -> str:
    if list(folder.glob("checkpoints/.partial-*")):
        return "mid-checkpoint"
    latest = max(
        folder.glob("checkpoints/*.safetensors"), key=lambda path: path.stat().st_mtime_ns, default=None
    )
    return (
        "before any checkpoint"
        if latest is None
        else "upstream"
        if "features" in latest.stem
        else f"{latest.stem} pass"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted, rng = parser.parse_args().kills, random.Random(0)
    torch.set_num_threads(1)
    moments: Counter[str] = Counter()
    same = 0
    with tempfile.TemporaryDirectory() as scratch:
        whole = []
        for number, case in enumerate(CASES[:wanted]):
            folder = Path(scratch, f"whole{number}")
            process, started = begin(case, folder), time.monotonic()
            os.waitpid(process, 0)
            whole.append((time.monotonic() - started, sha256(folder / "weights.safetensors")))
        for attempt in itertools.count():
            if moments.total() == wanted:
                break
            number, folder = moments.total() % len(CASES), Path(scratch, f"killed{attempt}")
            process = begin(CASES[number], folder)
            time.sleep(rng.uniform(0, whole[number][0]))
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)
            if not (folder / "result.json").exists():  # a kill that came too late does not count
                moments[moment(folder)] += 1
                os.waitpid(start(lambda: resume(folder, device="cpu"), folder), 0)  # noqa: B023 (called at once)
                same += sha256(folder / "weights.safetensors") == whole[number][1]
    print(json.dumps({"kills": wanted, "same_weights": same, "moments": moments}))
    sys.exit(same != wanted)


if __name__ == "__main__":
    main()
