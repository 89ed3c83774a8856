"""The GPU targets, with the CUDA fast paths on. Long rows are cut short unless --full is given, and say so."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import SHAPES, ZOO, final_pass, made_up, measure, show, stored
from PIL import Image
from training import plain

import zoo_core
from zoo_core.interfaces.hardware import FAST_CUDA, Hardware
from zoo_core.interfaces.photos import Photos
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry
from zoo_core.testing.host import small_settings

Figures = dict[str, Any]
SEEDS = range(3)


@dataclass(frozen=True)
class Check:
    device: str
    full: bool
    tiny: bool
    flowers: Path
    home: Path

    def settings(self, config: RecipeConfig) -> dict[str, Any]:
        return small_settings(resolve(config, None, Registry()).recipe, Registry()) if self.tiny else {}

    def schedule(self, method: str, published: int, timed: int) -> tuple[Figures, float]:
        """The SUN preset as one command, with `--select last`; and an epoch's seconds once it is under way."""
        epochs, out = published if self.full else 6 if self.tiny else timed, self.home / method
        shape = (400, 40, 10, 64, 16) if self.tiny else SHAPES["SUN"]
        data = stored(made_up(*shape, tested=4020), self.home / f"{method}-data")
        command = [ZOO, "run", method, "--dataset", data, "--preset", "paper:SUN", "--select", "last"]
        settings = self.settings(RecipeConfig(method, "paper:SUN"))
        command += [f"--set={key}={value}" for key, value in settings.items() if key != "joint.epochs"]
        seconds, _ = measure([*command, "--epochs", epochs, "--device", self.device, "--out", out])
        lines = map(json.loads, (out / "log.jsonl").read_text().splitlines())
        each = statistics.mean([line["seconds"] for line in lines if "losses" in line][2:])
        basis = "measured" if self.full else f"extrapolated from {epochs} of {published} epochs"
        return {"seconds": seconds + (published - epochs) * each, "basis": basis}, each

    def cegzsl(self) -> Iterator[Figures]:
        found, epoch_s = self.schedule("cegzsl", 1000, 60)
        yield {"row": "CE-GZSL, SUN paper preset", "target": "120 s"} | found
        zoo = 1024 * -(-SHAPES["SUN"][0] // 1024) / epoch_s
        for mode, target in {"tuned": "2x", "literal": "30x"}.items():
            row: Figures = {"row": f"its samples a second against {mode}", "target": target, "zoo": zoo}
            if not self.tiny:
                rival = plain("SUN", mode, 1024, self.device, 20 if mode == "tuned" else 3)
                yield row | {mode: rival, "ratio": zoo / rival}
            else:
                yield row | {"skipped": "the plain script has no tiny size"}

    def tfvaegan(self) -> Iterator[Figures]:
        yield {"row": "TF-VAEGAN, SUN paper preset", "target": "600 s"} | self.schedule("tfvaegan", 800, 8)[0]

    def tik(self) -> Iterator[Figures]:
        """Each stage's second epoch, on made-up JPEGs of CUB's usual size, with random weights."""
        data = made_up(1680, 40, 10, 8, 85, tested=100)
        paths = [self.home / f"{number}.jpg" for number in range(50)]
        for number, path in enumerate(paths):
            noise = np.random.default_rng(number).integers(256, size=(94, 125, 3), dtype=np.uint8)
            Image.fromarray(noise).resize((500, 375)).save(path, quality=90)
        data = replace(data, photos=Photos.at(paths)[data.labels])
        for stage, steps in {"warm_up": 40, "main": 200}.items():
            config = RecipeConfig(
                "tik", "paper", set={"embedder.weights": "random", f"{stage}.batches.per_epoch": steps}
            )
            config = replace(config, set=dict(config.set) | self.settings(config))
            training = final_pass(config, data, Hardware.choose(self.device))
            training.stages = {stage: training.stages[stage]}
            epochs = training.train(2)
            next(epochs)
            with self.busy_shares() as shares:
                next(epochs)
            epochs.close()
            busy = statistics.mean(shares) if shares else None
            seconds = training.position.log[-1]["seconds"]
            yield {
                "row": f"TIK, stage {stage}",
                "target": "90% busy",
                "busy": busy,
                "step_s": seconds / steps,
            }

    @contextmanager
    def busy_shares(self) -> Iterator[list[float]]:
        """The driver's readings of the share of time in which a kernel ran. A slice of a GPU has none."""
        shares: list[float] = []
        if self.device != "cuda":
            yield shares
            return
        command = ["nvidia-smi", f"--id=GPU-{torch.cuda.get_device_properties(0).uuid}", "--loop-ms=100"]
        command += ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
            try:
                yield shares
            finally:
                watcher.terminate()
            shares += [float(word) for word in watcher.communicate()[0].split() if word.isdigit()]

    def precision(self) -> Iterator[Figures]:
        row: Figures = {"row": "CE-GZSL's H on FLO-resnet50, paper preset", "target": "within the spread"}
        if not self.flowers.is_dir():
            yield row | {"skipped": f"there is no {self.flowers}"}
            return
        settings = self.settings(RecipeConfig("cegzsl", "paper:FLO")) | (
            {} if self.full or self.tiny else {"joint.epochs": 100}
        )
        for precision in ("bfloat16", "float32"):
            arguments: dict[str, Any] = {
                "preset": "paper:FLO",
                "set": settings,
                "select": "last",
                "device": self.device,
            }
            scores = [
                zoo_core.run(
                    "cegzsl",
                    self.flowers,
                    **arguments,
                    precision=precision,
                    seed=seed,
                    out=self.home / f"{precision}-{seed}",
                ).harmonic
                or 0.0
                for seed in SEEDS
            ]
            row |= {precision: statistics.mean(scores), f"{precision}_sd": statistics.stdev(scores)}
        yield row | {"basis": f"seeds 0-2, --select last, {'all' if self.full else '100 of'} 750 epochs"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=Path, help="the path of FLO-resnet50")
    parser.add_argument("--full", action="store_true", help="run every schedule to its end")
    parser.add_argument(
        "--tiny", action="store_true", help="test this script itself: the figures mean nothing"
    )
    parser.add_argument("--device", default="cuda")
    given, failed, started = parser.parse_args(), False, time.perf_counter()
    os.environ[FAST_CUDA] = "1"
    try:
        show(Hardware.choose(given.device).describe() | {"torch": torch.__version__})
    except zoo_core.ZooError as error:
        sys.exit(str(error))
    with tempfile.TemporaryDirectory() as home:
        check = Check(**vars(given), home=Path(home))
        for rows in (check.cegzsl, check.tfvaegan, check.tik, check.precision):
            try:
                for row in rows():
                    show(row | ({"basis": "tiny models"} if given.tiny else {}))
            except (Exception, SystemExit):  # the other rows are still worth having
                traceback.print_exc()
                failed = True
    show({"all_s": time.perf_counter() - started})
    sys.exit(failed)


if __name__ == "__main__":
    main()
