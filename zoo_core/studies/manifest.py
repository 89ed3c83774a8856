"""`sweep.json`: an entry for each run that any sweep has asked of a folder, and what the latest one read."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from zoo_core.interfaces.errors import some
from zoo_core.runs import MANIFEST
from zoo_core.system.files import write_whole

FORMAT = 1
Entry = dict[str, Any]


def read_manifest(folder: Path) -> dict[str, Any]:
    """Empty if there is none to go by. The runs' own folders hold everything that matters."""
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        content = None
    sound = isinstance(content, dict) and content.get("format") == FORMAT
    return {"entries": [], "read": [], "stamp": "", "latest": 0, "sources": {}} | (content if sound else {})


def asked_for(entry: Entry, flags: bool = True) -> tuple[Any, ...]:
    """What makes two entries the same request. `flags` is a hash of those that a sweep's runs share."""
    return (
        *(entry[key] for key in ("method", "dataset", "variant", "seed")),
        *([entry.get("family"), entry.get("flags")] * flags),
    )


def write_manifest(
    folder: Path, entries: list[Entry], stamp: str, read: list[Path], sources: dict[str, dict[str, str]]
) -> None:
    """Other sweeps' entries stay, but for those that these replace."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".sweep.lock"):
        before, ours = (
            read_manifest(folder),
            {asked_for(entry, flags) for entry in entries for flags in (True, False)},
        )
        others = [each for each in before["entries"] if asked_for(each, "flags" in each) not in ours]
        codes = {each.get("code") for each in others}
        sources = {code: each for code, each in before["sources"].items() if code in codes} | sources
        content = {"format": FORMAT, "stamp": stamp, "read": list(map(str, read)), "latest": len(entries)}
        write_whole(
            folder / MANIFEST,
            json.dumps(content | {"entries": entries + others, "sources": sources}, indent=1),
        )


def restarts(folder: Path, entries: list[Entry], sources: dict[str, dict[str, str]]) -> list[str]:
    """Why runs that the folder has begun or finished are started anew."""
    before = read_manifest(folder)
    earlier, causes = {asked_for(each): each for each in before["entries"]}, dict[str, int]()
    for entry in entries:
        old = earlier.get(asked_for(entry))
        if (
            old
            and old["run"]
            and entry["run"]
            and (folder / old["run"]).exists()
            and not (folder / entry["run"]).exists()
        ):
            changed = [what for what in ("recipe", "data") if old[what] != entry[what]]
            was, now = before["sources"].get(old["code"], {}), sources[entry["code"]]
            if old["code"] != entry["code"] and "recipe" not in changed:
                changed.append(
                    f"code ({some(sorted(name for name in was | now if was.get(name) != now.get(name)))})"
                )
            cause = " and ".join(changed)
            causes[cause] = causes.get(cause, 0) + 1
    return [
        f"The {cause} changed, so {count} of the runs start anew. The earlier ones stay."
        for cause, count in causes.items()
    ]


def stamp_of(asked: str, paths: Iterable[Path]) -> str:
    """Changes if any of these files does, or any under these folders, or if a link on the way points elsewhere."""
    digest, seen = hashlib.sha256(asked.encode()), set[str]()
    for file in (each for path in paths for each in _files_under(path, seen)):
        facts = file.stat() if file.is_file() else None
        times = facts and (facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
        digest.update(repr((str(file), times or os.path.realpath(file))).encode())
    return digest.hexdigest()


def _files_under(path: Path, seen: set[str]) -> Iterator[Path]:
    yield path
    if path.is_dir() and (real := os.path.realpath(path)) not in seen:
        seen.add(real)
        for each in sorted(path.iterdir()):
            yield from _files_under(each, seen)
