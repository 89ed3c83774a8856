"""The user's changes to a recipe: `--use`, `--set` and `--epochs`."""

from collections.abc import Iterator
from typing import Any, cast

from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.interfaces.options import Carried, Warm, mark_of
from zoo_core.interfaces.roles import Loss
from zoo_core.interfaces.stage import Weight
from zoo_core.recipes.document import SECTIONS, Draft, Table, leaves
from zoo_core.recipes.recipe import SLOT_ROLES, part_and_options, role_of
from zoo_core.registry.plugins import Registry

NONE = "none"
ADDED = "added_"  # before the name of a step that an added part gets
YOU = "set by you"


def section_of(table: Table, slot: str) -> str | None:
    return next((section for section in SECTIONS if slot in table[section]), None)


def slot_names(table: Table) -> list[str]:
    return [slot for section in SECTIONS for slot in table[section]]


def all_steps(table: Table) -> Iterator[Table]:
    for stage in table["stages"].values():
        yield from stage.get("steps", {}).values()


def use(draft: Draft, slot: str, name: str, registry: Registry) -> None:
    """Put a part in a slot, with its own defaults. A new slot takes a loss or a plain module."""
    table = draft.table
    slot = slot.removeprefix("parts.").removeprefix("losses.").removeprefix("stages.")
    if slot == "batches":
        for key, stage in table["stages"].items():
            if "batches" in stage and stage["batches"].get("use") != name:
                kept = {k: v for k, v in stage["batches"].items() if k in ("size", "per_epoch")}
                stage["batches"] = {"use": name, **kept}
                draft.sources[f"stages.{key}.batches.use"] = YOU
        return
    section = section_of(table, slot)
    if section is None:
        if slot in SLOT_ROLES or name in registry.parts["module"]:
            section = "parts"
        elif name in registry.parts["loss"]:
            section = "losses"
        else:
            raise ZooError(
                f"--use {slot}={name}: there is no slot '{slot}'. {suggest(slot, slot_names(table))} "
                f"A new slot adds a loss, but no loss is called '{name}'. "
                f"{suggest(name, registry.parts['loss'])}"
            )
    role, old = role_of(section, slot), table[section].get(slot, {})
    if old.get("use", "steps" if section == "stages" else None) == name:
        return
    table[section][slot] = {"use": name}
    draft.sources[f"{section}.{slot}.use"] = YOU
    if name in registry.parts[role] and section != "stages":
        table[section][slot] |= _carried(old, name, role, registry)


def starts_warm(table: Table, slot: str, registry: Registry) -> bool:
    """Whether one of a slot's `Warm` options is set."""
    content = table["parts"].get(slot, {})
    if content.get("use") not in registry.parts[role_of("parts", slot)]:
        return False
    fields = registry.part(role_of("parts", slot), content["use"]).Options.model_fields
    return any(content.get(key) and mark_of(field, Warm) for key, field in fields.items())


def _carried(old: Table, name: str, role: str, registry: Registry) -> Table:
    """What a part takes over from its slot: a loss's weight, and the options that either part marks `Carried`."""
    options = registry.part(role, name).Options.model_fields
    marks = {key: mark for key, field in options.items() if (mark := mark_of(field, Carried))}
    if not old:
        return {key: mark.when_added for key, mark in marks.items() if mark.when_added is not None}
    before = (
        registry.part(role, old["use"]).Options.model_fields if old.get("use") in registry.parts[role] else {}
    )
    keys = [key for key in options if key in marks or (key in before and mark_of(before[key], Carried))]
    return {key: old[key] for key in [*(Weight.model_fields if role == "loss" else ()), *keys] if key in old}


def set_value(draft: Draft, key: str, value: Any) -> None:
    """Set a dotted key. A slot's name is enough: `generator.hidden` is `parts.generator.hidden`."""
    table = draft.table
    if key in ("folds", "scalings", "passes_on"):
        table[key] = value
        return
    path = key.split(".")
    if path[0] == "maps" and len(path) == 2:
        table.setdefault("maps", {})[path[1]] = value
        return
    section = path.pop(0) if path[0] in SECTIONS else section_of(table, path[0])
    if section is None or len(path) < 2 or path[0] not in table[section]:
        known = [name.partition(".")[2] for name, _ in leaves({part: table[part] for part in SECTIONS})]
        close = [name for name in known if name.endswith(f".{key}")]
        hint = f"Did you mean {' or '.join(close)}?" if close else suggest(".".join(path), known)
        raise ZooError(f"--set {key}: give a slot of the recipe and its setting, as SLOT.KEY. {hint}")
    target = table[section]
    for name in path[:-1]:
        target = target.setdefault(name, {})
        if not isinstance(target, dict):
            raise ZooError(f"--set {key}: '{name}' is a value, and has no settings of its own.")
    target[path[-1]] = value
    draft.sources[".".join([section, *path])] = YOU


def set_epochs(draft: Draft, epochs: int) -> None:
    if not draft.table["stages"]:
        raise ZooError(f"{draft.table['name']} is not trained in epochs. Leave out --epochs.")
    set_value(draft, f"stages.{list(draft.table['stages'])[-1]}.epochs", epochs)


def drop_unused(table: Table) -> None:
    """Take out what is set to `none` or has weight 0, then the steps and stages that this empties."""
    gone = set()
    for section in SECTIONS:
        for slot, content in list(table[section].items()):
            if content.get("use") == NONE or (section == "losses" and content.get("weight") == 0):
                gone.add(slot)
                del table[section][slot]

    def kept(names: Any) -> Any:
        if not isinstance(names, list):
            return names  # the check words this
        return [name for name in names if str(name).partition(".")[0] not in gone]

    for name, stage in list(table["stages"].items()):
        steps = stage.get("steps")
        if not steps or not isinstance(steps, dict):
            continue
        for holder in (stage, *(step for step in steps.values() if isinstance(step, dict))):
            for key in {"accumulate", "frozen", "losses", "update"} & set(holder):
                holder[key] = kept(holder[key])
        if isinstance(stage.get("optimisers"), dict):
            stage["optimisers"] = {
                slot: each for slot, each in stage["optimisers"].items() if slot not in gone
            }
        stage["steps"] = {
            key: step for key, step in steps.items() if not isinstance(step, dict) or step.get("losses") != []
        }
        if not stage["steps"]:
            del table["stages"][name]


def place_losses(table: Table, slots: list[str], registry: Registry) -> None:
    """List each added loss in each stage, in the first step that updates the part which it is there to train.

    A critic and a generator that no step updates get steps of their own, since they work against each other.
    Anything else that a loss needs and no step updates (a part added with it) is updated in that loss's step.
    """
    needs = {}
    for slot in slots:
        part, options = part_and_options(registry, role_of("losses", slot), table["losses"][slot])
        named = dict.fromkeys(need.partition(".")[0] for need in part.needs(options))
        read = cast(type[Loss], part).passes_no_gradient_to(options)
        needs[slot] = [name for name in named if name in table["parts"] and name not in read]
    stages = [stage["steps"] for stage in table["stages"].values() if stage.get("steps")]
    for rival in ("critic", "generator"):
        if [rival] in (each[:1] for each in needs.values()) and all(
            rival not in step["update"] for step in all_steps(table)
        ):
            for steps in stages:
                steps[ADDED + rival] = {"times": 1, "losses": [], "update": [rival], "batch": "fresh"}
    for slot, needed in needs.items():
        idle = [name for name in needed if all(name not in step["update"] for step in all_steps(table))]
        for steps in (list(each.values()) for each in stages):
            if not any(slot in step["losses"] for step in steps):
                step = next((step for step in steps if needed and needed[0] in step["update"]), steps[0])
                step["losses"].append(slot)
                step["update"] += idle
