"""`zoo plugin`."""

import re
from pathlib import Path
from typing import Any

import click

import zoo_core
from zoo_core.cli import scaffold, shared
from zoo_core.interfaces.errors import ZooError
from zoo_core.registry.plugins import Registry
from zoo_core.reporting.text import table
from zoo_core.system.files import staged, write_whole


@click.group()
def plugin() -> None:
    """Start a plugin of your own, and check it."""


@plugin.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(list(scaffold.ROLES), case_sensitive=False),
    default="comparator",
    help="What to write. A method is one plain nn.Module with a loss. Default: comparator.",
)
def new(name: str, role: str) -> None:
    """Write an installable plugin in ./NAME: one part, a recipe called NAME, and a test."""
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_-]*[A-Za-z0-9])?", name):
        raise ZooError(
            f"'{name}' cannot name a plugin. Start with a letter, and use letters, digits, - and _."
        )
    registry = Registry()
    taken = [
        *registry.recipes,
        *(
            each
            for kind, each in registry.owners
            if kind in (scaffold.registered_as(role), "loss" * (role == "module"))
        ),
        *(each.name for each in registry.plugins),
        "none",
    ]
    if name.lower() in map(str.lower, taken):
        raise ZooError(f"A method, part or plugin is called '{name}' already. Choose another name.")
    if Path(name).exists():
        raise ZooError(f"./{name} exists, and is never overwritten. Choose another name.")
    package = f"zoo_{name.lower().replace('-', '_')}"
    with staged(Path(name)) as folder:
        for place, text in scaffold.files_of(name, role, package).items():
            write_whole(folder / place, text)
    first = f"Wrote ./{name}. Its {role} is in {name}/{package}/parts.py. Next:"
    click.echo("\n  ".join([first, *scaffold.next_steps(name, role)]))


@plugin.command()
@click.argument("names", metavar="[NAME|FILE.py]...", nargs=-1)
@shared.plugin
@shared.as_json
def check(names: tuple[str, ...], as_json: bool) -> None:
    """Hold each part of these plugins (by default, of all) to its role's contract."""

    def compute() -> list[dict[str, Any]]:
        from zoo_core.testing import check_plugin

        for name in names:
            if name.endswith(".py"):
                zoo_core.add_plugin(name)
        return check_plugin(*names)

    def text(found: list[dict[str, Any]]) -> str:
        words = (
            each["problem"] or "ok" + f"; exports: {each['exports']}" * bool(each["exports"])
            for each in found
        )
        return table(
            ([*list(each.values())[:3], said] for each, said in zip(found, words, strict=True)), indent=""
        )

    found = shared.report(compute, text, as_json)
    if failed := sum(bool(each["problem"]) for each in found):
        raise ZooError(f"{failed} of {len(found)} checks failed.")
