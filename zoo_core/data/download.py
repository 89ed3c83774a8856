"""Downloads the catalogue's files into the cache."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from zoo_core.interfaces.files import cache_dir, staged
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.catalogue import catalogue


def address(name: str) -> str:
    mirror = os.environ.get("ZOO_DATA_MIRROR")
    return f"{mirror.rstrip('/')}/{name}" if mirror else catalogue().downloads[name]


def download_path(name: str) -> Path:
    return cache_dir() / "downloads" / name


def download(name: str, progress: Progress) -> Path:
    """Fetch a file unless the cache has it. It gets its name only once it is whole."""
    import pooch

    target = download_path(name)
    if not target.exists():
        with staged(target) as path, ExitStack() as stack:
            bar = _Bar(lambda total: stack.enter_context(progress.task(f"Fetching {name}", total, "bytes")))
            pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 20)(address(name), str(path), None)
    return target


class _Bar:
    """The progress bar that pooch expects, over one of ours. Pooch sets `total` before any update."""

    def __init__(self, start: Callable[[int], Callable[[int], None]]) -> None:
        self.total = 0
        self._start = start
        self._advance: Callable[[int], None] | None = None

    def update(self, amount: int) -> None:
        self._advance = self._advance or self._start(self.total)
        self._advance(amount)

    def reset(self) -> None:
        self._advance = lambda amount: None  # pooch counts the whole file again at the end

    def close(self) -> None:
        pass
