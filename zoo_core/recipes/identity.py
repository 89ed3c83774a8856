"""What tells apart runs that can give other numbers: the recipe, the code that it runs, and the files that it names."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path

from zoo_core.recipes.document import leaves
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry
from zoo_core.registry.sources import code_digests
from zoo_core.system.files import sha256

PROTOCOL = "zoo_core.runs.protocol"
# What the protocol imports that cannot change a number. Data and recipes have hashes of their own.
IGNORED = tuple(
    f"zoo_core{name}"
    for name in (
        *(
            " ",
            ".registry",
            ".system",
            ".data.limits",
            ".data.dataset",
            ".training.log",
            ".training.upstream",
        ),
        *(".interfaces.errors", ".interfaces.hooks", ".interfaces.progress"),
        *(".recipes.check", ".recipes.document", ".recipes.identity"),
    )
)
_AT_FIRST: dict[str, str] = {}  # each module's hash when this process first used it


def named_files(recipe: Recipe) -> list[Path]:
    """The files that a recipe chain's settings name, such as a backbone's weights."""
    values = (value for link in recipe.chain() for _, _, table in link.slots() for _, value in leaves(table))
    weights = [link.maps.weights for link in recipe.chain() if link.maps]
    paths = (Path(value).expanduser() for value in (*values, *weights) if isinstance(value, str))
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (`Path` raises on a long text)


class Identities:
    """Each file is read once in an instance's life."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._hash = cache(sha256)
        self._digests = cache(code_digests)

    def of(self, recipe: Recipe, *more: object) -> str:
        return _hashed([recipe.digest(), self.code(recipe), *more])

    def code(self, recipe: Recipe) -> str:
        return _hashed(sorted(self.sources(recipe).values()))

    def sources(self, recipe: Recipe) -> dict[str, str]:
        """A hash for each module that the recipe's parts and the protocol run, and each file that it names."""
        used = [(role, table) for link in recipe.chain() for _, role, table in link.slots()]
        used += [
            ("batches", table["batches"]) for role, table in used if role == "stage" and "batches" in table
        ]
        used += [("scaler", {"use": name}) for name in recipe.chain()[0].scalings]
        parts = self._registry.parts
        modules = frozenset(
            [PROTOCOL, *(parts[role][table["use"]].target.partition(":")[0] for role, table in used)]
        )
        summaries = frozenset(
            each.summary for entries in parts.values() for each in entries.values() if " " in each.summary
        )
        found = self._digests(modules, IGNORED, summaries)
        # A file that is edited while its old code is still running matches neither version.
        found = {
            name: "".join(dict.fromkeys([_AT_FIRST.setdefault(name, each), each]))
            for name, each in found.items()
        }
        return found | {str(path): self._hash(path)[:16] for path in named_files(recipe)}


def _hashed(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]
