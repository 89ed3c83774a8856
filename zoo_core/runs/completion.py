"""All that a refused mix lacks, with the flags that would add it. The parts are those that other recipes use."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.part import Sizes
from zoo_core.model.network import Model
from zoo_core.recipes.check import Wiring
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.document import INPUTS, Document, Table
from zoo_core.recipes.recipe import Recipe, part_and_options, role_of
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry

ROUNDS = 6
Step = tuple[str, RecipeConfig]  # a lack, and the changes that meet it


def untrained_model(recipe: Recipe, registry: Registry, losses: bool = False) -> Model:
    """At made-up sizes. Only a built part can tell whether it has weights."""
    return Model(
        recipe, Sizes(features=8, attributes=8, seen=3, classes=4, positions=4), registry, 0, losses=losses
    )


class _Completion:
    def __init__(self, config: RecipeConfig, dataset: str | None, registry: Registry) -> None:
        self.config, self.dataset, self.registry = config, dataset, registry
        self.others: list[Table] = []
        for name in registry.recipes:
            with suppress(ZooError):
                self.others.append(Document.find(name, registry).draft(None, None, None).table)

    def steps(self) -> list[Step] | None:
        """None if no flags were found under which the mix runs."""
        config, found = self.config, list[Step]()
        for _ in range(ROUNDS):
            wiring = Wiring(resolve(config, self.dataset, self.registry, wired=False).recipe, self.registry)
            due = list(self._parts(wiring, config) if wiring.problems() else self._losses(wiring))
            if not due:
                return None if wiring.problems() else found
            for lack, changes in due:
                if not changes.use.keys() & config.use.keys():
                    config = replace(
                        config, use={**config.use, **changes.use}, set={**changes.set, **config.set}
                    )
                    found.append((lack, changes))
        return None

    def _lacks(self, role: str, name: str, wiring: Wiring) -> int:
        part, options = part_and_options(self.registry, role, {"use": name})
        return len(set(part.needs(options)) - wiring.offers)

    def _usual(self, slot: str, role: str, able: list[str], wiring: Wiring) -> str:
        """Of the parts that would lack least in turn, the one that most recipes have."""
        uses = Counter(each.get("parts", {}).get(slot, {}).get("use") for each in self.others)
        return min(able, key=lambda name: (self._lacks(role, name, wiring), -uses[name]))

    def _parts(self, wiring: Wiring, config: RecipeConfig) -> Iterator[Step]:
        """A part for each slot that is empty, or whose part lacks an offer. What the user chose stays."""
        wanted: dict[str, list[str]] = {}
        for need in wiring.readers.keys() - wiring.offers - set(INPUTS):
            wanted.setdefault(need.partition(".")[0], []).append(need)
        for slot, needs in sorted(wanted.items()):
            role, offers = (
                "batches" if slot == "batches" else role_of("parts", slot),
                sorted(each.partition(".")[2] for each in needs),
            )
            offering = [wiring.able(role, each) for each in offers]
            able = [name for name in self.registry.parts[role] if all(name in each for each in offering)]
            if slot == "batches":
                drawn = {
                    stage["batches"]["use"] for stage in wiring.recipe.stages.values() if "batches" in stage
                }
                able = [] if drawn <= set(able) else able
            if able and slot not in config.use:
                lack = f"{wiring.readers[min(needs)]} needs " + (
                    f"the {slot}'s {offers[-1]}" if offers[-1] else f"a {slot}"
                )
                yield lack, RecipeConfig("", use={slot: self._usual(slot, role, able, wiring)})

    def _losses(self, wiring: Wiring) -> Iterator[Step]:
        """For each part that nothing trains, the losses that do so in most of the recipes that have it."""
        recipe, untrained = wiring.recipe, wiring.untrained()
        model = untrained_model(recipe, self.registry) if untrained else None
        for slot in (slot for slot in untrained if model and model.learns(slot)):
            donors = [
                each
                for each in self.others
                if each.get("parts", {}).get(slot, {}).get("use") == recipe.parts[slot]["use"]
            ]
            losses = [dict(self._training(each, slot)) for each in donors]
            uses = Counter(use for each in losses for use in {table["use"] for table in each.values()})
            use, settings = {}, dict[str, Any]()
            for name, table in min(filter(None, losses), key=len, default={}).items():
                if 2 * uses[table["use"]] > len(donors):
                    name = f"added_{name}" if name in wiring.names else name
                    use[name] = table["use"]
                    settings |= {
                        f"{name}.{key}": value for key, value in table.items() if key != "use" and value != 1
                    }
            if not (use and recipe.stages):
                raise ZooError(f"No loss is known for {wiring.names[slot]}.")
            yield f"{wiring.names[slot]} needs a loss that trains it", RecipeConfig("", use=use, set=settings)

    def _training(self, recipe: Table, slot: str) -> Iterator[tuple[str, Table]]:
        """The losses that are there to train this slot; failing those, any that reach it."""
        needs = {}
        for name, table in recipe.get("losses", {}).items():
            part, options = part_and_options(self.registry, "loss", table)
            needs[name] = [need.partition(".")[0] for need in part.needs(options)]
        names = [name for name in needs if needs[name][:1] == [slot]] or [
            name for name in needs if slot in needs[name]
        ]
        return ((name, recipe["losses"][name]) for name in names)


def way_to_complete(config: RecipeConfig, dataset: str | None, registry: Registry) -> str:
    """Lines for the end of a refusal, or nothing."""
    try:
        steps = _Completion(config, dataset, registry).steps()
    except (ZooError, ValueError):
        return ""
    if not steps:
        return ""
    lines = [f"  - {lack}: {' '.join(changes.flags())}" for lack, changes in steps]
    flags = " ".join(flag for _, changes in steps for flag in changes.flags())
    return "\n".join(
        [
            "",
            *(["All that it lacks, with what the added parts need in turn:", *lines] if steps[1:] else []),
            f"To make it run, add: {flags}",
        ]
    )
