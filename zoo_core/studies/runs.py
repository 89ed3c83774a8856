"""A sweep's runs: working out each one's identity, and carrying out those that have not finished."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from zoo_core.data.catalogue.store import Store
from zoo_core.data.dataset import Dataset
from zoo_core.data.load import locate
from zoo_core.interfaces.errors import Stopped, ZooError, refuse, some
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.identity import Identities, named_files
from zoo_core.recipes.recipe import Recipe
from zoo_core.recipes.resolve import ResolvedRecipe
from zoo_core.registry.catalogue import DatasetEntry
from zoo_core.registry.plugins import Registry
from zoo_core.runs import MANIFEST
from zoo_core.runs.config import RunConfig
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.resolve import load_data, resolve_recipe, resolve_run
from zoo_core.runs.tracking import Trackers
from zoo_core.studies.attempt import PendingRun, attempt
from zoo_core.studies.manifest import Entry
from zoo_core.studies.plan import Execution, Sweep


@dataclass
class SweepRuns:
    """A combination that cannot even be set up stops the sweep, or if it is skipped is an entry with an error."""

    sweep: Sweep
    out: Path
    registry: Registry
    progress: Progress
    entries: list[Entry] = field(default_factory=list)
    read: dict[Path, None] = field(
        default_factory=dict
    )  # the files and folders that the identities depend on
    sources: dict[str, dict[str, str]] = field(default_factory=dict)  # what each hash of code is made of
    _runs: dict[str, PendingRun] = field(default_factory=dict)
    _data: dict[Any, Dataset | ZooError] = field(default_factory=dict)

    def resolve(self, skip_invalid: bool) -> None:
        """Every recipe is checked before any data loads, and then against its data before anything runs."""
        sweep, identities = self.sweep, Identities(self.registry)
        shared = json.dumps(asdict(replace(sweep.shared, device="")), default=str)
        asked: list[tuple[Entry, RunConfig, ResolvedRecipe | ZooError]] = []
        for dataset, method, variant in product(sweep.datasets, sweep.methods, sweep.variants):
            config = variant.applied(replace(sweep.shared, method=method, dataset=dataset))
            words = " ".join(f"{key}={value}" for key, value in variant.changes.items())
            entry: Entry = {"method": config.method, "dataset": dataset, "variant": variant.name or words}
            entry |= {"ablation": bool(variant.name), "family": method, "flags": _short_hash(shared)}
            try:
                asked.append((entry, config, resolve_recipe(config, self.registry)))
            except ZooError as error:
                asked.append((entry, config, error))
        if not skip_invalid:
            _refuse(
                [entry | {"error": str(found)} for entry, _, found in asked if isinstance(found, ZooError)],
                len(asked) > 1,
            )
        for entry, config, checked in asked:
            try:
                if isinstance(checked, ZooError):
                    raise checked
                self.entries += [entry | each for each in self._seeds(config, checked, identities)]
            except ZooError as error:
                self.entries += [
                    entry | {"seed": seed, "run": "", "error": str(error)} for seed in sweep.seeds
                ]
        if not (skip_invalid and self._runs):
            _refuse([entry for entry in self.entries if entry["error"]], bool(self._runs))

    def _seeds(self, config: RunConfig, checked: ResolvedRecipe, identities: Identities) -> list[Entry]:
        data, code = self._load(config, checked.recipe), identities.code(checked.recipe)
        runs = [
            resolve_run(replace(config, seed=seed), checked, data, self.registry, code)
            for seed in dict.fromkeys(self.sweep.seeds)
        ]
        recipes = [
            Path(str(each))
            for each in (config.method, config.features)
            if str(each).lower().endswith(".toml")
        ]
        self.read |= dict.fromkeys([*recipes, *named_files(checked.recipe), *self._data_paths(config, data)])
        self.read |= {Path(config.unlabelled or "").expanduser(): None} if data.pool_location else {}
        self.sources[code] = identities.sources(checked.recipe)
        entries = []
        for run in runs:
            key = identities.of(
                run.recipe,
                data.fingerprints,
                run.seed,
                run.selection,
                run.precision,
                run.setting.unlabelled,
                run.setting.shots,
            )
            name = re.sub(r"[^\w.+-]+", "_", f"{run.recipe.name}-{data.name}-seed{run.seed}-{key[:12]}")
            made_of = {
                "recipe": run.recipe.digest(),
                "data": _short_hash(repr((data.name, data.fingerprints))),
                "code": code,
            }
            entries.append({"seed": run.seed, "run": name, "error": None} | made_of)
            self._runs.setdefault(name, PendingRun(run, data, RunFolder(self.out / name)))
        return entries

    def _load(self, config: RunConfig, recipe: Recipe) -> Dataset:
        key = (
            config.dataset,
            config.semantics or recipe.semantics,
            recipe.chain()[0].input,
            recipe.chain()[0].maps,
            config.unlabelled,
        )
        if key not in self._data:
            try:
                self._data[key] = load_data(config, recipe, self.registry, self.progress)
            except ZooError as error:
                self._data[key] = error
        data = self._data[key]
        if isinstance(data, ZooError):
            raise data
        return data

    def _data_paths(self, config: RunConfig, data: Dataset) -> list[Path]:
        """As they were given, and not as their links resolve today."""
        found, typed = locate(config.dataset, self.registry), Path(config.dataset).expanduser()
        if isinstance(found, Path):
            return [typed, Path(data.home)]
        if isinstance(found, DatasetEntry):
            return [typed, *([Store(found, config.data_dir).folder] if found.files else [])]
        return [self.out / MANIFEST]  # nothing on disk vouches for a plugin's, so it is always loaded

    def run(self, how: Execution, trackers: Trackers) -> None:
        due, device = (
            [each for each in self._runs.values() if not each.folder.result.exists()],
            self.sweep.shared.device,
        )
        self.progress.say(
            f"{len(self._runs)} runs, of which {len(self._runs) - len(due)} have finished already."
        )
        if how.ray and due:
            from zoo_core.studies.cluster import run_on_ray

            outcomes = run_on_ray(due, how.ray, self.registry, device, how.gpu_share, self.progress)
        else:
            outcomes = ((each, attempt(each, self.registry, device, self.progress, trackers)) for each in due)
        try:
            for number, (pending, error) in enumerate(outcomes, 1):
                if how.ray and not error:
                    trackers.catch_up(pending.run, pending.folder)
                name = pending.folder.path.name
                self.progress.say(f"[{number}/{len(due)}] {name}: {f'failed: {error}' if error else 'done'}")
                for entry in self.entries if error else ():
                    entry["error"] = error if entry["run"] == name else entry["error"]
        except KeyboardInterrupt as stop:
            raise Stopped(
                getattr(stop, "signal", 2), "Stopped. Repeat the command, and it goes on from here."
            ) from None


def _refuse(invalid: list[Entry], has_others: bool) -> None:
    """Each cause once, after the combinations that it stops."""
    stopped: dict[str, dict[str, None]] = {}
    for entry in invalid:
        label = f"{entry['method']} on {entry['dataset']}" + f" ({entry['variant']})" * bool(entry["variant"])
        stopped.setdefault(entry["error"].replace("\n", "\n  "), {})[label] = None
    refuse(
        "Nothing was run. Correct these" + ", or leave them out with --skip-invalid" * has_others,
        [f"{some(list(labels), 3)}: {cause}" for cause, labels in stopped.items()],
    )


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
