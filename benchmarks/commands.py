"""Whole commands, each beside what it is judged against, on made-up data. Name some, or all run."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import ZOO, final_pass, made_up, measure, show, stored

from zoo_core.interfaces.hardware import Hardware
from zoo_core.recipes.config import RecipeConfig
from zoo_core.training.checkpoints import Checkpoints

Figures = dict[str, float]


def memory(folder: Path) -> Figures:
    """CE-GZSL's SUN paper preset at SUN's size, with validation. Two iterations an epoch reach the peak."""
    data = stored(made_up(10320, 645, 72, 2048, 102, tested=4020), folder / "data")
    short = [
        "--set",
        "joint.batches.per_epoch=2",
        "--set",
        "classifier.epochs=1",
        "--set",
        "classifier.zsl_epochs=1",
    ]
    command = [
        ZOO,
        "run",
        "cegzsl",
        "--dataset",
        data,
        "--preset",
        "paper:SUN",
        "--epochs",
        1,
        *short,
        "--out",
        folder / "run",
    ]
    return {"peak_gb": measure(command)[1]}


def checkpoint(folder: Path) -> Figures:
    """What one checkpoint of the SUN paper preset takes, beside the time until the next one is due."""
    config = RecipeConfig(
        "cegzsl", "paper:SUN", set={"joint.batches.size": 8, "joint.batches.per_epoch": 1}, epochs=1
    )
    data, checkpoints = made_up(1290, 645, 72, 2048, 102), Checkpoints(folder)
    epochs = final_pass(config, data, Hardware.choose("cpu"), checkpoints=checkpoints).train()
    next(epochs)
    started = time.monotonic()
    list(epochs)  # all that is left is the checkpoint at the end of the pass
    seconds, gap = time.monotonic() - started, checkpoints.due_at - time.monotonic()
    return {"save_s": seconds, "gap_s": gap, "per_cent": 100 * seconds / gap}


def first_prediction(folder: Path) -> Figures:
    data = made_up(2000, 40, 10, 2048, 85)
    np.save(folder / "one.npy", data.features[:1])
    measure(
        [
            ZOO,
            "run",
            "blend",
            "--dataset",
            stored(data, folder / "data"),
            "--select",
            "last",
            "--out",
            folder / "run",
        ]
    )
    floor = measure([sys.executable, "-c", "import torch"], 3)[0]
    seconds = measure([ZOO, "predict", folder / "run", folder / "one.npy"], 3)[0]
    return {"import_torch_s": floor, "predict_s": seconds, "ratio": seconds / floor}


def many_predictions(folder: Path) -> Figures:
    """Rows of 2,048 features against 20,000 classes."""
    data = stored(made_up(2000, 200, 19_800, 2048, 85), folder / "data")
    measure([ZOO, "run", "eszsl", "--dataset", data, "--select", "last", "--out", folder / "run"])
    found = {}
    for rows in (20_000, 200_000):
        np.save(folder / "rows.npy", np.random.default_rng(0).random((rows, 2048), dtype=np.float32))
        found[f"{rows}_rows_s"], found[f"{rows}_rows_gb"] = measure(
            [ZOO, "predict", folder / "run", folder / "rows.npy", "--json"]
        )
    return found


def imagenet(folder: Path) -> Figures:
    """One epoch of CE-GZSL's fast preset on 200,000 rows, 1,000 seen and 20,000 unseen classes."""
    data = stored(made_up(200_000, 1000, 20_000, 2048, 500, tested=10_000), folder / "data")
    seconds, peak = measure([ZOO, "run", "cegzsl", "--dataset", data, "--epochs", 1, "--out", folder / "run"])
    return {"seconds": seconds, "peak_gb": peak}


def many_classes(folder: Path) -> Figures:
    """`blend` on 2,000 and 20,000 classes, a fifth of them unseen, with 6 rows of 64 features each."""
    found = {}
    for classes in (2000, 20_000):
        seen = classes * 4 // 5
        data = stored(made_up(6 * seen, seen, classes - seen, 64, 32), folder / str(classes))
        found[f"{classes}_s"], found[f"{classes}_gb"] = measure(
            [ZOO, "run", "blend", "--dataset", data, "--out", data / "run"]
        )
    return found


def large_pool(folder: Path) -> Figures:
    """`blend` on 1,000 classes and 768 features, with 20,000 and 200,000 unlabelled rows."""
    whole, found = made_up(16_000, 800, 200, 768, 64, tested=200_000), {}
    few = replace(
        whole,
        features=whole.features[:18_000],
        labels=whole.labels[:18_000],
        test_seen=whole.test_seen[:2000],
        test_unseen=whole.test_unseen[:0],
    )
    data = stored(few, folder / "data")
    for rows in (20_000, 200_000):
        np.save(folder / "pool.npy", whole.features[16_000 :: 200_000 // rows])
        command = [
            ZOO,
            "run",
            "blend",
            "--dataset",
            data,
            "--unlabelled",
            folder / "pool.npy",
            "--out",
            folder / str(rows),
        ]
        found[f"{rows}_s"], found[f"{rows}_gb"] = measure(command)
    return found


def sweep(folder: Path) -> Figures:
    """`eszsl` at APY's size; then, for the skipping, on a small set."""
    data = stored(made_up(5932, 20, 12, 2048, 64), folder / "data")
    alone = measure([ZOO, "run", "eszsl", "--dataset", data, "--out", folder / "alone"])[0]
    each = (
        measure(
            [
                ZOO,
                "sweep",
                "--method",
                "eszsl",
                "--dataset",
                data,
                "--seeds",
                "0-19",
                "--out",
                folder / "twenty",
            ]
        )[0]
        / 20
    )
    small = stored(made_up(200, 10, 3, 32, 8, tested=100), folder / "small")
    hundred = [
        ZOO,
        "sweep",
        "--method",
        "eszsl",
        "--dataset",
        small,
        "--seeds",
        "0-99",
        "--out",
        folder / "hundred",
    ]
    measure(hundred)
    skipping = measure(hundred, 3)[0]
    return {"alone_s": alone, "in_sweep_s": each, "ratio": each / alone, "skip_100_s": skipping}


def ray(folder: Path) -> Figures:
    """Eight `tik` runs on `shapes`, on a local Ray of one core and of two, with its start and its stop."""
    code = "import sys, zoo_core; from zoo_core.studies.cluster import connected\n"
    code += "with connected('local', num_cpus=int(sys.argv[1])):\n"
    code += "    zoo_core.sweep('tik', 'shapes', sys.argv[2], seeds=range(8), ray='local')"
    one, two = (
        measure([sys.executable, "-c", code, workers, folder / str(workers)])[0] for workers in (1, 2)
    )
    return {"one_worker_s": one, "two_workers_s": two, "ratio": one / two}


CASES: dict[str, Callable[[Path], Figures]] = {
    case.__name__: case
    for case in (
        memory,
        checkpoint,
        first_prediction,
        many_predictions,
        imagenet,
        many_classes,
        large_pool,
        sweep,
        ray,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="|".join(CASES))
    for name in parser.parse_args().cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            show({"case": name} | CASES[name](Path(folder)))


if __name__ == "__main__":
    main()
