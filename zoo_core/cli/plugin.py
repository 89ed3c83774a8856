"""`zoo plugin`."""

import re
from pathlib import Path
from string import Template
from typing import Any

import click

import zoo_core
from zoo_core.cli import shared
from zoo_core.interfaces.errors import ZooError
from zoo_core.registry.plugins import Registry
from zoo_core.reporting.text import table
from zoo_core.system.files import staged


@click.group()
def plugin() -> None:
    """Start a plugin of your own, and check it."""


@plugin.command()
@click.argument("name")
def new(name: str) -> None:
    """Write an installable plugin in ./NAME: one part, a recipe called NAME, and a test."""
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_-]*[A-Za-z0-9])?", name):
        raise ZooError(
            f"'{name}' cannot name a plugin. Start with a letter, and use letters, digits, - and _."
        )
    registry = Registry()
    taken = [
        *registry.recipes,
        *registry.parts["comparator"],
        *(each.name for each in registry.plugins),
        "none",
    ]
    if name.lower() in map(str.lower, taken):
        raise ZooError(f"A method, comparator or plugin is called '{name}' already. Choose another name.")
    if Path(name).exists():
        raise ZooError(f"./{name} exists, and is never overwritten. Choose another name.")
    package = f"zoo_{name.lower().replace('-', '_')}"
    places = {
        "pyproject.toml": "pyproject.toml",
        "init.py": f"{package}/__init__.py",
        "parts.py": f"{package}/parts.py",
        "recipe.toml": f"{package}/{name}.toml",
        "test.py": f"tests/test_{package}.py",
    }
    with staged(Path(name)) as folder:
        for template, place in places.items():
            text = Path(__file__).with_name("template").joinpath(f"{template}.in").read_text(encoding="utf-8")
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            (folder / place).write_text(
                Template(text).substitute(name=name, slug=name.lower(), package=package), encoding="utf-8"
            )
    steps = [
        f"pip install -e ./{name}",
        f"zoo run {name} --dataset shapes",
        f"zoo run METHOD --dataset shapes --use comparator={name}    (any method that has a comparator)",
        f"zoo plugin check {name}",
    ]
    click.echo("\n  ".join([f"Wrote ./{name}. Its part is in {name}/{package}/parts.py. Next:", *steps]))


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
