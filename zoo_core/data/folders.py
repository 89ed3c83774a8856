"""Photos in a user's folders."""

from pathlib import Path

from zoo_core.interfaces.errors import ZooError, extra, some
from zoo_core.interfaces.photos import SUFFIXES, ahead, open_photo

LITTER = {"thumbs.db", "desktop.ini", "__macosx", "icon\r"}  # what operating systems leave in folders
UNREAD = {".heic", ".heif", ".cr2", ".nef", ".arw", ".dng", ".psd", ".svg"}


def is_litter(path: Path) -> bool:
    return path.name.startswith(".") or path.name.lower() in LITTER


def photos_under(folder: Path, problems: list[str], notes: list[str]) -> list[Path]:
    """Every photo at any depth, in the order of their names. Other files are noted, never passed over."""
    photos, others, seen = list[Path](), list[Path](), set[Path]()

    def walk(place: Path) -> None:
        if place.resolve() in seen:  # a link back to a folder above
            return
        seen.add(place.resolve())
        for path in sorted(place.iterdir()):
            if is_litter(path):
                continue
            if path.is_dir():
                walk(path)
            else:
                (photos if path.suffix.lower() in SUFFIXES else others).append(path)

    walk(folder)
    if unread := [path for path in others if path.suffix.lower() in UNREAD]:
        problems.append(f"These photos are in a format that is not read; save them as JPEG: {some(unread)}.")
    if rest := [path for path in others if path.suffix.lower() not in UNREAD]:
        notes.append(f"These files are not photos, and are left out: {some(rest)}.")
    return photos


def unreadable(photos: list[Path]) -> list[str]:
    """A message for each photo that cannot be decoded."""
    extra("PIL", "images")

    def fault(path: Path) -> str | None:
        try:
            open_photo(path, enough=1)
        except ZooError as error:
            return str(error)
        return None

    return [message for message in ahead(fault, photos) if message]
