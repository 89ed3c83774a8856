"""`zoo tune`: Optuna over a recipe's search ranges, on validation classes alone."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError, model_validator

from zoo_core.evaluation.selection import Candidate
from zoo_core.experiments.folder import RunFolder
from zoo_core.experiments.job import Plan
from zoo_core.experiments.protocol import validate
from zoo_core.interfaces.errors import Stopped, ZooError, extra, refuse
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.part import Settings
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.check import worded
from zoo_core.recipes.document import SECTIONS, leaves
from zoo_core.recipes.recipe import Recipe
from zoo_core.recipes.resolve import Request, resolve
from zoo_core.registry.plugins import Registry
from zoo_core.training.runner import Workshop
from zoo_core.training.seeds import derive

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
    dataset: str | Path,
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
    """
    optuna, progress, deadline = extra("optuna", "tune"), progress or Progress(), _Deadline()
    end = time.monotonic() + 60 * minutes if minutes else float("inf")
    plan = Plan(
        Request(method, use=use or {}, set=set or {}, **changes),
        dataset,
        Registry(),
        data_dir,
        semantics,
        feature_file=feature_file,
    )
    space, hardware = _space(plan), Hardware.choose(device, precision)
    whole = plan.load(progress)
    none = np.zeros(0, dtype=np.int64)
    data = replace(whole, test_seen=none, test_unseen=none)
    base = plan.job(data, seed, hardware.precision).recipe

    def recipe_with(settings: dict[str, Any]) -> Recipe:
        recipe = resolve(
            replace(plan.request, set={**plan.request.set, **settings}), data.name, plan.registry
        ).recipe
        return recipe.model_copy(update={"preset": "tuned", "semantics": data.semantics})

    def objective(trial: Any) -> float:
        settings = {key: each.draw(trial, key) for key, each in space.items()} if _complete(study) else {}

        def watch(candidate: Candidate) -> None:
            trial.report(candidate.harmonic, candidate.epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        shop = Workshop(plan.registry, hardware, seed, deadline)
        return max(each.harmonic for each in validate(recipe_with(settings), data, shop, watch))

    folder = RunFolder(out)
    facts = {"format": FORMAT, "recipe": base.digest(), "data": whole.fingerprints, "seed": seed}
    facts["search"] = {key: each.model_dump() for key, each in space.items()}
    with _study_folder(folder, facts):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            storage=f"sqlite:///{(folder.path / 'study.db').resolve()}",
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
            study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=8, seed=derive(seed, _counted(study)) % 2**32
            )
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


def _space(plan: Plan) -> dict[str, Range]:
    """The recipe's ranges, less those of settings that the user has fixed or that the recipe does not have now."""
    document = plan.resolved.document
    present = {
        key.partition(".")[2] for key, _ in leaves({name: getattr(plan.recipe, name) for name in SECTIONS})
    }
    fixed = {key.partition(".")[2] if key.startswith(SECTIONS) else key for key in plan.request.set}
    space, problems = {}, []
    for key, table in document.content.get("search", {}).items():
        try:
            if key in present - fixed:
                space[key] = Range.model_validate(table)
        except ValidationError as error:
            problems += worded(error, Range, f"search.{key}")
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
            f"The search in {folder.path} has another {' and '.join(changed)}. Choose another --out."
        )
    return folder.claimed()
