"""Three generative baselines' `paper` presets beside plain loops, on made-up data of SUN's shape.

Each side has a process of its own, so that the zoo's memory settings reach only the zoo.
"""

import argparse
import time
from collections.abc import Callable

import plain_baselines
import torch
from common import SHAPES, apart, final_pass, made_up, show
from products import Products, peak_gflops

from zoo_core.interfaces.hardware import Hardware
from zoo_core.recipes.config import RecipeConfig

# Iterations an epoch: few, since a warm-up and the timed epochs each come in twos, as TF-VAEGAN alternates.
METHODS = {"fclswgan": 5, "tfvaegan": 3, "cadavae": 50}
ROUNDS = 3


def milliseconds(epoch: Callable[[int], object], iterations: int) -> float:
    """For an iteration, in the quickest pair of epochs."""
    ends = []
    for number in range(2 * ROUNDS + 2):
        epoch(number)
        ends.append(time.perf_counter())
    return 500 * min(ends[at + 2] - ends[at] for at in range(1, 2 * ROUNDS, 2)) / iterations


def ours(method: str) -> tuple[float, float]:
    """Milliseconds and GFLOP an iteration."""
    stage, count = "main" if method == "cadavae" else "joint", METHODS[method]
    short = {"pretrain.epochs": 1} if method == "fclswgan" else {}
    config = RecipeConfig(method, "paper:SUN", set={f"{stage}.batches.per_epoch": count} | short)
    epochs = final_pass(config, made_up(*SHAPES["SUN"]), Hardware.choose("cpu")).train()
    taken = milliseconds(lambda _: next(epochs), count)
    with Products() as products:
        next(epochs), next(epochs)
    return taken, products.flops / count / 2e9


def plain(method: str) -> float:
    data = made_up(*SHAPES["SUN"])
    features, labels = (torch.from_numpy(each[data.trainval]) for each in (data.features, data.labels))
    vectors = torch.from_numpy(data.class_vectors[data.seen])
    iteration = getattr(plain_baselines, method)(features / features.amax(0), labels, vectors)
    return milliseconds(lambda epoch: [iteration(epoch) for _ in range(METHODS[method])], METHODS[method])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    methods, hardware = parser.parse_args().methods, Hardware.choose("cpu")
    peak = peak_gflops(hardware.precision)
    show(hardware.describe() | {"peak_gflops": peak})
    for method in methods:
        (zoo, gflop), rival = apart(ours, method), apart(plain, method)
        show(
            {
                "method": method,
                "zoo_ms": zoo,
                "plain_ms": rival,
                "ratio": rival / zoo,
                "products_ms": 1e3 * gflop / peak,
            }
        )


if __name__ == "__main__":
    main()
