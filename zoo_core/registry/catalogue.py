"""Reads `registry.toml`."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class DataFile:
    """The download that is, or holds, a file; and the file's hash where one is known."""

    download: str
    sha256: str | None = None


@dataclass(frozen=True)
class DatasetEntry:
    name: str
    summary: str
    citation: str
    licence: str
    counts: dict[str, int]
    files: dict[str, DataFile] = field(default_factory=dict)
    images: DataFile | None = None
    sentences_as_att: int | None = None


@dataclass(frozen=True)
class Catalogue:
    plugins: list[str]
    recommended: str
    untrained: str
    downloads: dict[str, str]
    datasets: dict[str, DatasetEntry]

    def find(self, name: str) -> DatasetEntry | None:
        """The data set of this name, in any letter case."""
        return next((entry for entry in self.datasets.values() if entry.name.lower() == name.lower()), None)


@cache
def catalogue() -> Catalogue:
    content = tomllib.loads(Path(__file__).with_name("registry.toml").read_text(encoding="utf-8"))
    datasets = {}
    for name, table in content["datasets"].items():
        files = {file: DataFile(**facts) for file, facts in table.pop("files", {}).items()}
        images = DataFile(**table.pop("images")) if "images" in table else None
        datasets[name] = DatasetEntry(name, files=files, images=images, **table)
    return Catalogue(
        content["plugins"], content["recommended"], content["untrained"], content["downloads"], datasets
    )
