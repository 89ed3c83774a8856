"""A page for each bundled method, from its recipe and its parts' docstrings."""

import re
from typing import Any

import scores
from markup import code, joined, prose, table

import zoo_core
from zoo_core.recipes.document import Document
from zoo_core.registry.catalogue import catalogue
from zoo_core.registry.plugins import Registry

INPUTS = {"features": "features", "maps": "a frozen backbone's [maps](../maps.md)", "images": "photos"}


def _equations(about: dict[str, Any]) -> str:
    """Each part's docstring opens with its formula. Slots with one part share an entry."""
    slots: dict[tuple[str, str], list[str]] = {}
    for part in (each for each in about["parts"] if each["role"] != "stage"):
        slots.setdefault((part["role"], part["use"]), []).append(f"`{part['slot']}`")
    settings = {each["key"]: each["value"] for each in about["settings"]}
    entries = []
    for (role, name), own in slots.items():
        text = zoo_core.info(f"{role}:{name}")["roles"][0]["about"].partition("\nShapes:")[0]
        weights = (
            " and ".join(f"{settings[slot.strip('`') + '.weight']:g}" for slot in own)
            if role == "loss"
            else ""
        )
        link = f"[`{name}`](../reference/parts.md#{role}-{name})"
        entries.append(
            joined(
                f"{' and '.join(own)}: the {role} {link}" + f", with weight {weights}" * bool(weights),
                code(text),
            )
        )
    return joined(*entries)


def _page(name: str, registry: Registry) -> str:
    fast, document = zoo_core.info(name), Document.find(name, registry)
    about = zoo_core.info(name, preset="paper") if "paper" in fast["presets"] else fast
    preset = f"`{about['preset']}` preset" + (f" for {about['dataset']}" if about["dataset"] else "")
    ours = [row for row in scores.measured() if re.match(rf"{re.escape(name)}( --|$)", row["method"])]
    published = [
        [row["dataset"], *(row.get(key, "-") for key in ("unseen", "seen", "harmonic", "zsl"))]
        for row in about["published"]
    ]
    notes = [
        about["published_note"],
        *(f"{row['dataset']}: {row['note']}" for row in about["published"] if row["note"]),
    ]
    return joined(
        f"# {name}",
        prose(fast["summary"]) + ".",
        f"It takes {INPUTS[fast['input']]}. `zoo info {name} --all` lists every setting, and where each comes from.",
        "## Idea",
        prose(fast["idea"]),
        "## Equations",
        f"These are the parts of the {preset}, by slot. [The glossary](../glossary.md#symbols) has the symbols.",
        _equations(about),
        *(
            ["## Departures from the paper", "\n".join(f"- {prose(each)}" for each in about["departures"])]
            if about["departures"]
            else []
        ),
        prose(fast["adapted"] or ""),
        table(
            ["For", "Add"],
            ([prose(what), f"`{flags}`"] for what, flags in document.content.get("switches", {}).items()),
        )
        if document.content.get("switches")
        else "",
        "## Our scores",
        "Per-class test accuracy in per cent, with the `fast` preset and selection on validation classes. "
        "[Results](../results.md) describes the data and the hardware."
        if ours
        else "It is not measured on its own. [Results](../results.md) has the methods that take its features.",
        scores.whole(ours) if ours else "",
        *(
            [
                "## Published scores",
                "These are not measured here, and are for other features than ours. "
                + prose(" ".join(notes)),
            ]
            if published
            else []
        ),
        table(["Data", "U", "S", "H", "ZSL"], published, 1) if published else "",
        "## Citation",
        prose(fast["source"]).rstrip(".") + ".",
        code(fast["bibtex"], "bibtex") if fast["bibtex"] else "",
    )


def pages() -> dict[str, str]:
    registry = Registry()
    methods = [
        each for each in zoo_core.listing("methods")["methods"] if each["plugin"] in catalogue().plugins
    ]
    index = table(
        ["Method", "What it is"],
        ([f"[`{each['name']}`]({each['name']}.md)", prose(each["summary"])] for each in methods),
    )
    intro = "Each page has the method's idea, equations, departures from its paper, scores and citation. "
    intro += "[Choosing a method](../choosing.md) says where to start."
    found = {f"methods/{each['name']}.md": _page(each["name"], registry) for each in methods}
    return found | {"methods/index.md": joined("# Methods", intro, index)}
