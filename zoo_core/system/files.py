"""Where the zoo keeps things, and how files come to appear whole or not at all."""

import filecmp
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    """The home of everything that can be made again."""
    return Path(os.environ.get("ZOO_CACHE_DIR") or platformdirs.user_cache_dir("gzsl-zoo")).expanduser()


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a hidden path for a file or folder, which becomes `target` if the block succeeds."""
    with scratch(target.parent) as folder:
        yield folder / target.name
        (folder / target.name).replace(target)


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """Yield a hidden folder that is removed afterwards. It shares a file system with `parent`."""
    folder = parent / f".partial-{uuid.uuid4().hex[:12]}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        error.filename = str(parent)  # which is the path that the user knows
        raise
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


@contextmanager
def usual_mode(path: Path) -> Iterator[Path]:
    """For a library that writes through a private temporary file, which would leave `path` to its owner alone."""
    path.touch()
    mode = path.stat().st_mode  # as the umask has it
    yield path
    path.chmod(mode)


def link(source: Path, target: Path) -> None:
    """Hard links to a file, or to each file of a folder.

    Where `source` is on another file system they go to a copy in a neighbouring folder, or the copy is made.
    """

    def one(old: str | Path, new: str | Path) -> None:
        inner = Path(old).relative_to(source.parent)
        siblings = (folder / inner for folder in target.parent.resolve().parent.glob("*"))
        for each in chain([old], siblings):
            with suppress(OSError):
                if each is old or filecmp.cmp(old, each):
                    return os.link(each, new)
        shutil.copy2(old, new)

    if target.is_dir():
        shutil.rmtree(target)
    with staged(target) as path:
        shutil.copytree(source, path, copy_function=one) if source.is_dir() else one(source, path)


def write_whole(target: Path, content: str | bytes) -> None:
    with staged(target) as path:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
