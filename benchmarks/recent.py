"""The `paper` presets of the attention methods, ZeroDiff and `finetune` beside plain loops, on made-up data.

The zoo reads its maps and photos from disk, and the plain loops have theirs in memory. Each side has a process of its own.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import plain_recent
import torch
from common import ZOO, apart, final_pass, made_up, measure, show, with_maps
from PIL import Image
from products import Products, peak_gflops

from zoo_core.data.dataset import Dataset
from zoo_core.data.imported import MAPS
from zoo_core.data.load import load_dataset
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.photos import Photos
from zoo_core.recipes.config import RecipeConfig

# The rows of an iteration, the iterations that are timed together, and the shape of one input.
CASES = {
    "dazle": (50, 10, (49, 2048)),
    "transzero": (50, 2, (196, 2048)),
    "psvma": (32, 1, (3, 224, 224)),
    "finetune": (32, 1, (3, 224, 224)),
    "zerodiff": (5 * 64, 1, (4096,)),
}
SEEN = 150


def data_set(width: int = 8) -> Dataset:
    return made_up(450, SEEN, 50, width, 312, tested=100)


def seconds(work: Callable[[], object]) -> float:
    """The least of three times, the first of which also warms up."""
    taken = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        taken.append(time.perf_counter() - started)
    return min(taken)


def ours(method: str) -> tuple[float, float]:
    """Seconds and GFLOP an iteration."""
    (rows, count, shape), stage = CASES[method], "joint" if method == "zerodiff" else "main"
    settings: dict[str, object] = {f"{stage}.batches.per_epoch": count}
    with tempfile.TemporaryDirectory() as folder:
        if method == "zerodiff":
            data = replace(data_set(4096), sets=(2048, 2048))
            settings |= {"representations.epochs": 1, "representations.batches.per_epoch": 1}
        elif len(shape) == 2:
            data = load_dataset(with_maps(data_set(), shape, Path(folder)), input="maps")
        else:
            noise = np.random.default_rng(0).integers(256, size=(94, 125, 3), dtype=np.uint8)
            Image.fromarray(noise).resize((500, 375)).save(path := Path(folder, "photo.jpg"))
            data = replace(data_set(), photos=Photos.at([path] * 550))
            settings |= {"embedder.weights": "random", "main.batches.size": rows}
        epochs = final_pass(
            RecipeConfig(method, "paper" if method == "finetune" else "paper:CUB", set=settings),
            data,
            Hardware.choose("cpu"),
        ).train()
        taken = seconds(lambda: next(epochs))
        with Products() as products:
            next(epochs)
    return taken / count, products.flops / count / 1e9


def plain(method: str) -> float:
    (_, count, shape), data = CASES[method], data_set()
    inputs, labels = torch.rand(450, *shape), torch.from_numpy(data.labels[:450])

    def rows(size: int) -> tuple[torch.Tensor, torch.Tensor]:
        index = torch.randperm(len(labels))[:size]
        return inputs[index], labels[index]

    vectors = torch.from_numpy(data.class_vectors)
    given = (inputs, labels, vectors[:SEEN]) if method == "zerodiff" else (rows, vectors, SEEN)
    iteration = getattr(plain_recent, method)(*given)
    return seconds(lambda: [iteration(0) for _ in range(count)]) / count


def memory() -> dict[str, float]:
    """`dazle` on 14 x 14 x 2,048 maps of AWA2's 37,322 photos, which take 30 GB of disk."""
    with tempfile.TemporaryDirectory() as folder:
        data = with_maps(made_up(23_527, 40, 10, 8, 85, tested=13_795), (196, 2048), Path(folder))
        taken, peak = measure([ZOO, "run", "dazle", "--dataset", data, "--out", data / "run"])
        return {"maps_gb": (data / MAPS).stat().st_size / 1e9, "seconds": taken, "peak_gb": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help="methods, or memory")
    cases, hardware = parser.parse_args().cases, Hardware.choose("cpu")
    peak = peak_gflops(hardware.precision)
    show(hardware.describe() | {"peak_gflops": peak})
    for method in cases:
        if method == "memory":
            show(memory())
            continue
        (zoo, gflop), rival, rows = apart(ours, method), apart(plain, method), CASES[method][0]
        rates = {"zoo_per_s": rows / zoo, "plain_per_s": rows / rival, "ratio": rival / zoo}
        show({"method": method, **rates, "over_products": zoo * peak / gflop})


if __name__ == "__main__":
    main()
