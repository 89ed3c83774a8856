"""Walks the files of a zip, a tar or a folder alike. Callers choose where each lands, never its name."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

from zoo_core.interfaces.errors import ZooError

Member = tuple[PurePosixPath, Callable[[], IO[bytes]]]


@contextmanager
def members(source: Path) -> Iterator[Iterator[Member]]:
    """Each plain file's path and a way to open it. A single file is its own only member."""
    try:
        yield (member for member in _walk(source) if not member[0].name.startswith("."))
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise ZooError(f"{source} is cut short or damaged ({error}). Download it again.") from error


def _walk(source: Path) -> Iterator[Member]:
    name = source.name.lower()
    if source.is_dir():
        for path in sorted(source.rglob("*")):
            if path.is_file():
                inside = PurePosixPath(source.resolve().name, *path.relative_to(source).parts)
                yield inside, partial(io.FileIO, path)
    elif name.endswith(".zip"):
        with zipfile.ZipFile(source) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    yield PurePosixPath(entry.filename.replace("\\", "/")), partial(archive.open, entry)
    elif name.endswith((".tar", ".tgz", ".tar.gz")):
        with tarfile.open(source) as tar:
            for info in tar:
                if info.isfile():
                    yield (
                        PurePosixPath(info.name),
                        cast(Callable[[], IO[bytes]], partial(tar.extractfile, info)),
                    )
    else:
        yield PurePosixPath(source.name), partial(io.FileIO, source)
