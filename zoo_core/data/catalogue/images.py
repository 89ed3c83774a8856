"""A benchmark's photos: taking them from its archive, and matching them to the feature file's rows."""

import shutil
from pathlib import Path, PurePosixPath

from zoo_core.data.catalogue.archives import members
from zoo_core.interfaces.errors import ZooError, some
from zoo_core.interfaces.photos import SUFFIXES
from zoo_core.interfaces.progress import Progress
from zoo_core.system.files import staged

FOLDER = "images"


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.replace("\\", "/").lower()).parts


def endings(names: list[str]) -> list[tuple[str, ...]]:
    """Each listed path's shortest ending that tells it from the other listed paths.

    Feature files list the paths of their author's machine, of which only the ends mean anything.
    """
    paths = [_parts(name) for name in names]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return [path[-depth:] for path in paths]


def match(names: list[str], folder: Path) -> list[Path]:
    """The file under `folder` for each listed path."""
    wanted = endings(names)
    found: dict[tuple[str, ...], list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in SUFFIXES:
            found.setdefault(_parts(str(path))[-len(wanted[0]) :], []).append(path)
    if absent := ["/".join(ending) for ending in wanted if ending not in found]:
        raise ZooError(
            f"{folder} lacks {len(absent)} of the {len(names)} photos: {some(absent)}. Copy them there."
        )
    if twins := [path for ending in wanted if len(found[ending]) > 1 for path in found[ending]]:
        raise ZooError(f"Several photos match one row of the features: {some(twins)}. Keep one of each.")
    return [found[ending][0] for ending in wanted]


def unpack(source: Path, names: list[str], folder: Path, progress: Progress) -> None:
    """Copy the listed photos from an archive or a folder. `folder` appears once all of them are there."""
    wanted = set(endings(names))
    depth = len(next(iter(wanted)))
    if any(part in ("..", "/") or ":" in part for ending in wanted for part in ending):
        raise ZooError("The feature file's image_files do not end in plain names. Fetch that file again.")
    with (
        staged(folder) as staging,
        members(source) as found,
        progress.task("unpacking", len(wanted), "photos") as advance,
    ):
        for path, opener in found:
            if (ending := _parts(str(path))[-depth:]) in wanted:
                wanted.remove(ending)
                target = staging.joinpath(*ending)
                target.parent.mkdir(parents=True, exist_ok=True)
                with opener() as content, target.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                advance(1)
        if wanted:
            absent = sorted("/".join(ending) for ending in wanted)
            raise ZooError(
                f"{source} lacks {len(absent)} of the data set's photos: {some(absent)}. Use its full archive."
            )
