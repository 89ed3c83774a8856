"""Photos in a user's folders."""

import shlex
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

from zoo_core.interfaces.errors import ZooError, extra, some
from zoo_core.interfaces.photos import SUFFIXES, Photo, ahead, open_photo

LITTER = {"thumbs.db", "desktop.ini", "__macosx", "icon\r"}  # what operating systems leave in folders
UNREAD = {".heic", ".heif", ".cr2", ".nef", ".arw", ".dng", ".psd", ".svg"}


def is_litter(path: Path) -> bool:
    return path.name.startswith(".") or path.name.lower() in LITTER


def photos_under(
    folder: Path, problems: list[str], notes: list[str], tables: Collection[Path] = ()
) -> list[Path]:
    """Every photo at any depth, in the order of their names. Other files are noted, never passed over."""
    photos, others = list[Path](), list[Path]()

    def walk(place: Path, above: tuple[Path, ...]) -> None:
        if place.resolve() in above:  # a link back to a folder above
            return
        for path in sorted(place.iterdir()):
            if is_litter(path):
                if path.is_dir() and any(
                    not is_litter(each) and each.suffix.lower() in SUFFIXES for each in path.iterdir()
                ):
                    notes.append(f"{path} is hidden, so its photos are left out. Rename it if they belong.")
            elif path.is_dir():
                walk(path, (*above, place.resolve()))
            else:
                (photos if path.suffix.lower() in SUFFIXES else others).append(path)

    walk(folder, ())
    if unread := [path for path in others if path.suffix.lower() in UNREAD]:
        problems.append(f"These photos are in a format that is not read; save them as JPEG: {some(unread)}.")
    if rest := [path for path in others if path.suffix.lower() not in UNREAD and path not in tables]:
        notes.append(f"These files are not photos, and are left out: {some(rest)}.")
    return photos


def holds_photos(folder: Path) -> bool:
    return any(path.suffix.lower() in SUFFIXES for path in islice(folder.rglob("*"), 10_000))


def way_on(folder: Path) -> str:
    """What to do with a folder of photos that was given where features are wanted. Nothing, for any other."""
    if not holds_photos(folder):
        return ""
    command = f"zoo data import OUT --images {shlex.quote(str(folder))}"
    return f" It holds photos: make a data set of them with `{command}`, then give `--dataset OUT`."


def unreadable(photos: Sequence[Photo]) -> list[str]:
    """A message for each photo that cannot be decoded."""
    extra("PIL", "images")

    def fault(path: Photo) -> str | None:
        try:
            open_photo(path, enough=1)
        except ZooError as error:
            return str(error)
        return None

    return [message for message in ahead(fault, photos) if message]
