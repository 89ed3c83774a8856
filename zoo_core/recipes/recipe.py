"""The resolved recipe: every part named, every setting filled in."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, Literal

import tomli_w
from pydantic import Field

from zoo_core.interfaces.hooks import ROLES
from zoo_core.interfaces.maps import MapSource
from zoo_core.interfaces.part import Part, Settings
from zoo_core.interfaces.stage import Weight
from zoo_core.recipes.document import SECTIONS, Table
from zoo_core.registry.plugins import Registry

SLOT_ROLES = {role: role for role in ROLES if role not in ("loss", "scaler", "module", "batches", "stage")}
SLOT_ROLES |= dict.fromkeys(["column_scaler", "feature_scaler", "class_scaler"], "scaler")


def role_of(section: str, slot: str) -> str:
    """A slot's name gives its role. Any other name under `parts` holds a plain module."""
    return {"losses": "loss", "stages": "stage"}.get(section) or SLOT_ROLES.get(slot, "module")


def part_and_options(registry: Registry, role: str, table: Table) -> tuple[type[Part], Any]:
    """The class that a slot's table names, and the table as that class's options."""
    part = registry.part(role, table["use"])
    ours = ("use", *Weight.model_fields) if role == "loss" else ("use",)
    return part, part.Options.model_validate({key: table[key] for key in table if key not in ours})


def weight_of(table: Table) -> Weight:
    return Weight.model_validate({key: table[key] for key in Weight.model_fields if key in table})


class Recipe(Settings):
    name: str
    summary: str = ""
    source: str = ""
    preset: str = "custom"
    input: Literal["features", "maps", "images"] = "features"
    maps: MapSource | None = None
    semantics: str | None = None
    adapted: str | None = None
    folds: int = Field(default=1, ge=1, le=20)  # validation passes, each holding out other classes
    scalings: list[str] = []  # noqa: RUF012 (scalers that validation tries as the column_scaler of a table)
    passes_on: list[str] = Field(default=["embedding"], min_length=1)  # the outputs that `--features` joins
    parts: dict[str, Table] = {}  # noqa: RUF012 (pydantic copies defaults)
    losses: dict[str, Table] = {}  # noqa: RUF012
    stages: dict[str, Table] = {}  # noqa: RUF012
    features: "Recipe | None" = None

    def slots(self) -> Iterator[tuple[str, str, Table]]:
        """Each slot's name, role and table."""
        for section in SECTIONS:
            for slot, table in getattr(self, section).items():
                yield slot, role_of(section, slot), table

    def chain(self) -> list["Recipe"]:
        """The recipes that an input passes through, this one last."""
        return [*self.features.chain(), self] if self.features else [self]

    def with_scaling(self, scaling: str | None) -> "Recipe":
        """With this scaler, if any, for the columns that the chain takes in."""
        if scaling is None:
            return self
        if self.features:
            return self.model_copy(update={"features": self.features.with_scaling(scaling)})
        return self.model_copy(update={"parts": {"column_scaler": {"use": scaling}} | self.parts})

    def digest(self) -> str:
        """Equal for recipes that train alike, whatever their words."""
        links = [
            link.model_dump(mode="json", include={"input", "folds", "passes_on", *SECTIONS})
            | ({"scalings": link.scalings} if link.scalings else {})
            | ({"maps": link.maps.model_dump()} if link.maps else {})
            for link in self.chain()
        ]
        return hashlib.sha256(json.dumps(links).encode()).hexdigest()[:12]

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))


def options_in(recipe: Recipe, registry: Registry) -> Iterator[tuple[str, Any]]:
    """The options of each slot, of each stage's batches and of any recipe in front, under their key for `--set`."""
    for slot, role, table in recipe.slots():
        yield slot, part_and_options(registry, role, table)[1]
        if role == "stage" and "batches" in table:
            yield f"{slot}.batches", part_and_options(registry, "batches", table["batches"])[1]
    if recipe.features:
        yield from ((f"features.{key}", options) for key, options in options_in(recipe.features, registry))
