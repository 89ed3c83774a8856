"""Checks a recipe whole, before any data loads."""

from collections.abc import Collection
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from torch import nn

from zoo_core.interfaces.data import OPTIONAL
from zoo_core.interfaces.errors import ZooError, refuse, suggest
from zoo_core.interfaces.roles import Loss
from zoo_core.interfaces.stage import Step, StepOptions, Weight
from zoo_core.recipes.document import INPUTS, SECTIONS, Table
from zoo_core.recipes.recipe import SLOT_ROLES, Recipe, part_and_options, role_of, weight_of
from zoo_core.registry.plugins import Registry

RESERVED = {*dir(nn.ModuleDict()), "", "batches", *INPUTS}


def validation_messages(error: ValidationError, model: type[BaseModel], where: str) -> list[str]:
    """Pydantic's findings, each under its dotted key."""
    problems = []
    for finding in error.errors():
        key = ".".join([*filter(None, [where]), *map(str, finding["loc"])])
        if finding["type"] == "extra_forbidden":
            known = _fields(model, finding["loc"][:-1])
            problems.append(f"{key} is not a setting. {suggest(str(finding['loc'][-1]), known)}")
        elif finding["type"] == "missing":
            problems.append(f"{key} is missing.")
        else:
            problems.append(f"{key} = {finding['input']!r}: {finding['msg'].removeprefix('Value error, ')}.")
    return problems


def _fields(model: Any, path: tuple[int | str, ...]) -> list[str]:
    for key in path:
        fields = getattr(model, "model_fields", None)
        model = fields[key].annotation if fields else model.__args__[-1]  # else a dict's values
        model = get_args(model)[0] if type(None) in get_args(model) else model
    return list(getattr(model, "model_fields", ()))


def fill_defaults(table: Table, registry: Registry) -> list[str]:
    """Check each slot's options and write in their defaults. Returns the problems."""
    problems = []
    for section in SECTIONS:
        for slot, content in table[section].items():
            if section == "stages":
                content.setdefault("use", "steps")
            problems += _fill(content, role_of(section, slot), f"{section}.{slot}", registry)
            if section == "stages" and isinstance(content.get("batches"), dict):
                problems += _fill(content["batches"], "batches", f"stages.{slot}.batches", registry)
    names = [slot for section in SECTIONS for slot in table[section]]
    problems += [
        f"A slot cannot be called '{slot}'. Rename it." for slot in names if "." in slot or slot in RESERVED
    ]
    return problems + [
        f"Two slots are called '{slot}'. Rename one." for slot in names if names.count(slot) > 1
    ]


def _fill(content: Table, role: str, where: str, registry: Registry) -> list[str]:
    name = content.get("use")
    if not isinstance(name, str):
        return [f'{where} needs `use = "NAME"`. {suggest("", registry.parts[role])}']
    if role == "module" and name not in registry.parts[role]:
        others = [slot for slot, other in SLOT_ROLES.items() if name in registry.parts[other]]
        if others:
            return [f"{where} is not a slot for '{name}'. {suggest(where.partition('.')[2], others)}"]
    filled, problems = {"use": name}, []
    try:
        if role == "loss":
            filled |= weight_of(content).model_dump(mode="json", exclude_none=True)
    except ValidationError as error:
        problems += validation_messages(error, Weight, where)
    try:
        filled |= part_and_options(registry, role, content)[1].model_dump(mode="json", exclude_none=True)
    except ZooError as error:
        problems.append(f"{where}: {error}")
    except ValidationError as error:
        problems += validation_messages(error, registry.part(role, name).Options, where)
    if not problems:
        content.clear()
        content |= filled
    return problems


class Wiring:
    """Who needs whom in a recipe whose options are sound."""

    def __init__(self, recipe: Recipe, registry: Registry) -> None:
        self.recipe, self.registry = recipe, registry
        self.needs: dict[str, list[str]] = {}
        self.offers: set[str] = {recipe.input, "unseen vectors", *OPTIONAL}
        self.stages: dict[str, Any] = {}
        self._only_read: dict[str, list[str]] = {}
        self.names: dict[str, str] = {}
        self.readers: dict[str, str] = {}  # for each need, a part that has it
        for slot, role, table in recipe.slots():
            part, options = part_and_options(registry, role, table)
            self.needs[slot] = part.needs(options) + ["features"] * (
                slot in ("column_scaler", "feature_scaler")
            )
            self.offers |= {slot, *(f"{slot}.{offer}" for offer in part.offers(options))}
            self.names[slot] = f"{slot} ('{table['use']}')"
            if issubclass(part, Loss):
                self._only_read[slot] = part.passes_no_gradient_to(options)
            if role == "stage" and isinstance(options, StepOptions):
                batches, drawing = part_and_options(registry, "batches", options.batches)
                self.readers |= dict.fromkeys(batches.needs(drawing), f"batches ('{options.batches['use']}')")
            self.readers |= dict.fromkeys(self.needs[slot], self.names[slot])
            if role == "stage":
                self.stages[slot] = options

    def problems(self) -> list[str]:
        found = [
            f"There is no {slot}. Add one with `--use {slot}=PART`. {suggest('', self.registry.parts[slot])}"
            for slot in ("embedder", "classifier")
            if slot not in self.recipe.parts
        ]
        if self.recipe.maps and self.recipe.input != "maps":
            found.append(
                f"`maps` says how maps are made, but the recipe's input is {self.recipe.input}. Leave it out."
            )
        scalers = self.registry.parts["scaler"]
        found += [
            f"scalings names '{name}', which is no scaler. {suggest(name, scalers)}"
            for name in self.recipe.scalings
            if name not in scalers
        ]
        for slot, needs in self.needs.items():
            unmet = [need for need in needs if need not in self.offers and not need.startswith("batches.")]
            found += [self._unmet(self.names[slot], need) for need in unmet]
        listed = set()
        for name, options in self.stages.items():
            listed |= set(self.needs[name])
            if isinstance(options, StepOptions):
                found += self._stage_problems(name, options)
                listed |= {loss for step in options.steps.values() for loss in step.losses}
        return found + [
            f"No step lists the loss {self.names[loss]}, so it would train nothing. Add it to a step's "
            f"`losses`, or drop it with `--use {loss}=none`."
            for loss in self.recipe.losses
            if loss not in listed
        ]

    def _unmet(self, who: str, need: str) -> str:
        slot, _, offer = need.partition(".")
        if need in INPUTS:
            return f"{who} works on {need}, but the recipe's input is {self.recipe.input}."
        if slot not in self.names:
            choices = suggest("", self.registry.parts[role_of("parts", slot)])
            return f"{who} needs a {slot}, and the recipe has none. Add `--use {slot}=PART`. {choices}"
        able = self._offering(role_of("parts", slot), offer)
        return f"{who} needs the {slot}'s {offer}, which {self.names[slot]} does not have.{able}"

    def _offering(self, role: str, offer: str) -> str:
        able = self.able(role, offer)
        return f" These do: {', '.join(able)}." if able else ""

    def able(self, role: str, offer: str) -> list[str]:
        """The parts of a role that take this recipe's input, and have this offer if one is named."""
        able = []
        for name in self.registry.parts[role]:
            try:
                part, options = part_and_options(self.registry, role, {"use": name})
            except (ZooError, ValidationError):
                continue
            if (
                offer in ("", *part.offers(options))
                and not set(INPUTS) & set(part.needs(options)) - self.offers
            ):
                able.append(name)
        return able

    def _stage_problems(self, name: str, options: StepOptions) -> list[str]:
        found = []
        batches, drawing = part_and_options(self.registry, "batches", options.batches)
        who = f"batches ('{options.batches['use']}')"
        found += [self._unmet(who, need) for need in batches.needs(drawing) if need not in self.offers]
        slots = [*self.recipe.parts, *self.recipe.losses]
        named = [(f"{name}.{key}", getattr(options, key), slots) for key in ("accumulate", "optimisers")]
        named += [
            (
                f"{name}.frozen",
                options.frozen,
                sorted(each for each in self.offers if " " not in each and each not in OPTIONAL),
            )
        ]
        for key, step in options.steps.items():
            named += [(f"{name}.steps.{key}.losses", step.losses, list(self.recipe.losses))]
            named += [(f"{name}.steps.{key}.update", step.update, slots)]
            for loss in step.losses:
                wanted = [need[8:] for need in self.needs.get(loss, []) if need.startswith("batches.")]
                found += [
                    f"{self.names[loss]} needs each row's {offer}, which {who} does not draw. "
                    f"Change them with `--use batches=PART`.{self._offering('batches', offer)}"
                    for offer in wanted
                    if offer not in batches.offers(drawing)
                ]
        for where, names, known in named:
            found += [
                f"stages.{where} names '{each}', which the recipe does not have. {suggest(each, known)}"
                for each in names
                if each not in known
            ]
        return found

    def reached(self, step: Step) -> set[str]:
        """Those of the parts that a step updates which its losses' gradients reach."""
        return {slot for loss in step.losses for slot in self._slots(loss, self._only_read[loss])} & set(
            step.update
        )

    def untrained(self) -> dict[str, str]:
        """The slots that something reads and no loss reaches, each with one of its readers."""
        trained: set[str] = set()
        for name, options in self.stages.items():
            steps = options.steps.values() if isinstance(options, StepOptions) else ()
            trained = trained.union(self._slots(name), *map(self.reached, steps))
        readers = ["classifier", *self.recipe.losses]
        read = {slot: reader for reader in reversed(readers) for slot in self._slots(reader)}
        read["embedder"] = "classifier"
        return {slot: self.names[reader] for slot, reader in read.items() if slot not in trained}

    def idle(self) -> dict[str, Step]:
        """The steps whose losses say which parts they need, and reach none that the step updates."""
        return {
            f"stages.{name}.steps.{key}": step
            for name, options in self.stages.items()
            if isinstance(options, StepOptions)
            for key, step in options.steps.items()
            if all(map(self._slots, step.losses)) and not self.reached(step)
        }

    def _slots(self, slot: str, but: Collection[str] = ()) -> set[str]:
        """The parts that a slot needs, and those that they need in turn."""
        found, waiting = set[str](), [slot]
        while waiting:
            new = (
                ({need.partition(".")[0] for need in self.needs[waiting.pop()]} & set(self.recipe.parts))
                - found
                - set(but)
            )
            found |= new
            waiting += new
        return found


def needs_of(recipe: Recipe, registry: Registry) -> dict[str, str]:
    """Each need of a recipe chain's parts, with a part that has it."""
    return {need: who for link in recipe.chain() for need, who in Wiring(link, registry).readers.items()}


def learns(recipe: Recipe, registry: Registry) -> bool:
    """Whether it fits anything to training rows."""
    classifier: Any = registry.part("classifier", recipe.parts["classifier"]["use"])
    return bool(
        classifier.learns
        or recipe.stages
        or recipe.features
        or recipe.parts.keys() - {"embedder", "classifier"}
    )


def check_evidence(
    recipe: Recipe, offered: Collection[str], registry: Registry, refiner: bool = True
) -> None:
    """Refuse data that lacks what a part reads. Training does without a `refiner`'s."""
    if not refiner:
        recipe = recipe.model_copy(
            update={"parts": {slot: each for slot, each in recipe.parts.items() if slot != "refiner"}}
        )
    lacking = [
        f"{who} needs {OPTIONAL[need]}, and this data has none. Use data that does, or another part."
        + " Give them with `--unlabelled test` or `--unlabelled PATH`." * (need == "unlabelled")
        for need, who in needs_of(recipe, registry).items()
        if need in OPTIONAL and need not in offered
    ]
    refuse(f"The recipe {recipe.name} cannot run", lacking)
