"""A sweep's runs: working out each one's identity, and carrying out those that have not finished."""

import re
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from zoo_core.data.dataset import Dataset
from zoo_core.experiments.execute import execute
from zoo_core.experiments.folder import RunFolder
from zoo_core.experiments.job import Job, Plan
from zoo_core.experiments.sweep import Spec, Variant
from zoo_core.interfaces.errors import Stopped, ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.resolve import Request
from zoo_core.registry.plugins import Registry
from zoo_core.training.upstream import named_files

FLAGS = ("preset", "semantics", "input", "features", "epochs", "select")


@dataclass(frozen=True)
class Order:
    """One run that is due."""

    job: Job
    data: Dataset
    folder: RunFolder


def attempt(
    job: Job, data: Dataset, folder: RunFolder, device: str, precision: str, progress: Progress
) -> str | None:
    """Start or resume a run in a sweep. Returns what went wrong, if anything did."""
    try:
        hardware = Hardware.choose(device, precision)
        folder.path.mkdir(parents=True, exist_ok=True)
        with folder.claimed():
            if not folder.result.exists():
                execute(
                    job,
                    data,
                    folder,
                    Registry(),
                    hardware,
                    progress,
                    time.perf_counter(),
                    keep_checkpoints=False,
                )
    except ZooError as error:
        return str(error)
    except (Exception, SystemExit) as error:  # a fault in one method's code must not stop the others
        progress.say(traceback.format_exc())
        return f"{type(error).__name__}: {error}"
    return None


class Batch:
    """A combination that cannot even be set up is an entry with an error, like a run that fails."""

    def __init__(self, spec: Spec, out: Path, registry: Registry, progress: Progress) -> None:
        self.spec, self.out, self.registry, self.progress = spec, out, registry, progress
        self.entries: list[dict[str, Any]] = []
        self.read: list[Path] = []  # the files and folders that the identities depend on
        self._orders: dict[str, Order] = {}
        self._data: dict[Any, Dataset | ZooError] = {}
        for dataset, method, variant in product(spec.datasets, spec.methods, spec.variants):
            self._add(dataset, variant.method or method, variant)
        self.read = list(dict.fromkeys(self.read))
        if not self._orders:
            raise ZooError(self.entries[0]["error"])

    def _plan(self, dataset: str, method: str, variant: Variant) -> Plan:
        spec, changes = self.spec, variant.changes
        flags = {key: changes.get(key, getattr(spec, key)) for key in FLAGS}
        flags = {
            key: value if key == "epochs" or value is None else str(value) for key, value in flags.items()
        }
        flags["features"] = None if flags["features"] == "none" else flags["features"]
        slots = {
            key
            for key in changes
            if key not in (*FLAGS, "folds") and "." not in key.removeprefix("features.")
        }
        use = {**(spec.use or {}), **{key: str(value) for key, value in changes.items() if key in slots}}
        settings = {
            **(spec.set or {}),
            **{key: value for key, value in changes.items() if key not in (*slots, *FLAGS)},
        }
        request = Request(
            method, flags["preset"], use, settings, flags["epochs"], flags["input"], flags["features"]
        )
        return Plan(
            request,
            dataset,
            self.registry,
            spec.data_dir,
            flags["semantics"],
            flags["select"],
            spec.feature_file,
        )

    def _load(self, plan: Plan) -> Dataset:
        if plan.reads not in self._data:
            try:
                self._data[plan.reads] = plan.load(self.progress)
            except ZooError as error:
                self._data[plan.reads] = error
        data = self._data[plan.reads]
        if isinstance(data, ZooError):
            raise data
        return data

    def _add(self, dataset: str, method: str, variant: Variant) -> None:
        words = " ".join(f"{key}={value}" for key, value in variant.changes.items())
        entry = {
            "method": method,
            "dataset": dataset,
            "variant": variant.name or words,
            "ablation": bool(variant.name),
        }
        try:
            plan = self._plan(dataset, method, variant)
            data = self._load(plan)
            jobs = [plan.job(data, seed, self.spec.precision) for seed in dict.fromkeys(self.spec.seeds)]
        except ZooError as error:
            self.entries += [
                entry | {"seed": seed, "run": "", "error": str(error)} for seed in self.spec.seeds
            ]
            return
        files = [
            Path(str(each)) for each in (method, plan.request.features) if str(each).lower().endswith(".toml")
        ]
        self.read += [*files, *named_files(plan.recipe)]
        if data.version == "plugin" and not Path(data.location).is_dir():
            self.read.append(
                self.out / "sweep.json"
            )  # nothing on disk vouches for it, so it is always loaded
        elif data.version != "synthetic":
            self.read.append(Path(data.home))
        for job in jobs:
            key = plan.identities.of(
                job.recipe, data.fingerprints, job.seed, job.selection, self.spec.precision
            )
            name = re.sub(r"[^\w.+-]+", "_", f"{job.recipe.name}-{data.name}-seed{job.seed}-{key[:12]}")
            self.entries.append(entry | {"seed": job.seed, "run": name, "error": None})
            self._orders.setdefault(name, Order(job, data, RunFolder(self.out / name)))

    def run(self, ray: str | None, gpu_share: float) -> None:
        due = [order for order in self._orders.values() if not order.folder.result.exists()]
        self.progress.say(
            f"{len(self._orders)} runs, of which {len(self._orders) - len(due)} have finished already."
        )
        if ray and due:
            from zoo_core.experiments.cluster import run_on_ray

            outcomes = run_on_ray(due, ray, self.spec.device, self.spec.precision, gpu_share, self.progress)
        else:
            outcomes = self._one_by_one(due)
        try:
            for number, (order, error) in enumerate(outcomes, 1):
                name = order.folder.path.name
                self.progress.say(f"[{number}/{len(due)}] {name}: {f'failed: {error}' if error else 'done'}")
                for entry in self.entries if error else ():
                    entry["error"] = error if entry["run"] == name else entry["error"]
        except KeyboardInterrupt as stop:
            raise Stopped(
                getattr(stop, "signal", 2), "Stopped. Repeat the command, and it goes on from here."
            ) from None

    def _one_by_one(self, due: list[Order]) -> Iterator[tuple[Order, str | None]]:
        for order in due:
            yield (
                order,
                attempt(
                    order.job, order.data, order.folder, self.spec.device, self.spec.precision, self.progress
                ),
            )
