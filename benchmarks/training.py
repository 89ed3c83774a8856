"""CE-GZSL's paper presets through the real runner, beside a plain script, on made-up data of each shape.

The plain script takes `SHAPE --mode literal|tuned --batch N` and prints its samples a second. Its tuned mode
uses bfloat16, which a CPU without those instructions emulates at minutes an iteration. There it is timed with
its autocast turned off, which is the fairer rival, and as it stands only if --emulated-batch is given.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
from common import made_up, peak_gflops

from zoo_core.data.splits import final_split
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.resolve import Request, resolve
from zoo_core.registry.plugins import Registry
from zoo_core.training.runner import Runner, Workshop

# training rows, seen classes, unseen classes, attributes
SHAPES = {
    "SUN": (10320, 645, 72, 102),
    "AWA2": (23527, 40, 10, 85),
    "CUB": (7057, 150, 50, 1024),
    "FLO": (5631, 82, 20, 1024),
}
PRODUCTS = ("aten::mm", "aten::addmm", "aten::addmm_", "aten::bmm", "aten::mv")
NO_AUTOCAST = "import runpy, sys, torch; cast = torch.autocast; "
NO_AUTOCAST += "torch.autocast = lambda device, *_, **__: cast(device, enabled=False); "
NO_AUTOCAST += "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"


def ours(shape: str, hardware: Hardware, repeats: int) -> dict[str, Any]:
    """An epoch is cut to one iteration, so that the log times each. The first warms up; the last is profiled."""
    rows, seen, unseen, attributes = SHAPES[shape]
    registry, log, data = Registry(), list[dict[str, Any]](), made_up(rows, seen, unseen, 2048, attributes)
    request = Request("cegzsl", "paper", set={"joint.batches.per_epoch": 1}, epochs=repeats + 2)
    recipe = resolve(request, shape, registry).recipe
    epochs = Runner(
        recipe, final_split(data).task(data), Workshop(registry, hardware, 0, Progress(), log.append), "final"
    ).train()
    for _ in range(repeats + 1):
        next(epochs)
    with torch.profiler.profile(record_shapes=True) as profile:
        next(epochs)
    products = [event for event in profile.events() if event.name in PRODUCTS]
    busy, flops = sum(event.self_cpu_time_total for event in products) / 1e6, 0
    for event in products:
        left, right = event.input_shapes[1:3] if "add" in event.name else event.input_shapes[:2]
        flops += 2 * torch.Size(left).numel() * (right[-1] if len(right) > 1 else 1)
    batch = recipe.stages["joint"]["batches"]["size"]
    found = {
        "batch": batch,
        "zoo": batch / statistics.median(line["seconds"] for line in log[1:-1]),
        "gflop_per_sample": flops / batch / 1e9,
    }
    if hardware.device.type == "cpu":
        found |= {"share_in_products": busy / log[-1]["seconds"], "product_gflops": flops / busy / 1e9}
    return found


def plain(
    script: Path, shape: str, mode: str, batch: int, device: str, repeats: int, autocast: bool = True
) -> float:
    command = [sys.executable, *([] if autocast else ["-c", NO_AUTOCAST]), str(script), shape, "--mode", mode]
    command += [
        "--batch",
        str(batch),
        "--device",
        device,
        "--repeats",
        str(repeats),
        "--warmup",
        str(int(mode == "tuned" or device == "cuda")),
    ]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)[
        "samples_per_second"
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plain", type=Path, help="the path of plain_cegzsl.py")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--emulated-batch",
        type=int,
        default=0,
        help="of the tuned mode, on a CPU without bfloat16; 0 leaves it out",
    )
    given = parser.parse_args()
    hardware = Hardware.choose(given.device, given.precision)
    emulated = given.device == "cpu" and Hardware.choose("cpu").precision == "float32"
    print(
        json.dumps(hardware.describe() | {"peak_gflops": peak_gflops(given.device, hardware.precision)}),
        flush=True,
    )
    for shape in given.shapes:
        found = ours(shape, hardware, given.repeats)
        rivals = {"tuned": (given.emulated_batch if emulated else found["batch"], True)}
        rivals |= {"tuned_float32": (found["batch"], False)} if emulated else {}
        rivals |= (
            {"literal": (64 if given.device == "cpu" else found["batch"], True)} if shape == "SUN" else {}
        )
        for name, (batch, autocast) in rivals.items():
            if batch:
                found[name] = plain(
                    given.plain, shape, name.partition("_")[0], batch, given.device, given.repeats, autocast
                )
                found[f"times_{name}"] = found["zoo"] / found[name]
        print(
            json.dumps({"shape": shape} | {key: round(value, 2) for key, value in found.items()}), flush=True
        )


if __name__ == "__main__":
    main()
