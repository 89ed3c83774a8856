"""`zoo run`, `zoo resume` and `zoo eval`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo_core.data.splits import final_split
from zoo_core.experiments.execute import execute
from zoo_core.experiments.folder import RunFolder
from zoo_core.experiments.job import Job, Plan, load_again
from zoo_core.experiments.protocol import mark
from zoo_core.experiments.result import Result, fields_of
from zoo_core.experiments.saved import open_model
from zoo_core.experiments.sweep import MANIFEST
from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.document import leaves
from zoo_core.recipes.resolve import Request, resolve
from zoo_core.registry.plugins import Registry
from zoo_core.training.upstream import Identities

CHANGED = "The zoo, a plugin or a weights file changed before this run was resumed, so it may differ from an unbroken run."


def run(
    method: str | Path,
    dataset: str | Path,
    *,
    data_dir: str | Path | None = None,
    semantics: str | None = None,
    feature_file: str | Sequence[str] = (),
    preset: str | None = None,
    input: str | None = None,
    features: str | Path | None = None,
    use: Mapping[str, str] | None = None,
    set: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    select: str = "val",
    device: str = "auto",
    precision: str = "auto",
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Result:
    """Train a method or recipe file on a data set and score it. The arguments are `zoo run`'s flags."""
    started, progress = time.perf_counter(), progress or Progress()
    request = Request(method, preset, use or {}, set or {}, epochs, input, features)
    plan, hardware = (
        Plan(request, dataset, Registry(), data_dir, semantics, select, feature_file),
        Hardware.choose(device, precision),
    )
    if out:
        RunFolder(out).check_free()
    data = plan.load(progress)
    job = plan.job(data, seed, hardware.precision)
    with RunFolder.created(out, f"{job.recipe.name}-{data.name}") as folder:
        return execute(job, data, folder, plan.registry, hardware, progress, started)


def rehearse(
    dataset: str, select: str, device: str, precision: str, out: str | None, **asked: Any
) -> dict[str, Any]:
    """`zoo run --dry-run`: every check that needs no data."""
    request = Request(**{key: value for key, value in asked.items() if key in Request.__dataclass_fields__})
    recipe = Plan(request, dataset, Registry(), select=select).recipe
    if out:
        RunFolder(out).check_free()
    hardware = Hardware.choose(device, precision).describe()
    return {"preset": recipe.preset, "selection": select, "hardware": hardware, "recipe": recipe.to_toml()}


def resume(
    run: str | Path,
    *,
    epochs: int | None = None,
    dataset: str | Path | None = None,
    data_dir: str | Path | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result:
    """Take a run up where it stopped, or train a run for more `epochs`. A finished run is left as it is."""
    started, progress = time.perf_counter(), progress or Progress()
    folder, registry = RunFolder(run), Registry()
    folder.read("run.json", Job)
    with folder.claimed():
        stored = folder.read("run.json", Job)
        job = _with_epochs(stored, folder, epochs, registry)
        if job == stored and folder.result.exists():
            progress.say(f"{folder.path} has finished already. More --epochs would train it further.")
            return folder.read("result.json", Result).model_copy(update={"run": str(folder.path)})
        data = load_again(job.data, job.recipe.chain()[0].input, dataset, data_dir, progress)
        data = replace(data, keeps_copies_together=job.keeps_copies_together)
        if job != stored and (folder.path.resolve().parent / MANIFEST).exists():
            raise ZooError(
                f"{folder.path} is part of a sweep, whose table would change with it. Copy it elsewhere first."
            )
        longer = job != stored
        job, hardware = _on_hardware(job, device)
        if longer and folder.result.exists():  # the old result must not pass for the new job's
            folder.result.replace(folder.path / f"result-{_epochs(stored)}-epochs.json")
        if (code := Identities(registry).code(job.recipe)) != job.code and CHANGED not in job.notes:
            progress.say(CHANGED)
            job = job.model_copy(
                update={"code": f"{job.code[:12]}{code[:12]}", "notes": [*job.notes, CHANGED]}
            )
        return execute(job, data, folder, registry, hardware, progress, started)


def _on_hardware(job: Job, device: str) -> tuple[Job, Hardware]:
    """Elsewhere bfloat16 is kept only where it would be chosen: emulating it takes minutes an iteration."""
    hardware = Hardware.choose(device, job.precision)
    if job.machine in ("", hardware.machine()):
        return job, hardware
    note = f"Part of this run was trained in {job.precision} on other hardware ({job.machine})."
    moved = job.model_copy(update={"notes": list(dict.fromkeys([*job.notes, note]))})
    return moved, Hardware.choose(device) if job.precision == "bfloat16" else hardware


def _epochs(job: Job) -> int:
    return [0, *(stage["epochs"] for stage in job.recipe.stages.values())][-1]


def _with_epochs(job: Job, folder: RunFolder, epochs: int | None, registry: Registry) -> Job:
    """The job as `recipe.toml` and --epochs now have it. Nothing but the last stage's epochs may differ."""
    path = folder.path / "recipe.toml"
    if not path.exists():  # the run was killed as its folder was being filled
        folder.write(path.name, job.recipe.to_toml())
    recipe = resolve(Request(path, epochs=epochs), None, registry).recipe
    new = job.model_copy(update={"recipe": recipe})
    before, after = (dict(leaves(each.model_dump(mode="json"))) for each in (job.recipe, recipe))
    free = f"stages.{[None, *recipe.stages][-1]}.epochs"
    changed = [
        f"{key} was {before.get(key, 'not set')}, and is now {after.get(key, 'not set')}."
        for key in before | after
        if before.get(key) != after.get(key) and key != free
    ]
    refuse(f"{path} has changed since the run began. Put it back, or give it to `zoo run`", changed)
    if _epochs(new) < _epochs(job):
        raise ZooError(
            f"The run has {_epochs(job)} epochs, and can only be given more. For fewer, start a new run."
        )
    if _epochs(new) > _epochs(job):
        new.changes = [
            *(each for each in job.changes if not each.startswith("--epochs")),
            f"--epochs {_epochs(new)}",
        ]
    return new


def evaluate(
    run: str | Path,
    *,
    dataset: str | Path | None = None,
    data_dir: str | Path | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result:
    """Score a run's saved model on its test set again. `dataset` says where the data is, if it has moved."""
    started, progress = time.perf_counter(), progress or Progress()
    folder = RunFolder(run)
    result = folder.read("result.json", Result)
    model, card = open_model(folder, Hardware.choose(device).device)
    data = load_again(result.data, result.input, dataset, data_dir, progress)
    metrics = mark(model, final_split(data).exam(data), progress).metrics(card.calibration)
    seconds = round(time.perf_counter() - started, 2)
    return result.model_copy(update=fields_of(metrics) | {"run": str(folder.path), "seconds": seconds})
