"""What a run writes as it starts, what it says if it is stopped, and its result."""

import platform
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from zoo_core.data.dataset import Dataset
from zoo_core.evaluation import zero_shot
from zoo_core.evaluation.metrics import Evaluation
from zoo_core.evaluation.selection import Candidate
from zoo_core.interfaces.errors import Stopped, ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.options import Size
from zoo_core.interfaces.progress import Progress
from zoo_core.model import units
from zoo_core.recipes.check import needs_of
from zoo_core.recipes.recipe import Recipe, options_in
from zoo_core.registry.plugins import Registry
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.notes import score_notes
from zoo_core.runs.protocol import Trained
from zoo_core.runs.resolve import ResolvedRun
from zoo_core.runs.result import Accuracies, Result, SettingFacts, Validated, fields_of
from zoo_core.runs.tracking import Trackers
from zoo_core.system.memory import is_out_of_memory
from zoo_core.training.checkpoints import Checkpoints
from zoo_core.training.log import appender
from zoo_core.training.trainer import Trainer


@contextmanager
def training_in(
    folder: RunFolder,
    run: ResolvedRun,
    registry: Registry,
    hardware: Hardware,
    progress: Progress,
    keep_checkpoints: bool,
    trackers: Trackers,
) -> Iterator[Trainer]:
    """Record the run in its folder, which the caller has claimed, and yield a trainer that logs and saves there."""
    recipe = run.recipe
    stored = run.model_copy(update={"precision": hardware.precision, "machine": hardware.machine()})
    folder.write("run.json", stored.model_dump_json(indent=2))
    folder.write("recipe.toml", recipe.to_toml())
    folder.write("log.jsonl", "")  # each checkpoint brings its pass's lines back
    progress.say(
        "{0.name} ({0.preset}) on {1}: {trainval:,} training rows, {seen} seen and {unseen} unseen classes; ".format(
            recipe, run.data.name, **run.data.counts
        )
        + f"{hardware.device.type}, {hardware.precision}"
    )
    checkpoints = Checkpoints(folder.checkpoints, keep_checkpoints)
    append = appender(folder.log)

    def log(record: dict[str, Any]) -> None:
        append(record)
        trackers.log(record)

    with _explained(recipe, folder, registry, hardware), trackers.following(run, folder):
        yield Trainer(registry, hardware, run.seed, progress, log, checkpoints)
    if not keep_checkpoints:
        folder.drop_checkpoints()


@contextmanager
def _explained(recipe: Recipe, folder: RunFolder, registry: Registry, hardware: Hardware) -> Iterator[None]:
    """Say how to go on from what can stop a sound run."""

    def command() -> str:
        flags = [] if hardware.device == Hardware.choose().device else ["--device", hardware.device.type]
        return shlex.join(
            ["zoo", "resume", str(folder.path), *flags, *(f"--plugin={path}" for path in registry.files)]
        )

    try:
        yield
    except KeyboardInterrupt as stop:
        number = stop.signal if isinstance(stop, Stopped) else signal.SIGINT
        raise Stopped(number, f"Stopped. Go on from the last checkpoint with: {command()}") from None
    except OSError as error:
        if not error.errno:
            raise
        raise ZooError(
            f"{error.filename or folder.path}: {error.strerror}. The last checkpoint is whole. "
            f"Make room or mend the cause, then run: {command()}"
        ) from error
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sizes = [
            f"{slot}.{key} (now {value})"
            for slot, options in options_in(recipe, registry)
            for key, value in options.marked(Size)
        ]
        raise ZooError(
            f"Out of memory. Start a new run with a lower {' or '.join(sizes) or 'width of its parts'}, by `--set KEY=VALUE`. "
            "That is never done for you, since it changes the result."
        ) from error


def result_of(
    run: ResolvedRun,
    data: Dataset,
    folder: RunFolder,
    trainer: Trainer,
    candidates: list[Candidate],
    trained: Trained,
    evaluation: Evaluation,
    seconds: float,
) -> Result:
    recipe, calibration = run.recipe, trained.fitted.calibration
    metrics, labels = evaluation.metrics(calibration), evaluation.labels
    plain = zero_shot.zero_shot(data, run.setting.final(data, run.seed))
    notes = run.notes + score_notes(metrics, len(set(labels[labels >= trained.fitted.seen])), data)
    notes += [units.NOTE] if trained.fitted.model.units.ranges is not None else []
    given, used = (
        each.chain()[0].parts.get("column_scaler") for each in (recipe, trained.fitted.model.recipe)
    )
    scaling = used["use"] if used and not given else None
    if scaling:
        notes.append(
            f"The features look like a table's columns, and go through the scaler '{scaling}' first."
        )
    return Result(
        **fields_of(metrics),
        **run.model_dump(
            include={"code", "seed", "selection", "changes", "data", "published", "published_note"}
        ),
        method=recipe.name,
        preset=recipe.preset,
        recipe_hash=recipe.digest(),
        input=recipe.chain()[0].input,
        features=recipe.features.name if recipe.features else None,
        adapted=any(link.adapted for link in recipe.chain()),
        trained_on_unseen_vectors="unseen vectors" in needs_of(recipe, trainer.registry),
        setting=SettingFacts(unlabelled=run.setting.unlabelled, shots=run.setting.shots),
        oracle=run.selection == "test" or run.setting.unlabelled == "unseen",
        epoch=trained.epoch,
        choice=trained.choice,
        scaling=scaling,
        calibration=calibration,
        temperature=trained.fitted.temperature,
        calibration_error=evaluation.calibration_error,
        best_harmonic=evaluation.accuracies(evaluation.best_calibration()).harmonic,
        zero_shot=Accuracies(**asdict(plain)) if plain else None,
        seconds=round(seconds, 2),
        run=str(folder.path),
        hardware=trainer.hardware.describe(),
        versions=_versions(recipe, trainer.registry),
        validation=[
            Validated(
                **fields_of(each.metrics), epoch=each.epoch, choice=each.choice, calibration=each.calibration
            )
            for each in candidates
        ],
        notes=[*notes, zero_shot.NOTE] if plain else notes,
    )


def _versions(recipe: Recipe, registry: Registry) -> dict[str, str]:
    slots = [(role, table["use"]) for link in recipe.chain() for _, role, table in link.slots()]
    owners = sorted({registry.owners[slot].package for slot in slots})
    found = {"python": platform.python_version()} | {
        name: version(name) for name in ("gzsl-zoo", "torch", "numpy")
    }
    return found | dict(owner.rsplit(" ", 1) for owner in owners if " " in owner)
