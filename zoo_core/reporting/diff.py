"""`zoo diff`: how two runs, models or recipes differ."""

from pathlib import Path
from typing import Any

from zoo_core.interfaces.errors import ZooError
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.document import SECTIONS, leaves
from zoo_core.recipes.recipe import Recipe
from zoo_core.recipes.resolve import resolve, with_defaults
from zoo_core.registry.plugins import Registry
from zoo_core.reporting.summary import SCORES
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.resolve import ResolvedRun
from zoo_core.runs.result import Result
from zoo_core.runs.saved import ModelCard

Facts = dict[str, dict[str, Any]]  # by section and key


def diff(first: str | Path, second: str | Path) -> dict[str, Any]:
    """Each is a run's or a model's folder, a recipe file, or a method's name, which may end in `@PRESET`.

    `recipe` maps each setting that differs to its two values, with None for one that is not set. Between two runs, `data`
    and `run` do the same for what else can change a result, and `scores` has both runs' scores.
    """
    registry = Registry()
    one, other = (_facts(each, registry) for each in (first, second))
    found: dict[str, Any] = {"first": str(first), "second": str(second)}
    for section in (section for section in one if section in other):
        pairs = {
            key: [one[section].get(key), other[section].get(key)] for key in one[section] | other[section]
        }
        found[section] = {
            key: pair for key, pair in pairs.items() if section == "scores" or pair[0] != pair[1]
        }
    # Of a slot that one side lacks, the name of the part says enough.
    alone = tuple(
        key.removesuffix("use")
        for key, pair in found["recipe"].items()
        if key.endswith(".use") and None in pair
    )
    found["recipe"] = {
        key.removesuffix(".use"): pair
        for key, pair in found["recipe"].items()
        if not key.startswith(alone) or key.removesuffix("use") in alone
    }
    return found


def _facts(given: str | Path, registry: Registry) -> Facts:
    folder = RunFolder(given)
    if (folder.path / "run.json").is_file():
        return _of_run(folder, registry)
    if (folder.path / "model.json").is_file():
        return {"recipe": _settings(with_defaults(folder.read("model.json", ModelCard).recipe, registry))}
    name, _, preset = (str(given), "", "") if folder.path.is_file() else str(given).partition("@")
    try:
        return {"recipe": _settings(resolve(RecipeConfig(name, preset or None), None, registry).recipe)}
    except ZooError as error:
        if name.lower() in map(str.lower, registry.recipes) or name.lower().endswith(".toml"):
            raise
        raise ZooError(f"{given} is no run's folder and no recipe file. {error}") from error


def _of_run(folder: RunFolder, registry: Registry) -> Facts:
    run = folder.read("run.json", ResolvedRun)
    data = run.data.model_dump(include={"name", "semantics", "counts", "feature_files"})
    found: Facts = {
        "recipe": _settings(with_defaults(run.recipe, registry).model_copy(update={"semantics": None}))
    }
    found["data"] = dict(leaves(data)) | {
        f"hash of {key}": value[:8] for key, value in run.data.fingerprints.items()
    }
    found["run"] = run.model_dump(include={"seed", "selection", "precision"}) | {
        "hash of code": run.code[-8:]
    }
    found["run"] |= {
        "unlabelled": run.setting.unlabelled,
        "shots": run.setting.shots,
        "finished": folder.result.exists(),
    }
    if folder.result.exists():
        result = folder.read("result.json", Result).model_dump()
        found["run"] |= leaves(
            {key: result[key] for key in ("hardware", "versions", "epoch", "choice", "scaling")}
        )
        found["run"].pop("hardware.precision", None)
        found["scores"] = {name: result[key] for key, name in SCORES.items()} | {"seconds": result["seconds"]}
    return found


def _settings(recipe: Recipe) -> dict[str, Any]:
    """Under the keys that `--set` and `--use` take."""
    found = {"method": recipe.name} | dict(
        leaves(
            recipe.model_dump(
                mode="json",
                include={"preset", "input", "maps", "semantics", "folds", "scalings", "passes_on"},
                exclude_none=True,
            )
        )
    )
    for section in SECTIONS:
        found |= leaves(getattr(recipe, section))
    if recipe.features:
        front = _settings(recipe.features)
        found |= {"features.use": front.pop("method")} | {
            f"features.{key}": value for key, value in front.items()
        }
    return found
