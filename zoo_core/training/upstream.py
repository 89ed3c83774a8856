"""What `--features` trains first is kept in the cache, under a key that covers all it depends on."""

import hashlib
import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from safetensors import SafetensorError

from zoo_core.interfaces.files import cache_dir, sha256
from zoo_core.recipes.document import leaves
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry
from zoo_core.registry.sources import source_files
from zoo_core.training.model import Model

_AT_FIRST: dict[Path, str] = {}  # each source file's hash when this process first used it


def named_files(recipe: Recipe) -> list[Path]:
    """The files that a recipe chain's settings name, such as a backbone's weights."""
    values = (value for link in recipe.chain() for _, _, table in link.slots() for _, value in leaves(table))
    paths = (Path(value).expanduser() for value in values if isinstance(value, str))
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (`Path` raises on a long text)


class Identities:
    """Hashes of a recipe chain, the files that it names, and the source of the core and of the plugins it uses."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._hash = cache(sha256)
        self._sources = cache(source_files)

    def of(self, recipe: Recipe, *more: object) -> str:
        return _hashed([recipe.digest(), self.code(recipe), *more])

    def code(self, recipe: Recipe) -> str:
        used = [(role, table) for link in recipe.chain() for _, role, table in link.slots()]
        used += [
            ("batches", table["batches"]) for role, table in used if role == "stage" and "batches" in table
        ]
        modules = frozenset(
            self._registry.parts[role][table["use"]].target.partition(":")[0] for role, table in used
        )
        sources = self._sources(modules)
        # A file that is edited while its old code is still running matches neither version.
        hashes = [
            each
            for path in sources
            for each in {self._hash(path), _AT_FIRST.setdefault(path, self._hash(path))}
        ]
        return _hashed(sorted([*hashes, *map(self._hash, named_files(recipe))]))


def _hashed(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def load_or_train(model: Model, key: str, train: Callable[[], Model]) -> bool:
    """Give `model` the weights stored under `key`, training them if need be. True if they were there."""
    from filelock import FileLock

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
