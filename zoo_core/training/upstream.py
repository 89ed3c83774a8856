"""What `--features` trains first is kept in the cache, under a key that covers all it depends on."""

import hashlib
import json
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from filelock import FileLock
from safetensors import SafetensorError

import zoo_core
from zoo_core.interfaces.files import cache_dir, sha256
from zoo_core.recipes.document import leaves
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry
from zoo_core.training.model import Model


def identity(recipe: Recipe, registry: Registry, *more: object) -> str:
    """A hash of a recipe chain, the files that it names, and the source of the core and of its plugins."""
    files = set(Path(zoo_core.__file__).parent.rglob("*.py"))
    for link in recipe.chain():
        used = [(role, table) for _, role, table in link.slots()]
        used += [("batches", table["batches"]) for table in link.stages.values() if "batches" in table]
        for role, table in used:
            package = sys.modules[registry.part(role, table["use"]).__module__.partition(".")[0]]
            folders = getattr(package, "__path__", None)
            files |= (
                {path for folder in folders for path in Path(folder).rglob("*.py")}
                if folders
                else {Path(str(package.__file__))}
            )
            named = (
                Path(value).expanduser()
                for _, value in leaves(table)
                if isinstance(value, str) and "." in value
            )
            files |= {path for path in named if path.is_file()}
    content = [recipe.model_dump(mode="json"), sorted(map(sha256, files)), torch.__version__, *more]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def load_or_train(model: Model, key: str, train: Callable[[], Model]) -> bool:
    """Give `model` the weights stored under `key`, training them if need be. True if they were there."""
    path = cache_dir() / "features" / f"{key}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # of runs that start together, one trains
        try:
            model.load(path)
        except (FileNotFoundError, SafetensorError):
            train().save(path)
            model.load(path)
            return False
    return True
