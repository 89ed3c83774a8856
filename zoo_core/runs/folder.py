"""The run folder: claiming one, and reading and writing its records."""

import json
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from zoo_core.interfaces.errors import ZooError
from zoo_core.runs.result import FORMAT
from zoo_core.system.files import write_whole

Record = TypeVar("Record", bound=BaseModel)
LOCK = ".lock"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.log = self.path / "log.jsonl"
        self.result = self.path / "result.json"
        self.checkpoints = self.path / "checkpoints"

    def check_free(self) -> None:
        """A lock or an unfinished file is all that a run leaves if it is killed at once; they do not count."""
        if self.path.is_file() or any(not _is_ours(path) for path in self.path.glob("*")):
            resumable = (self.path / "run.json").exists() and not self.result.exists()
            way = f", or finish that run with `zoo resume {shlex.quote(str(self.path))}`" if resumable else ""
            raise ZooError(
                f"{self.path} is in use, and a run never overwrites anything. Choose another --out{way}."
            )

    @classmethod
    @contextmanager
    def created(cls, out: str | Path | None, label: str) -> Iterator["RunFolder"]:
        """Claim `out`, or a new folder under runs/. Of two runs that want one folder, one gets it."""
        stem = re.sub(r"[^\w.+-]+", "_", label)
        for number in count(1):
            folder = cls(out or Path("runs") / f"{stem}-{number}")
            try:
                folder.path.mkdir(parents=True, exist_ok=bool(out))
                break
            except OSError as error:
                if out or not folder.path.exists():
                    raise folder._unwritable(error) from error
        with folder.claimed():
            folder.check_free()
            yield folder

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder. The system lets go of the lock when a process dies, however it dies."""
        from filelock import FileLock, Timeout

        try:
            held = FileLock(self.path / LOCK, blocking=False).acquire()
        except Timeout as error:
            raise ZooError(f"Another process is working in {self.path}. Wait for it, or stop it.") from error
        except OSError as error:
            raise self._unwritable(error) from error
        with held:
            for leftover in list(self.path.glob("**/.partial-*")):
                shutil.rmtree(leftover)
            yield

    def _unwritable(self, error: OSError) -> ZooError:
        return ZooError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out.")

    def drop_checkpoints(self) -> None:
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def write(self, name: str, content: str | bytes) -> None:
        write_whole(self.path / name, content)

    def read(self, name: str, record: type[Record]) -> Record:
        path = self.path / name
        if not path.is_file():
            if (self.path / "run.json").exists() and not self.result.exists():
                raise ZooError(f"{self.path} has not finished. Run: zoo resume {shlex.quote(str(self.path))}")
            raise ZooError(
                f"{self.path} is not a run folder: it has no {name}. Give one that `zoo run` printed."
            )
        try:
            content = json.loads(path.read_bytes())
            if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
                raise ZooError(
                    f"{path} has format {content['format']}, which needs a newer gzsl-zoo. Upgrade it."
                )
            return record.model_validate(content)
        except ValueError as error:
            raise ZooError(f"{path} is damaged ({str(error).splitlines()[0]}). Copy it again.") from error


def _is_ours(path: Path) -> bool:
    return path.name == LOCK or path.name.startswith(".partial-")
