"""Carries a job out in its folder: train, score the test set once, save."""

import platform
import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import torch

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import final_split
from zoo_core.evaluation.metrics import Metrics
from zoo_core.experiments import protocol
from zoo_core.experiments.folder import RunFolder
from zoo_core.experiments.job import Job, reads_unseen_vectors
from zoo_core.experiments.outputs import write_test_outputs
from zoo_core.experiments.result import Result, Validated, fields_of
from zoo_core.experiments.saved import save_model
from zoo_core.interfaces.errors import Stopped, ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.document import leaves
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry, plugin_files
from zoo_core.training.checkpoints import Checkpoints
from zoo_core.training.log import appender
from zoo_core.training.runner import Workshop


def execute(
    job: Job,
    data: Dataset,
    folder: RunFolder,
    registry: Registry,
    hardware: Hardware,
    progress: Progress,
    started: float,
    keep_checkpoints: bool = True,
) -> Result:
    """From the start, or from the checkpoints in the folder, which the caller has claimed."""
    recipe, facts = job.recipe, hardware.describe()
    job = job.model_copy(update={"precision": hardware.precision, "machine": hardware.machine()})
    folder.write("run.json", job.model_dump_json(indent=2))
    folder.write("recipe.toml", recipe.to_toml())
    folder.write("log.jsonl", "")  # each checkpoint brings its pass's lines back
    progress.say(
        f"{recipe.name} ({recipe.preset}) on {job.data.name}: {len(data.trainval):,} training rows, "
        f"{len(data.seen)} seen and {len(data.unseen)} unseen classes; {facts['device']}, {facts['precision']}"
    )
    checkpoints = Checkpoints(folder.checkpoints, keep_checkpoints)
    shop = Workshop(registry, hardware, job.seed, progress, appender(folder.log), checkpoints)
    with _explained(recipe, folder, hardware):
        trained = protocol.train(recipe, data, job.selection, shop)
        split = final_split(data)
        exam = split.exam(data)
        marking = protocol.mark(trained.model, exam, progress)
        folder.result.unlink(missing_ok=True)  # of a run that is being made longer
        save_model(folder, trained, data, [data.class_names[each] for each in split.classes])
        write_test_outputs(folder, trained, split.held_out, exam, marking)
        metrics = marking.metrics(trained.calibration)
        result = Result(
            **fields_of(metrics),
            **job.model_dump(
                include={"code", "seed", "selection", "changes", "data", "published", "published_note"}
            ),
            method=recipe.name,
            preset=recipe.preset,
            recipe_hash=recipe.digest(),
            input=recipe.chain()[0].input,
            features=recipe.features.name if recipe.features else None,
            adapted=any(link.adapted for link in recipe.chain()),
            trained_on_unseen_vectors=reads_unseen_vectors(recipe, registry),
            oracle=job.selection == "test",
            epoch=trained.epoch,
            choice=trained.choice,
            calibration=trained.calibration,
            best_harmonic=marking.accuracies(marking.best_calibration()).harmonic,
            seconds=round(time.perf_counter() - started, 2),
            run=str(folder.path),
            hardware=facts,
            versions=_versions(recipe, registry),
            validation=[
                Validated(
                    **fields_of(each.metrics),
                    epoch=each.epoch,
                    choice=each.choice,
                    calibration=each.calibration,
                )
                for each in trained.validation
            ],
            notes=job.notes + _score_notes(metrics, len(set(exam.labels[exam.labels >= split.seen])), data),
        )
        folder.write("result.json", result.model_dump_json(indent=2))  # last: it marks the run as finished
    if not keep_checkpoints:
        folder.drop_checkpoints()
    return result


@contextmanager
def _explained(recipe: Recipe, folder: RunFolder, hardware: Hardware) -> Iterator[None]:
    """Say how to go on from what can stop a sound run."""
    flags = [] if hardware.device == Hardware.choose().device else ["--device", hardware.device.type]
    command = shlex.join(
        ["zoo", "resume", str(folder.path), *flags, *(f"--plugin={path}" for path in plugin_files())]
    )
    try:
        yield
    except KeyboardInterrupt as stop:
        number = stop.signal if isinstance(stop, Stopped) else signal.SIGINT
        raise Stopped(number, f"Stopped. Go on from the last checkpoint with: {command}") from None
    except OSError as error:
        if not error.errno:
            raise
        raise ZooError(
            f"{error.filename or folder.path}: {error.strerror}. The last checkpoint is whole. "
            f"Make room or mend the cause, then run: {command}"
        ) from error
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "can't allocate memory" not in str(
            error
        ):
            raise
        settings = leaves({**recipe.stages, **recipe.parts})
        large = [
            f"{key} (now {value})"
            for key, value in settings
            if key.endswith((".size", "_per_class", ".components"))
        ]
        raise ZooError(
            f"Out of memory. Start a new run with a lower {' or '.join(large) or 'width of its parts'}, by `--set KEY=VALUE`. "
            "That is never done for you, since it changes the result."
        ) from error


def _score_notes(metrics: Metrics, tested: int, data: Dataset) -> list[str]:
    notes = []
    if metrics.unseen is None:
        notes.append("No test row is of an unseen class, so U, H, ZSL and AUSUC cannot be measured.")
    elif tested < len(data.unseen):
        notes.append(
            f"U and ZSL cover the {tested} unseen classes that have test rows; all {len(data.unseen)} compete."
        )
    if metrics.seen is None:
        notes.append("No test row is of a seen class, so S, H and AUSUC cannot be measured.")
    if metrics.harmonic == 0:
        notes.append(
            f"Warning: H is 0, since no {'unseen' if metrics.seen else 'seen'} class's row is classified correctly."
        )
    chance = 100 / len(data.unseen)
    if metrics.zsl is not None and len(data.unseen) > 1 and metrics.zsl < min(1.5 * chance, chance + 10):
        notes.append(
            f"Warning: ZSL top-1 is near chance ({chance:.1f}), so the model has learnt little of unseen classes."
        )
    return notes


def _versions(recipe: Recipe, registry: Registry) -> dict[str, str]:
    slots = [(role, table["use"]) for link in recipe.chain() for _, role, table in link.slots()]
    owners = sorted({registry.owners[slot].package for slot in slots})
    found = {"python": platform.python_version()} | {
        name: version(name) for name in ("gzsl-zoo", "torch", "numpy")
    }
    return found | dict(owner.rsplit(" ", 1) for owner in owners if " " in owner)
