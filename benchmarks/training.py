"""CE-GZSL's paper presets through the real trainer, beside a plain script, on made-up data of each shape.

`plain_cegzsl.py` takes `SHAPE --mode literal|tuned --batch N` and prints its samples a second. Its tuned mode
uses bfloat16, which a CPU without those instructions emulates at minutes an iteration. There it is timed with
its autocast turned off, which is the fairer rival.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import SHAPES, apart, final_pass, made_up, show
from products import Products, peak_gflops

from zoo_core.interfaces.hardware import Hardware
from zoo_core.recipes.config import RecipeConfig

PLAIN = Path(__file__).with_name("plain_cegzsl.py")
NO_AUTOCAST = "import runpy, sys, torch; cast = torch.autocast; "
NO_AUTOCAST += "torch.autocast = lambda device, *_, **__: cast(device, enabled=False); "
NO_AUTOCAST += "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"


def ours(shape: str, repeats: int) -> dict[str, Any]:
    """An epoch is cut to one iteration, so that the log times each. The first warms up, and is counted."""
    config = RecipeConfig("cegzsl", f"paper:{shape}", set={"joint.batches.per_epoch": 1}, epochs=repeats + 1)
    training = final_pass(config, made_up(*SHAPES[shape]), Hardware.choose("cpu"))
    epochs, batch = training.train(), training.model.recipe.stages["joint"]["batches"]["size"]
    with Products() as products:
        next(epochs)
    list(epochs)
    seconds = statistics.median(line["seconds"] for line in training.position.log[1:])
    return {"batch": batch, "zoo": batch / seconds, "gflop_per_sample": products.flops / batch / 1e9}


def plain(shape: str, mode: str, batch: int, device: str, repeats: int, autocast: bool = True) -> float:
    warm_up = int(mode == "tuned" or device == "cuda")
    command = [sys.executable, *([] if autocast else ["-c", NO_AUTOCAST]), str(PLAIN), shape]
    flags = {"mode": mode, "batch": batch, "device": device, "repeats": repeats, "warmup": warm_up}
    command += [f"--{key}={value}" for key, value in flags.items()]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)[
        "samples_per_second"
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=2)
    given, hardware = parser.parse_args(), Hardware.choose("cpu")
    peak, native = peak_gflops(hardware.precision), hardware.precision == "bfloat16"
    show(hardware.describe() | {"peak_gflops": peak})
    for shape in given.shapes:
        found = apart(ours, shape, given.repeats)
        found["floor_ratio"] = peak / found["gflop_per_sample"] / found["zoo"]
        rivals = {"tuned": found["batch"]} | ({"literal": 64} if shape == "SUN" else {})
        for mode, batch in rivals.items():
            found[mode] = plain(shape, mode, batch, "cpu", given.repeats, autocast=native)
            found[f"times_{mode}"] = found["zoo"] / found[mode]
        show({"shape": shape} | found)


if __name__ == "__main__":
    main()
