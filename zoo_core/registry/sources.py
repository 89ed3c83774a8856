"""The source files that a run's numbers can depend on, and hashes of what in them can change those."""

import ast
import hashlib
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """`imports` are dotted names, which need not be modules. With `dynamic`, there may be others."""

    digest: str
    imports: frozenset[str]
    dynamic: bool


def source_files(modules: Iterable[str], suffixes: tuple[str, ...] = (".py",)) -> list[Path]:
    """Every file of the core, and of the packages that these modules are in. None of them is imported."""
    packages = {"zoo_core", *(module.partition(".")[0] for module in modules if module)}
    return sorted(path for package in packages for path in _files_of(package, suffixes).values())


def _files_of(package: str, suffixes: tuple[str, ...] = (".py",)) -> dict[str, Path]:
    """By dotted name."""
    spec = sys.modules[package].__spec__ if package in sys.modules else find_spec(package)
    if not (spec and spec.submodule_search_locations):
        return {package: Path(spec.origin)} if spec and spec.origin else {}
    return {
        ".".join([package, *path.relative_to(folder).parts])
        .removesuffix(".py")
        .removesuffix(".__init__"): path
        for folder in spec.submodule_search_locations
        for path in Path(folder).rglob("*")
        if path.suffix in suffixes
    }


def code_digests(
    modules: Iterable[str], ignored: tuple[str, ...], summaries: frozenset[str]
) -> dict[str, str]:
    """A hash of each of these modules and of all that they import from their own packages, but for the `ignored`."""
    found, waiting = dict[str, str](), list(modules)
    files = {
        name: path
        for package in {name.partition(".")[0] for name in waiting}
        for name, path in _files_of(package).items()
    }
    while waiting:
        name = waiting.pop()
        if name in files and name not in found and not f"{name} ".startswith(ignored):
            path = files[name]
            source = _parsed(
                path.read_bytes(), name if path.stem == "__init__" else name.rpartition(".")[0], summaries
            )
            found[name] = source.digest
            siblings = (
                each for each in files if source.dynamic and each.partition(".")[0] == name.partition(".")[0]
            )
            waiting += [name.rpartition(".")[0], *source.imports, *siblings]
    return found


@cache
def _parsed(content: bytes, package: str, summaries: Collection[str]) -> Source:
    """Comments, layout, docstrings, help and the wording of errors are left out."""
    digest, imports, dynamic = hashlib.sha256(), set[str](), False
    try:
        waiting: list[object] = [ast.parse(content)]
    except (SyntaxError, ValueError):  # importing it words the fault
        return Source(hashlib.sha256(content).hexdigest()[:16], frozenset(), True)
    words = []
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            kept = [each for each in node if not _is_docstring(each)]
            words.append(str(len(kept)))
            waiting += kept
        elif isinstance(node, ast.AST):
            words.append(type(node).__name__)
            if isinstance(node, ast.Import):
                imports |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = (
                    resolve_name("." * node.level + (node.module or ""), package)
                    if package or not node.level
                    else ""
                )
                imports |= {base, *(f"{base}.{each.name}" for each in node.names)}
            _strip_help(node)
            waiting += [getattr(node, field, None) for field in node._fields]
        else:
            dynamic |= node in ("import_module", "__import__", "resolve_name")
            words.append("" if node in summaries else repr(node))
    digest.update("\0".join(words).encode())
    return Source(digest.hexdigest()[:16], frozenset(imports), dynamic)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _strip_help(node: ast.AST) -> None:
    """Take out the message of a `raise`, and the description of an option."""
    if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
        node.exc.args = [each for each in node.exc.args if not isinstance(each, ast.Constant | ast.JoinedStr)]
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "Field":
        node.keywords = [each for each in node.keywords if each.arg != "description"]
