"""`zoo data fetch`, `add` and `check`."""

from collections.abc import Sequence
from pathlib import Path

from zoo_core.data.catalogue import named
from zoo_core.data.catalogue.store import Store
from zoo_core.data.catalogue.xlsa import semantics_in
from zoo_core.data.load import is_photo_folder, load_dataset, locate
from zoo_core.data.summary import Report, describe
from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.catalogue import DatasetEntry, catalogue
from zoo_core.registry.plugins import Registry


def _store(name: str, data_dir: str | Path | None) -> Store:
    entry = catalogue().find(name)
    if entry is None:
        raise ZooError(f"No data set is called '{name}'. {suggest(name, catalogue().datasets)}")
    return Store(entry, data_dir)


def fetch_data(
    name: str,
    *,
    semantics: str | None = None,
    images: bool = False,
    data_dir: str | Path | None = None,
    progress: Progress | None = None,
) -> list[Report]:
    """Download a named data set's features, class vectors and, if asked, photos; then check it."""
    store = _store(name, data_dir)
    if store.entry.files:
        named.fetch(store, store.files_for(semantics), progress or Progress())
        if images:
            named.fetch_photos(store, progress or Progress())
    return _check(store.entry, data_dir)


def add_data(
    name: str, source: str | Path, *, data_dir: str | Path | None = None, progress: Progress | None = None
) -> list[Report]:
    """Take a named data set's files or photos from an archive, folder or file that you have, and check it."""
    store, source = _store(name, data_dir), Path(source).expanduser()
    if not store.entry.files:
        raise ZooError(f"{store.entry.name} is built in, and takes no files.")
    if not source.exists():
        raise ZooError(f"There is no file or folder at {source}.")
    named.add_any(store, source, progress or Progress())
    return _check(store.entry, data_dir)


def check_data(
    dataset: str | Path,
    *,
    semantics: str | None = None,
    feature_file: str | Sequence[str] = (),
    data_dir: str | Path | None = None,
) -> list[Report]:
    """Read a data set whole and describe it, once for each split file. Nothing is downloaded."""
    return _check(
        dataset, data_dir, semantics, [feature_file] if isinstance(feature_file, str) else feature_file
    )


def _check(
    dataset: str | Path | DatasetEntry,
    data_dir: str | Path | None,
    semantics: str | None = None,
    files: Sequence[str] = (),
) -> list[Report]:
    registry = Registry()
    found = locate(dataset, registry)
    folder = found if isinstance(found, Path) else None
    if isinstance(found, DatasetEntry) and found.files:
        store = Store(found, data_dir)
        if missing := store.missing(store.files_for(semantics, files)):
            raise ZooError(
                named.by_hand(store, named.downloads_for(store, missing), "`zoo data fetch` downloads them.")
            )
        folder = store.folder
    if isinstance(found, Path) and is_photo_folder(found):
        from zoo_core.data.importer.plan import ImportConfig, Plan

        return [Plan(ImportConfig(images=found)).report()]
    every = {} if semantics or folder is None else semantics_in(folder)
    kinds: list[str | None] = [name for name, each in every.items() if each.variable == "att"]
    reports = [
        describe(load_dataset(dataset, kind, data_dir, feature_file=files, registry=registry))
        for kind in kinds or [semantics]
    ]
    if further := [name for name in every if name not in kinds]:
        reports[0]["notes"].append(
            f"The split files hold further class vectors, for --semantics: {', '.join(further)}."
        )
    return reports
