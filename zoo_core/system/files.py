"""Where the zoo keeps things, and how files come to appear whole or not at all."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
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
    folder.mkdir(parents=True)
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


def write_whole(target: Path, content: str | bytes) -> None:
    with staged(target) as path:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
