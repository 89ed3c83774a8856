"""The references of the command, the Python API, the plugin interfaces and the parts, from the source."""

import ast
import inspect
from collections.abc import Iterator
from pathlib import Path

import click
from markup import code, joined, paragraphs, prose, table

import zoo_core
from zoo_core import interfaces
from zoo_core.cli import main
from zoo_core.registry.catalogue import catalogue

Definition = ast.FunctionDef | ast.ClassDef


def _commands(command: click.Command, context: click.Context) -> Iterator[str]:
    yield joined(f"## {context.command_path}", code(command.get_help(context)))
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, click.Context(inner, context, name))


def _signature(node: ast.FunctionDef) -> str:
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    if any(ast.unparse(each).endswith("property") for each in node.decorator_list):
        return node.name + returns.replace(" ->", ":")
    if len(arguments) > 70:  # a line for each, split at the commas outside brackets
        depth, pieces = 0, []
        for letter in arguments:
            depth += (letter in "([{") - (letter in ")]}")
            pieces.append(",\n   " if letter == "," and not depth else letter)
        arguments = f"\n    {''.join(pieces)},\n"
    return f"{node.name}({arguments}){returns}"


def _public(nodes: list[ast.stmt]) -> list[Definition]:
    return [each for each in nodes if isinstance(each, Definition) and not each.name.startswith("_")]


def _entry(node: Definition, level: int) -> str:
    """It is read from the source, so that it has the types as they are written there."""
    heading, text = f"{'#' * level} `{node.name}`", paragraphs(ast.get_docstring(node) or "")
    if isinstance(node, ast.FunctionDef):
        return joined(heading, code(_signature(node), "python"), text)
    lines = [
        ast.unparse(each)
        for each in node.body
        if isinstance(each, ast.AnnAssign) and ast.unparse(each)[0] != "_"
    ]
    made = (each for each in node.body if isinstance(each, ast.FunctionDef) and each.name == "__init__")
    lines = [*(_signature(each).replace("__init__", node.name) for each in made), *lines]
    methods = [
        joined(code(f"{node.name}.{_signature(each)}", "python"), paragraphs(ast.get_docstring(each) or ""))
        for each in _public(node.body)
        if isinstance(each, ast.FunctionDef)
    ]
    return joined(heading, text, code("\n".join(lines), "python") if lines else "", *methods)


def _api() -> Iterator[str]:
    for name in sorted(dir(zoo_core), key=lambda name: (name[0].isupper(), name)):
        (node,) = _public(ast.parse(inspect.getsource(getattr(zoo_core, name))).body)
        yield _entry(node, 2)


def _interfaces() -> Iterator[str]:
    for path in sorted(Path(interfaces.__file__).parent.glob("[!_]*.py")):
        module = ast.parse(path.read_text(encoding="utf-8"))
        entries = (_entry(node, 3) for node in _public(module.body))
        yield joined(f"## {path.stem}", paragraphs(ast.get_docstring(module) or ""), *entries)


def _parts() -> Iterator[str]:
    for entry in (
        each for each in zoo_core.listing("parts")["parts"] if each["plugin"] in catalogue().plugins
    ):
        (part,) = zoo_core.info(f"{entry['role']}:{entry['name']}")["roles"]
        options = [
            [f"`{each['key']}`", f"`{each['default']}`", prose(each["about"])] for each in part["options"]
        ]
        wiring = [
            f"It {key} {', '.join(f'`{each}`' for each in part[key])}."
            for key in ("needs", "offers")
            if part[key]
        ]
        yield joined(
            f"## {entry['role']}: {entry['name']}",
            " ".join([f"{prose(part['summary'])}. It is in the plugin `{part['plugin']}`.", *wiring]),
            code(part["about"]),
            table(["Option", "Default", "Meaning"], options) if options else "",
        )


def pages() -> dict[str, str]:
    names = main.context_settings["help_option_names"]
    context = click.Context(
        main, info_name="zoo", terminal_width=100, max_content_width=100, help_option_names=names
    )
    return {
        "reference/commands.md": joined("# The `zoo` command", *_commands(main, context)),
        "reference/python.md": joined(
            "# The Python API", "All of these are in `zoo_core`. A user's mistake raises `ZooError`.", *_api()
        ),
        "reference/interfaces.md": joined(
            "# The plugin interfaces",
            "These are the modules of `zoo_core.interfaces`. [Writing a plugin](../plugins.md) shows how they fit together.",
            *_interfaces(),
        ),
        "reference/parts.md": joined(
            "# Parts",
            "A recipe or `--use` names any of these. Needs and offers are those under the default options.",
            *_parts(),
        ),
    }
