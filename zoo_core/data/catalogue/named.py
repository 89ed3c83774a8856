"""Gets the catalogue's data sets into the data folder, from a download or from what the user has."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from filelock import FileLock

from zoo_core.data.catalogue.archives import members
from zoo_core.data.catalogue.download import address, download, download_path
from zoo_core.data.catalogue.images import FOLDER, unpack
from zoo_core.data.catalogue.store import FEATURES, Store
from zoo_core.data.catalogue.xlsa import Vectors, feature_paths, read_files, vectors_named
from zoo_core.data.dataset import Dataset
from zoo_core.data.matfile import read_mat
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.photos import SUFFIXES
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.catalogue import DatasetEntry, catalogue
from zoo_core.system.files import scratch, sha256


def read_named(store: Store, semantics: str | None, feature_files: Sequence[str] = ()) -> Dataset:
    """Read a data set, and say whether it is the version that the catalogue knows."""
    entry, vectors = store.entry, vectors_named(store.folder, semantics or "att")
    features = feature_paths(store.folder, feature_files)
    dataset = replace(_read(entry, features, vectors), location=str(store.folder.resolve()))
    known = {store.folder / name: file.sha256 for name, file in entry.files.items()}
    strange = [path.name for path in (*features, vectors.file) if sha256(path) != known.get(path)]
    if not strange:
        return replace(dataset, version="recognised")
    note = (
        f"This version of {entry.name} is unrecognised: {' and '.join(strange)} "
        f"{'has' if len(strange) == 1 else 'have'} the expected structure, but no hash that the catalogue knows."
    )
    if differ := [
        f"{n} {key} (expected {entry.counts[key]})"
        for key, n in dataset.counts.items()
        if n != entry.counts[key]
    ]:
        note += f" Its counts differ too: {', '.join(differ)}."
    return replace(dataset, version="unrecognised", notes=[*dataset.notes, note])


def _read(entry: DatasetEntry, features: list[Path], vectors: Vectors) -> Dataset:
    dataset = read_files(features, vectors, entry.name)
    expected = entry.counts["seen"] + entry.counts["unseen"]
    if len(dataset.class_vectors) != expected:
        raise ZooError(
            f"{vectors.file} has {len(dataset.class_vectors)} classes, but {entry.name} has {expected}. "
            "To use other data, give its folder: `--dataset PATH`."
        )
    return dataset


def fetch(store: Store, files: Collection[str], progress: Progress) -> None:
    """Download those of the files that the data folder lacks."""
    missing = store.missing(files)
    if not missing:
        return
    wanted = downloads_for(store, missing)
    lock = download_path("lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock, is_singleton=True):  # runs that start together share one download
        for name, inside in list(wanted.items()):
            if store.missing(inside):
                _fetch_one(store, name, wanted, progress)
            del wanted[name]


def downloads_for(store: Store, files: Collection[str]) -> dict[str, list[str]]:
    """The files, grouped by the download that holds them."""
    wanted: dict[str, list[str]] = {}
    for file in files:
        wanted.setdefault(store.entry.files[file].download, []).append(file)
    return wanted


def _fetch_one(store: Store, name: str, wanted: dict[str, list[str]], progress: Progress) -> None:
    with _downloaded(store, name, wanted, progress) as source:
        add(store, source, downloads_for(store, store.missing())[name])
        if absent := store.missing(wanted[name]):
            raise ZooError(f"It holds no {store.entry.name}/{absent[0]}.")


def fetch_photos(store: Store, progress: Progress) -> None:
    """Download and unpack the photos of a data set whose features are here."""
    archive = store.entry.images
    if archive is None:
        raise ZooError(
            f"No archive of {store.entry.name}'s photos is known. If you have one: {store.add_command('ARCHIVE')}"
        )
    if not (store.folder / FOLDER).is_dir():
        names = _photo_names(store)
        with _downloaded(store, archive.download, {archive.download: ["the photos"]}, progress) as source:
            if sha256(source) != archive.sha256:
                progress.say(
                    f"This version of {archive.download} is unrecognised. It is used if it has every photo."
                )
            unpack(source, names, store.folder / FOLDER, progress)
        source.unlink()


def _photo_names(store: Store) -> list[str]:
    names = read_mat(store.folder / FEATURES, ["image_files"]).get("image_files")
    if not isinstance(names, list):
        raise ZooError(
            f"{store.folder / FEATURES} has no image_files, so photos cannot be matched to its rows."
        )
    return names


def add_any(store: Store, source: Path, progress: Progress) -> None:
    """Take the data set's files from a source or, if it holds photos and none of those, its photos."""
    with members(source) as found:
        names = [path for path, _ in found]
    if any(_file_of(store.entry, path) for path in names) or not any(
        path.suffix.lower() in SUFFIXES for path in names
    ):
        add(store, source)
    elif store.missing([FEATURES]):
        raise ZooError(
            f"Photos are matched to the features' rows. First run `zoo data fetch {store.entry.name}`."
        )
    elif not (store.folder / FOLDER).is_dir():
        unpack(source, _photo_names(store), store.folder / FOLDER, progress)


@contextmanager
def _downloaded(store: Store, name: str, wanted: dict[str, list[str]], progress: Progress) -> Iterator[Path]:
    import requests

    try:
        yield download(name, progress)
    except requests.RequestException as error:
        status = error.response.status_code if error.response is not None else None
        cause = f"the server answered {status}" if status else "no connection, or it broke off"
        kept = " Run again, and it goes on from there." if download_path(f"{name}.part").exists() else ""
        raise ZooError(by_hand(store, wanted, f"The download failed: {cause}.{kept}")) from error
    except ZooError as error:
        download_path(name).unlink()  # so that the next try does not meet the same bad copy
        raise ZooError(by_hand(store, wanted, f"The download was of no use. {error}")) from error


def by_hand(store: Store, wanted: dict[str, list[str]], cause: str) -> str:
    lines = [f"Files of {store.entry.name} are missing from {store.root}. {cause}"]
    for name, files in wanted.items():
        lines += [
            f"It needs {' and '.join(files)}, from {address(name)}",
            f"With that file at hand: {store.add_command(name)}",
        ]
    return "\n".join(lines)


def add(store: Store, source: Path, only: Collection[str] | None = None) -> None:
    """Copy the data set's files from an archive, a folder or a single file.

    Nothing lands before it has been read and found sound, and no file already there is replaced.
    """
    with scratch(store.root) as folder:
        with members(source) as found:
            for path, opener in found:
                file = _file_of(store.entry, path)
                if file is None or (only and file not in only):
                    continue
                if (folder / file).exists():
                    raise ZooError(f"{source} holds more than one {file}. Give the folder of the one to use.")
                with opener() as content, (folder / file).open("wb") as copy:
                    shutil.copyfileobj(content, copy, 1 << 20)
        new = sorted(path.name for path in folder.iterdir())
        if not new:
            raise ZooError(
                f"{source} holds none of {store.entry.name}'s files: {', '.join(store.entry.files)}."
            )
        try:
            _vet(store, folder, new)
        except ZooError as error:
            raise ZooError(str(error).replace(f"{folder}/", f"{source}: ")) from error
        store.folder.mkdir(exist_ok=True)
        for file in store.missing(new):
            (folder / file).replace(store.folder / file)


def _file_of(entry: DatasetEntry, path: PurePosixPath) -> str | None:
    """Which of the data set's files this is. One in another data set's folder is none of them."""
    folder = path.parent.name.lower()
    others = {name.lower() for name in catalogue().datasets if name != entry.name} | {"imagenet"}
    return path.name.lower() if path.name.lower() in entry.files and folder not in others else None


def _vet(store: Store, folder: Path, new: list[str]) -> None:
    for file in new:
        old = store.folder / file
        if old.exists() and sha256(old) != sha256(folder / file):
            raise ZooError(
                f"{old} is there already, and differs. Remove it first, or use another --data-dir."
            )
    at_hand = {file: (folder if file in new else store.folder) / file for file in store.entry.files}
    at_hand = {file: path for file, path in at_hand.items() if path.exists()}
    if FEATURES not in at_hand or len(at_hand) < 2:
        raise ZooError(
            f"{folder}/{new[0]} cannot be checked alone. "
            f"First add the archive or folder that holds both {FEATURES} and att_splits.mat."
        )
    for file, path in at_hand.items():
        if file != FEATURES:
            _read(store.entry, [at_hand[FEATURES]], Vectors("att", path))
