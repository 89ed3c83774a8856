"""The source files that a run's outcome can depend on."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path


def source_files(modules: Iterable[str], suffixes: tuple[str, ...] = (".py",)) -> list[Path]:
    """Every file of the core, and of the packages that these modules are in. None of them is imported."""
    files = set()
    for package in {"zoo_core", *(module.partition(".")[0] for module in modules if module)}:
        spec = sys.modules[package].__spec__ if package in sys.modules else find_spec(package)
        if spec and spec.submodule_search_locations:
            found = (path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*"))
            files |= {path for path in found if path.suffix in suffixes}
        elif spec and spec.origin:
            files.add(Path(spec.origin))
    return sorted(files)
