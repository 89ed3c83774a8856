"""Every method and command, through the CLI and from Python, beside its floor. The data is made up.

From Python the floor is the case's matrix products at this machine's peak, and reading its input once. A
command's has `import torch` as well, where it needs torch. Each figure comes from a new process.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from common import ZOO, apart, made_up, measure, show, stored, with_maps
from products import Products, peak_gflops

import zoo_core
from zoo_core.data.dataset import Dataset
from zoo_core.data.imported import MAPS
from zoo_core.evaluation.selection import ValidationSelector
from zoo_core.interfaces.hardware import Hardware
from zoo_core.model.network import Model
from zoo_core.recipes.check import needs_of
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry
from zoo_core.runs import protocol

# training rows, seen classes, unseen classes, features, attributes, test rows
SIZES = {
    "small": (1800, 40, 12, 1024, 120, 700),
    "large": (40_000, 160, 40, 1536, 200, 16_000),
}
MAP = (16, 512)  # positions and channels
REGISTRY = Registry()
RECIPES = {name: resolve(RecipeConfig(name), None, REGISTRY).recipe for name in REGISTRY.recipes}
METHODS = [name for name, recipe in RECIPES.items() if recipe.input != "images"]  # recent.py has photos
WITHOUT_TORCH = ["list", "import", "report", "compare", "per-class"]
COMMANDS = [*WITHOUT_TORCH, "diff", "resume", "eval", "predict", "explain", "update", "export", "sweep"]


@dataclass(frozen=True)
class Case:
    """One job, as a command and as a function of `zoo_core`. It may write to `out`, which starts as `before`."""

    name: str
    command: list[Any]
    function: str
    arguments: dict[str, Any] = field(default_factory=dict)
    reads: Path | None = None
    before: Path | None = None

    def call(self) -> None:
        if self.function == "load":
            for _ in zoo_core.load(self.arguments["run"]).top(self.reads or "", 3):
                pass
        elif self.function == "Predictor":
            zoo_core.load(self.arguments["run"]).explain(self.reads or "", self.arguments["out"])
        else:
            getattr(zoo_core, self.function)(**self.arguments)

    @property
    def needs_torch(self) -> bool:
        return self.name not in WITHOUT_TORCH


def method_case(name: str, data: Dataset, home: Path, out: Path) -> Case:
    """With the maps, the shared space or the unlabelled rows that the method needs."""
    needs, folder, reads = needs_of(RECIPES[name], REGISTRY), home / "data", "arrays.safetensors"
    if RECIPES[name].input == "maps":
        folder, reads = home / "maps", MAPS
        if not folder.exists():
            with_maps(data, MAP, folder)
    elif "shared space" in needs and not (folder := home / "shared").exists():
        means = [data.features[data.labels == each].mean(0) for each in range(len(data.class_names))]
        stored(replace(data, class_vectors=np.stack(means)), folder)
    pool = {"unlabelled": "test"} if "unlabelled" in needs else {}
    command = ["run", name, "--dataset", folder, "--out", out, *["--unlabelled", "test"] * bool(pool)]
    return Case(name, command, "run", {"method": name, "dataset": folder, "out": out} | pool, folder / reads)


def cases(size: str, wanted: list[str], home: Path, out: Path) -> Iterator[Case]:
    data = made_up(*SIZES[size])
    folder = stored(data, home / "data")
    arrays, on = folder / "arrays.safetensors", ["--dataset", folder]
    yield from (method_case(name, data, home, out) for name in METHODS if name in wanted)
    if not set(wanted) & set(COMMANDS):
        return
    yield Case("list", ["list"], "listing")

    files = {
        key: home / name for key, name in {"features": "x.npy", "labels": "y.txt", "classes": "c.csv"}.items()
    }
    np.save(files["features"], data.features)
    files["labels"].write_text("\n".join(data.class_names[each] for each in data.labels))
    lines = [["class", "role", *(f"a{number}" for number in range(data.class_vectors.shape[1]))]]
    for number, (name, vector) in enumerate(zip(data.class_names, data.class_vectors, strict=True)):
        lines.append([name, "seen" if number in data.seen else "unseen", *map(str, vector)])
    files["classes"].write_text("\n".join(map(",".join, lines)))
    flags = [word for key, path in files.items() for word in (f"--{key}", path)]
    yield Case(
        "import", ["data", "import", out, *flags], "import_data", {"out": out, **files}, files["features"]
    )

    run = home / "run"
    measure([ZOO, "run", "cegzsl", *on, "--epochs", 1, "--select", "last", "--out", run])
    yield Case("resume", ["resume", out, "--epochs", 10], "resume", {"run": out, "epochs": 10}, arrays, run)
    yield Case("eval", ["eval", run], "evaluate", {"run": run}, arrays)
    yield Case(
        "predict", ["predict", run, files["features"], "--json"], "load", {"run": run}, files["features"]
    )
    yield Case(
        "export",
        ["export", run, "--out", out / "m.onnx"],
        "export",
        {"model": run, "out": out / "m.onnx"},
        None,
        run,
    )
    yield Case(
        "diff", ["diff", run, "cegzsl@paper:CUB"], "diff", {"first": run, "second": "cegzsl@paper:CUB"}
    )
    if {"explain", "update"} & set(wanted):
        model, rows = home / "model", home / "new.npy"
        measure([ZOO, "run", "blend", *on, "--out", model])
        np.save(rows, data.features[-SIZES[size][-1] :])
        yield Case(
            "explain",
            ["predict", model, rows, "--explain", out],
            "Predictor",
            {"run": model, "out": out},
            rows,
        )
        command = ["update", model, "--unlabelled", rows, "--out", out]
        yield Case("update", command, "update", {"model": model, "unlabelled": rows, "out": out}, rows)
    arguments = {"methods": "sae", "datasets": folder, "out": out, "seeds": range(3)}
    yield Case(
        "sweep", ["sweep", "--method", "sae", *on, "--seeds", "0-2", "--out", out], "sweep", arguments, arrays
    )

    result = json.loads((run / "result.json").read_text())
    for number in range(SIZES[size][0] // 100):
        (home / "many" / str(number)).mkdir(parents=True)
        for name in ("model.json", "test"):
            (home / "many" / str(number) / name).symlink_to(run / name)
        changed = {"seed": number % 5, "recipe_hash": f"{number // 5:06}"} | (
            {"method": "first"} if number < 5 else {}
        )
        (home / "many" / str(number) / "result.json").write_text(json.dumps(result | changed, indent=2))
    yield Case("report", ["report", home / "many"], "report", {"folders": [home / "many"]})
    yield Case(
        "per-class",
        ["report", home / "many", "--per-class"],
        "report",
        {"folders": [home / "many"], "per_class": True},
    )
    yield Case(
        "compare",
        ["report", home / "many", "--wide", "--compare", "first"],
        "report",
        {"folders": [home / "many"], "wide": True, "compare": "first"},
    )


def timed_call(case: Case) -> dict[str, float]:
    """With the modules loaded. `scoring` is evaluation, synthesis and the final classifier."""
    getattr(zoo_core, case.function)
    spent = [0.0]

    def clocked(inner: Callable[..., Any]) -> Callable[..., Any]:
        def outer(*arguments: Any, **keywords: Any) -> Any:
            before, started = spent[0], time.perf_counter()
            result = inner(*arguments, **keywords)
            result = list(result) if isinstance(result, Iterator) else result
            spent[0] = before + time.perf_counter() - started  # calls inside this one count once
            return result

        return outer

    if case.function == "run":
        for owner, name in (
            (ValidationSelector, "observe"),
            (protocol, "test"),
            (Model, "fit_classifier"),
        ):
            setattr(owner, name, clocked(getattr(owner, name)))
    started = time.perf_counter()
    case.call()
    seconds = time.perf_counter() - started
    return {"python_s": seconds} | ({"scoring_per_cent": 100 * spent[0] / seconds} if spent[0] else {})


def counted_call(case: Case) -> tuple[float, float]:
    """Its GFLOP, and the seconds that it spends in products and factorisations."""
    with Products() as products:
        case.call()
    return products.flops / 1e9, products.seconds


def reading_time(path: Path) -> float:
    started = time.perf_counter()
    np.fromfile(path, dtype=np.uint8)
    return time.perf_counter() - started


def figures(case: Case, out: Path, peak: float, import_s: float) -> dict[str, float]:
    def afresh() -> Case:
        shutil.rmtree(out, ignore_errors=True)
        if case.before:
            shutil.copytree(case.before, out)
        return case

    found = apart(timed_call, afresh())
    found["products_s"] = 0
    if case.needs_torch and case.name not in ("diff", "export"):  # which compute nothing
        gflop, seconds = apart(counted_call, afresh())
        found |= {"products_s": gflop / peak, "algebra_per_cent": 100 * seconds / found["python_s"]}
    found["reading_s"] = min(reading_time(case.reads) for _ in range(2)) if case.reads else 0
    found["cli_s"], found["peak_gb"] = measure([ZOO, *afresh().command])
    if floor := found["products_s"] + found["reading_s"]:
        found["python_ratio"] = found["python_s"] / floor
        found["cli_ratio"] = found["cli_s"] / (floor + import_s * case.needs_torch)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*METHODS, *COMMANDS], help="methods and commands")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--peak", type=float, default=0, help="the best GFLOP/s seen, if this run finds less")
    parser.add_argument("--import-time", type=float, default=np.inf, help="the same for `import torch`, in s")
    given, hardware = parser.parse_args(), Hardware.choose("cpu")
    peak, import_s = peak_gflops(hardware.precision), measure([sys.executable, "-c", "import torch"], 3)[0]
    peak, import_s = max(peak, given.peak), min(import_s, given.import_time)
    show(hardware.describe() | {"peak_gflops": peak, "import_torch_s": import_s})
    for size in given.sizes:
        with tempfile.TemporaryDirectory() as home:
            out = Path(home, "out")
            for case in cases(size, given.cases, Path(home), out):
                if case.name in given.cases:
                    show({"size": size, "case": case.name} | figures(case, out, peak, import_s))


if __name__ == "__main__":
    main()
