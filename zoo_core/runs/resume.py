"""`zoo resume` and `zoo eval`: taking a stored run up again."""

import time
from collections.abc import Sequence
from pathlib import Path

from zoo_core.data.settings import Setting, held_out_of
from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.document import leaves
from zoo_core.recipes.identity import Identities
from zoo_core.recipes.resolve import resolve, with_defaults
from zoo_core.registry.plugins import Registry
from zoo_core.runs import MANIFEST, protocol
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.resolve import ResolvedRun, load_again
from zoo_core.runs.result import Result, fields_of
from zoo_core.runs.run import execute
from zoo_core.runs.saved import open_model
from zoo_core.runs.tracking import Trackers

CHANGED = "The zoo, a plugin or a weights file changed before this run was resumed, so it may differ from an unbroken run."


def resume(
    run: str | Path,
    *,
    epochs: int | None = None,
    dataset: str | Path | None = None,
    data_dir: str | Path | None = None,
    device: str = "auto",
    track: str | Sequence[str] = (),
    progress: Progress | None = None,
) -> Result:
    """Take a run up where it stopped, or train a run for more `epochs`. A finished run is left as it is."""
    started, progress = time.perf_counter(), progress or Progress()
    folder, registry = RunFolder(run), Registry()
    folder.read("run.json", ResolvedRun)
    trackers = Trackers(track, registry, progress)
    with folder.claimed():
        stored = folder.read("run.json", ResolvedRun)
        stored.recipe = with_defaults(stored.recipe, registry)
        resolved = _with_epochs(stored, folder, epochs, registry)
        if resolved == stored and folder.result.exists():
            progress.say(f"{folder.path} has finished already. More --epochs would train it further.")
            return folder.read("result.json", Result).model_copy(update={"run": str(folder.path)})
        data = load_again(
            resolved.data, resolved.recipe, dataset, data_dir, registry, progress, device=device
        )
        if resolved != stored and (folder.path.resolve().parent / MANIFEST).exists():
            raise ZooError(
                f"{folder.path} is part of a sweep, whose table would change with it. Copy it elsewhere first."
            )
        longer = resolved != stored
        resolved, hardware = _on_hardware(resolved, device)
        if longer and folder.result.exists():  # the old result must not pass for the new one's
            folder.result.replace(folder.path / f"result-{_epochs(stored)}-epochs.json")
        if (
            code := Identities(registry).code(resolved.recipe)
        ) != resolved.code and CHANGED not in resolved.notes:
            progress.say(CHANGED)
            resolved = resolved.model_copy(
                update={"code": f"{resolved.code[:12]}{code[:12]}", "notes": [*resolved.notes, CHANGED]}
            )
        return execute(resolved, data, folder, registry, hardware, progress, started, trackers)


def _on_hardware(resolved: ResolvedRun, device: str) -> tuple[ResolvedRun, Hardware]:
    """Elsewhere bfloat16 is kept only where it would be chosen: emulating it takes minutes an iteration."""
    hardware = Hardware.choose(device, resolved.precision)
    if resolved.machine in ("", hardware.machine()):
        return resolved, hardware
    note = f"Part of this run was trained in {resolved.precision} on other hardware ({resolved.machine})."
    moved = resolved.model_copy(update={"notes": list(dict.fromkeys([*resolved.notes, note]))})
    return moved, Hardware.choose(device) if resolved.precision == "bfloat16" else hardware


def _epochs(resolved: ResolvedRun) -> int:
    return [0, *(stage["epochs"] for stage in resolved.recipe.stages.values())][-1]


def _with_epochs(
    resolved: ResolvedRun, folder: RunFolder, epochs: int | None, registry: Registry
) -> ResolvedRun:
    """The run as `recipe.toml` and --epochs now have it. Nothing but the last stage's epochs may differ."""
    path = folder.path / "recipe.toml"
    if not path.exists():  # the run was killed as its folder was being filled
        folder.write(path.name, resolved.recipe.to_toml())
    recipe = resolve(RecipeConfig(path, epochs=epochs), None, registry).recipe
    new = resolved.model_copy(update={"recipe": recipe})
    before, after = (dict(leaves(each.model_dump(mode="json"))) for each in (resolved.recipe, recipe))
    free = f"stages.{[None, *recipe.stages][-1]}.epochs"
    changed = [
        f"{key} was {before.get(key, 'not set')}, and is now {after.get(key, 'not set')}."
        for key in before | after
        if before.get(key) != after.get(key) and key != free
    ]
    refuse(f"{path} has changed since the run began. Put it back, or give it to `zoo run`", changed)
    if _epochs(new) < _epochs(resolved):
        raise ZooError(
            f"The run has {_epochs(resolved)} epochs, and can only be given more. For fewer, start a new run."
        )
    if _epochs(new) > _epochs(resolved):
        last = list(recipe.stages.values())[-1]
        if any(key.endswith("schedule.kind") and value == "cosine" for key, value in leaves(last)):
            raise ZooError(
                f"The run's cosine schedule spans its {_epochs(resolved)} epochs. For more, start a new run."
            )
        new.changes = [
            *(each for each in resolved.changes if not each.startswith("--epochs")),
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
    folder, registry = RunFolder(run), Registry()
    result = folder.read("result.json", Result)
    fitted, _ = open_model(folder, Hardware.choose(device).device, registry)
    data = load_again(result.data, fitted.model.recipe, dataset, data_dir, registry, progress, False, device)
    test_rows = held_out_of(Setting(shots=result.setting.shots).final(data, result.seed), data)
    evaluation = protocol.test(fitted, test_rows, progress)
    scores = fields_of(evaluation.metrics(fitted.calibration)) | {
        "calibration_error": evaluation.calibration_error
    }
    seconds = round(time.perf_counter() - started, 2)
    return result.model_copy(update=scores | {"run": str(folder.path), "seconds": seconds})
