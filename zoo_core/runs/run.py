"""One run, from its config to its result."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo_core.data.dataset import Dataset
from zoo_core.data.settings import held_out_of
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.identity import Identities
from zoo_core.registry.plugins import Registry
from zoo_core.runs import protocol
from zoo_core.runs.config import RunConfig
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.outputs import write_test_outputs
from zoo_core.runs.records import result_of, training_in
from zoo_core.runs.resolve import ResolvedRun, load_data, resolve_recipe, resolve_run
from zoo_core.runs.result import Result
from zoo_core.runs.saved import Stored
from zoo_core.runs.tracking import Trackers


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
    unlabelled: str | Path | None = None,
    shots: int = 0,
    seed: int = 0,
    select: str = "val",
    device: str = "auto",
    precision: str = "auto",
    out: str | Path | None = None,
    track: str | Sequence[str] = (),
    progress: Progress | None = None,
) -> Result:
    """Train a method or recipe file on a data set and score it. The arguments are `zoo run`'s flags."""
    started, progress, registry = time.perf_counter(), progress or Progress(), Registry()
    config = RunConfig(
        *(method, preset, use or {}, set or {}, epochs, input, features),
        dataset=dataset,
        data_dir=data_dir,
        semantics=semantics,
        feature_file=feature_file,
        unlabelled=unlabelled,
        shots=shots,
        seed=seed,
        select=select,
        device=device,
    )
    checked, hardware = resolve_recipe(config, registry), Hardware.choose(device, precision)
    if out:
        RunFolder(out).check_free()
    trackers = Trackers(track, registry, progress)
    data = load_data(config, checked.recipe, registry, progress)
    resolved = resolve_run(config, checked, data, registry, Identities(registry).code(checked.recipe))
    with RunFolder.created(out, f"{checked.recipe.name}-{data.name}") as folder:
        return execute(resolved, data, folder, registry, hardware, progress, started, trackers)


def execute(
    run: ResolvedRun,
    data: Dataset,
    folder: RunFolder,
    registry: Registry,
    hardware: Hardware,
    progress: Progress,
    started: float,
    trackers: Trackers,
    keep_checkpoints: bool = True,
) -> Result:
    """Validate, refit, test once and save. A resumed run comes here too, and finds its checkpoints in the folder."""
    recipe, setting = run.recipe, run.setting
    with training_in(folder, run, registry, hardware, progress, keep_checkpoints, trackers) as trainer:
        candidates = protocol.validate(recipe, data, setting, trainer) if run.selection == "val" else []
        if run.selection == "test":
            trained = protocol.fit_oracle(recipe, data, setting, trainer)
        else:
            trained = protocol.refit(recipe, data, setting, trainer, candidates)

        split = setting.final(data, run.seed)
        test_rows = held_out_of(split, data)
        evaluation = protocol.test(trained.fitted, test_rows, progress)

        folder.result.unlink(missing_ok=True)  # of a run that is being made longer
        Stored.of(trained, data).write(folder)
        write_test_outputs(folder, trained, split.held_out, test_rows, evaluation)
        result = result_of(
            run, data, folder, trainer, candidates, trained, evaluation, time.perf_counter() - started
        )
        folder.write("result.json", result.model_dump_json(indent=2))  # last: it marks the run as finished
    return result


def dry_run(out: str | None = None, track: Sequence[str] = (), **flags: Any) -> dict[str, Any]:
    """`zoo run --dry-run`: every check that needs no data."""
    config = RunConfig.of(**flags)
    recipe = resolve_recipe(config, Registry()).recipe
    if out:
        RunFolder(out).check_free()
    Trackers(track, Registry(), Progress())
    hardware = Hardware.choose(config.device, config.precision).describe()
    return {
        "preset": recipe.preset,
        "selection": config.select,
        "hardware": hardware,
        "recipe": recipe.to_toml(),
    }
