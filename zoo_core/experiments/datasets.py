"""`zoo data fetch`, `add` and `check`."""

from pathlib import Path
from typing import Any

from zoo_core.data import named
from zoo_core.data.dataset import Dataset
from zoo_core.data.load import has_photos, load_dataset, locate
from zoo_core.data.store import Store
from zoo_core.data.xlsa import semantics_in
from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.catalogue import DatasetEntry, catalogue
from zoo_core.registry.plugins import Registry

Report = dict[str, Any]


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
    return check_data(store.entry.name, data_dir=data_dir)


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
    return check_data(store.entry.name, data_dir=data_dir)


def check_data(
    dataset: str | Path, *, semantics: str | None = None, data_dir: str | Path | None = None
) -> list[Report]:
    """Read a data set whole and describe it, once for each kind of class vector. Nothing is downloaded."""
    found = locate(dataset, Registry())
    folder = found if isinstance(found, Path) else None
    if isinstance(found, DatasetEntry) and found.files:
        store = Store(found, data_dir)
        if missing := store.missing(store.files_for(semantics)):
            raise ZooError(
                named.by_hand(store, named.downloads_for(store, missing), "`zoo data fetch` downloads them.")
            )
        folder = store.folder
    kinds: list[str | None] = [] if semantics or folder is None else list(semantics_in(folder))
    return [describe(load_dataset(dataset, kind, data_dir)) for kind in kinds or [semantics]]


def describe(data: Dataset) -> Report:
    held = data.validation_classes
    return {
        **{key: getattr(data, key) for key in ("name", "location", "semantics", "version", "counts")},
        "features": data.features.shape[1],
        "attributes": data.class_vectors.shape[1],
        "validation_classes": None if held is None else len(held),
        "photos": has_photos(data),
        "backbone": data.origin.get("backbone"),
        "text_model": data.origin.get("text_model"),
        "fingerprints": data.fingerprints,
        "notes": data.notes,
    }
