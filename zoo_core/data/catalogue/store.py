"""The folder where named data sets are kept."""

import os
from collections.abc import Collection
from pathlib import Path

from zoo_core.data.catalogue.xlsa import semantics_in
from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.registry.catalogue import DatasetEntry
from zoo_core.system.files import cache_dir

FEATURES = "res101.mat"


def default_root() -> Path:
    if chosen := os.environ.get("ZOO_DATA_DIR"):
        return Path(chosen)
    return cache_dir() / "data"


class Store:
    """One named data set in a data folder, which may be an unpacked xlsa17.zip."""

    def __init__(self, entry: DatasetEntry, root: str | Path | None = None) -> None:
        self.entry = entry
        self.root = (Path(root) if root else default_root()).expanduser()
        self._flag = f" --data-dir {root}" if root else ""
        places = [
            self.root / inside / entry.name for inside in ("", "data", "xlsa17/data", "cvpr18xian/data")
        ]
        self.folder = next((place for place in places if place.is_dir()), places[0])

    def missing(self, files: Collection[str] | None = None) -> list[str]:
        return [
            file
            for file in (self.entry.files if files is None else files)
            if not (self.folder / file).is_file()
        ]

    def files_for(self, semantics: str | None, feature_files: Collection[str] = ()) -> list[str]:
        """The catalogue's files that these need. The folder may hold others, which the catalogue does not know."""
        wanted = f"{semantics or 'att'}_splits.mat".lower()
        here = [name.lower() for name in semantics_in(self.folder)] if self.folder.is_dir() else []
        if wanted not in self.entry.files and str(semantics).lower() not in here:
            kinds = [name.removesuffix("_splits.mat") for name in self.entry.files if name != FEATURES]
            raise ZooError(
                f"{self.entry.name} has no '{semantics}' class vectors. Set --semantics. {suggest(str(semantics), kinds + here)}"
            )
        files = [] if feature_files and FEATURES not in feature_files else [FEATURES]
        return [*files, wanted] if wanted in self.entry.files else files

    def add_command(self, download: str) -> str:
        return f"zoo data add {self.entry.name} PATH/TO/{download}{self._flag}"
