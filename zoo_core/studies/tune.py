"""`zoo tune`: Optuna over a recipe's search ranges, on validation classes alone."""

import json
import sqlite3
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError, model_validator

from zoo_core.data.dataset import Dataset
from zoo_core.data.splits import can_validate
from zoo_core.evaluation.selection import Candidate
from zoo_core.interfaces.errors import Stopped, ZooError, extra, refuse
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.part import Settings
from zoo_core.interfaces.progress import Progress
from zoo_core.model.seeds import derive
from zoo_core.recipes.check import validation_messages
from zoo_core.recipes.document import SECTIONS, leaves
from zoo_core.recipes.identity import Identities
from zoo_core.recipes.recipe import Recipe
from zoo_core.recipes.resolve import ResolvedRecipe, resolve
from zoo_core.registry.plugins import Registry
from zoo_core.runs.config import RunConfig
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.protocol import validate
from zoo_core.runs.resolve import ResolvedRun, load_data, resolve_recipe, resolve_run
from zoo_core.studies.plan import names
from zoo_core.training.trainer import Trainer

FORMAT = 1


class Range(Settings):
    """An entry of a recipe's `[search]` table. Whole-number ends give whole numbers."""

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: list[int | float | str | bool] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> "Range":
        if not self.choices and (
            self.low is None or self.high is None or self.low > self.high or (self.log and self.low <= 0)
        ):
            raise ValueError("give `choices`, or `low` and `high` in order (above 0 with `log`)")
        return self

    def holds(self, value: Any) -> bool:
        if self.choices or self.low is None or self.high is None:
            return value in (self.choices or ())
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        return isinstance(value, int | float) and self.low <= value <= self.high and not (whole and value % 1)

    def draw(self, trial: Any, key: str) -> Any:
        if self.choices:
            return trial.suggest_categorical(key, self.choices)
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        return (trial.suggest_int if whole else trial.suggest_float)(key, self.low, self.high, log=self.log)


class _OutOfTime(Exception):
    pass


class _Deadline(Progress):
    """Quiet, and ends a trial that is running when the time is up."""

    def __init__(self) -> None:
        self.at = float("inf")

    def _advance(self, amount: int) -> None:
        if time.monotonic() > self.at:
            raise _OutOfTime


def tune(
    method: str | Path,
    dataset: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    trials: int = 30,
    minutes: float | None = None,
    data_dir: str | Path | None = None,
    semantics: str | None = None,
    feature_file: str | Sequence[str] = (),
    use: Mapping[str, str] | None = None,
    set: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    progress: Progress | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Search until the study in `out` has `trials` trials or `minutes` have passed, and write `recipe.toml`.

    The first trial is the recipe as it stands, and always runs to its end, so the best is never worse than that.
    With several data sets, a trial's score is the mean of theirs.
    """
    optuna, progress, deadline = extra("optuna", "tune"), progress or Progress(), _Deadline()
    end = time.monotonic() + 60 * minutes if minutes else float("inf")
    registry = Registry()
    config = RunConfig.of(
        method,
        dataset=names(dataset)[0],
        data_dir=data_dir,
        semantics=semantics,
        feature_file=feature_file,
        use=use,
        set=set,
        seed=seed,
        **changes,
    )
    checked = resolve_recipe(config, registry)
    space, hardware = _space(config, checked), Hardware.choose(device, precision)
    sets = [
        _without_test_rows(replace(config, dataset=each), checked, registry, progress)
        for each in names(dataset)
    ]
    base, data = sets[0]
    first = {
        key: value
        for key, value in _settings(base.recipe).items()
        if key in space and space[key].holds(value)
    }

    def recipe_with(settings: dict[str, Any]) -> Recipe:
        recipe = resolve(replace(config, set={**config.set, **settings}), data.name, registry).recipe
        return recipe.model_copy(update={"preset": "tuned", "semantics": data.semantics})

    def objective(trial: Any) -> float:
        # The first trial keeps the recipe's values. It has those that lie in their ranges as its parameters.
        drawn = space if _complete(study) else first
        settings = {key: space[key].draw(trial, key) for key in drawn}

        def watch(candidate: Candidate) -> None:
            trial.report(candidate.harmonic, candidate.epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        trainer, scores = Trainer(registry, hardware, seed, deadline), list[float]()
        for run, each in sets:
            found = validate(recipe_with(settings), each, run.setting, trainer, None if scores else watch)
            best = max(found, key=lambda candidate: candidate.harmonic)
            scores.append((best.adapted or best).harmonic)
        return sum(scores) / len(scores)

    folder = RunFolder(out)
    facts = {
        "format": FORMAT,
        "recipe": base.recipe.digest(),
        "code": base.code,
        "data": [run.data.fingerprints for run, _ in sets],
        "seed": seed,
        "setting": [base.setting.unlabelled, base.setting.shots],
    }
    facts["search"] = {key: each.model_dump() for key, each in space.items()}
    with _study_folder(folder, facts):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            # A path inside an address would end at any ? in it.
            storage=optuna.storages.RDBStorage(
                "sqlite://", {"creator": partial(sqlite3.connect, folder.path / "study.db")}
            ),
            study_name="zoo",
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=4),
            load_if_exists=True,
        )
        for trial in study.get_trials(
            states=[optuna.trial.TrialState.RUNNING]
        ):  # of a search that was killed
            study.tell(trial.number, state=optuna.trial.TrialState.FAIL)
        while _counted(study) < trials and (time.monotonic() < end or not _complete(study)):
            deadline.at = end if _complete(study) else float("inf")
            study.sampler = _sampler(optuna, derive(seed, _counted(study)) % 2**32)
            if not _complete(study):
                study.enqueue_trial(first)
            progress.say(f"Trial {_counted(study) + 1} of {trials}: {_one_trial(optuna, study, objective)}")
            if _complete(study):
                folder.write("recipe.toml", recipe_with(study.best_params).to_toml())
        return {
            "recipe": str(folder.path / "recipe.toml"),
            "trials": _counted(study),
            "pruned": sum(trial.state.name == "PRUNED" for trial in study.trials),
            "start": _complete(study)[0].value,
            "best": study.best_value,
            "settings": study.best_params,
        }


def _without_test_rows(
    config: RunConfig, checked: ResolvedRecipe, registry: Registry, progress: Progress
) -> tuple[ResolvedRun, Dataset]:
    whole, none = load_data(config, checked.recipe, registry, progress), np.zeros(0, dtype=np.int64)
    data = replace(whole, test_seen=none, test_unseen=none)
    if not can_validate(data):
        raise ZooError(f"{data.name} has too few rows to hold any out, so nothing can be tuned on it.")
    return resolve_run(config, checked, whole, registry, Identities(registry).code(checked.recipe)), data


def _sampler(optuna: Any, seed: int) -> Any:
    """TPE over all settings jointly. In groups, so that one which the first trial lacks leaves the others so."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        return optuna.samplers.TPESampler(n_startup_trials=8, seed=seed, multivariate=True, group=True)


def _settings(recipe: Recipe) -> dict[str, Any]:
    return {
        key.partition(".")[2]: value
        for key, value in leaves({name: getattr(recipe, name) for name in SECTIONS})
    }


def _complete(study: Any) -> list[Any]:
    return [trial for trial in study.get_trials(deepcopy=False) if trial.state.name == "COMPLETE"]


def _counted(study: Any) -> int:
    """Trials that were cut off from outside do not count."""
    return sum(
        each.state.name in ("COMPLETE", "PRUNED") or "error" in each.user_attrs
        for each in study.get_trials(deepcopy=False)
    )


def _one_trial(optuna: Any, study: Any, objective: Any) -> str:
    trial, states = study.ask(), optuna.trial.TrialState
    try:
        value = objective(trial)
    except optuna.TrialPruned:
        study.tell(trial, state=states.PRUNED)
        return "pruned"
    except _OutOfTime:
        study.tell(trial, state=states.FAIL)
        return "out of time"
    except KeyboardInterrupt as stop:
        raise Stopped(
            getattr(stop, "signal", 2), "Stopped. Repeat the command, and the search goes on."
        ) from None
    except ZooError as error:
        if not _complete(study):  # the recipe fails as it stands
            raise
        trial.set_user_attr("error", str(error))
        study.tell(trial, state=states.FAIL)
        return f"failed: {error}"
    study.tell(trial, value)
    return f"validation H {value:.1f} (best {study.best_value:.1f})"


def _space(config: RunConfig, checked: ResolvedRecipe) -> dict[str, Range]:
    """The recipe's ranges, less those of settings that the user has fixed or that the recipe does not have now."""
    document, present = checked.document, _settings(checked.recipe).keys()
    fixed = {key.partition(".")[2] if key.startswith(SECTIONS) else key for key in config.set}
    space, problems = {}, []
    for key, table in document.content.get("search", {}).items():
        try:
            if key in present - fixed:
                space[key] = Range.model_validate(table)
        except ValidationError as error:
            problems += validation_messages(error, Range, f"search.{key}")
    refuse(f"{document.label} cannot be tuned", problems)
    if not space:
        raise ZooError(
            f"{document.label} has no search range for a setting that is free. Add a [search] table to the recipe, "
            'with lines such as "main.optimiser.rate" = { low = 1e-4, high = 1e-2, log = true }.'
        )
    return space


def _study_folder(folder: RunFolder, facts: dict[str, Any]) -> Any:
    path = folder.path / "tune.json"
    if not path.exists():
        folder.check_free()
        folder.write(path.name, json.dumps(facts, indent=1))
    try:
        before = json.loads(path.read_bytes())
    except ValueError as error:
        raise ZooError(f"{path} is damaged. Choose another --out.") from error
    if changed := [key for key in facts if before.get(key) != facts[key]]:
        raise ZooError(
            f"The search in {folder.path} has another {' and '.join(changed)}, "
            "so its trials cannot be compared with new ones. Choose another --out."
        )
    return folder.claimed()
