"""From what follows `--dataset` to a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo_core.data.arrays import as_matrix
from zoo_core.data.catalogue.images import match
from zoo_core.data.catalogue.named import fetch, read_named
from zoo_core.data.catalogue.shapes import make_shapes, shape_photos
from zoo_core.data.catalogue.store import Store
from zoo_core.data.catalogue.xlsa import SUFFIX, read_folder
from zoo_core.data.dataset import SPLITS, Dataset
from zoo_core.data.imported import CARD, is_imported, read_imported
from zoo_core.data.photos.folders import holds_photos
from zoo_core.data.summary import photo_folder
from zoo_core.interfaces.errors import ZooError, refuse, suggest
from zoo_core.interfaces.hooks import DataEntry
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.catalogue import DatasetEntry, catalogue
from zoo_core.registry.plugins import Registry

if TYPE_CHECKING:
    from zoo_core.interfaces.maps import MapSource


def locate(dataset: str | Path | DatasetEntry, registry: Registry) -> DatasetEntry | DataEntry | Path:
    """A registered name wins over a benchmark's folder of that name; `./SUN` is the folder."""
    if isinstance(dataset, DatasetEntry):
        return dataset
    path = Path(dataset).expanduser()
    if isinstance(dataset, str):
        plugged = (entry for name, entry in registry.datasets.items() if name.lower() == dataset.lower())
        if entry := catalogue().find(dataset) or next(plugged, None):
            if is_imported(path):
                raise ZooError(
                    f"'{dataset}' names both a built-in data set and an imported one in this folder. "
                    f"Give yours as ./{dataset}, or rename its folder."
                )
            return entry
    if path.is_file():
        raise ZooError(f"{dataset} is a file. Give the data set's folder, or see `zoo data import --help`.")
    if not path.is_dir():
        hint = suggest(str(dataset), [*catalogue().datasets, *registry.datasets]) + registry.trouble()
        raise ZooError(f"'{dataset}' is neither a folder nor the name of a data set. {hint}")
    return path


def name_of(dataset: str | Path, registry: Registry) -> str:
    found = locate(dataset, registry)
    return found.resolve().name if isinstance(found, Path) else found.name


def load_dataset(
    dataset: str | Path | DatasetEntry,
    semantics: str | None = None,
    data_dir: str | Path | None = None,
    progress: Progress | None = None,
    input: str = "features",
    feature_file: str | Sequence[str] = (),
    registry: Registry | None = None,
    maps: "MapSource | None" = None,
    device: str = "auto",
) -> Dataset:
    """Read a folder, or a named data set, whose features are downloaded first if need be.

    For the `input` "maps", those that `maps` asks for are made on `device`, unless they are stored already.
    """
    registry, store = registry or Registry(), None
    found, files = (
        locate(dataset, registry),
        [feature_file] if isinstance(feature_file, str) else feature_file,
    )
    if isinstance(found, Path):
        data = _from_folder(found, semantics, files, progress or Progress())
    elif isinstance(found, DataEntry):
        data = _from_plugin(found, registry, semantics, files)
    elif found.name == "shapes":
        if semantics not in (None, "att"):
            raise ZooError("shapes has attributes only. Set `--semantics att`.")
        data = make_shapes()
    else:
        store = Store(found, data_dir)
        fetch(store, store.files_for(semantics, files), progress or Progress())
        data = read_named(store, semantics, files)
    if files and not data.feature_folder:
        raise ZooError(f"{data.name} has one set of features. Leave out --feature-file.")
    if (
        isinstance(dataset, str)
        and not isinstance(found, Path)
        and Path(dataset).is_dir()
        and str(Path(dataset).resolve()) != data.location
    ):
        data = replace(
            data,
            notes=[
                *data.notes,
                f"This is the built-in {data.name}. For the folder of that name, give ./{dataset}",
            ],
        )
    if input == "maps":
        from zoo_core.data.maps import with_maps

        return with_maps(
            data, maps, lambda: Photos.at(photo_paths(data, store)), device, progress or Progress()
        )
    return replace(data, photos=Photos.at(photo_paths(data, store))) if input == "images" else data


def _from_folder(folder: Path, semantics: str | None, files: Sequence[str], progress: Progress) -> Dataset:
    if is_imported(folder):
        return read_imported(folder, semantics)
    if not is_photo_folder(folder):
        return read_folder(folder, semantics, files)
    from zoo_core.data.importer.plan import ImportConfig, Plan

    # It is left as it is. A second reading finds each photo's row, and the backbone, in the cache.
    data = Plan(ImportConfig(images=folder)).dataset(folder.resolve(), progress)
    return replace(data.with_semantics(semantics), photo_folder=data.location)


def is_photo_folder(folder: Path) -> bool:
    """Whether it holds photos, and no data set that the user may have meant."""
    sets = (
        path
        for pattern in (f"*{SUFFIX}", CARD)
        for depth in ("", "*/", "*/*/")
        for path in folder.glob(depth + pattern)
    )
    return not any(sets) and holds_photos(folder)


def _from_plugin(
    entry: DataEntry, registry: Registry, semantics: str | None, files: Sequence[str]
) -> Dataset:
    given = registry.imported(entry.target, "data set", entry.name.lower())()
    if isinstance(given, str | Path):
        return replace(
            _from_folder(Path(given), semantics, files, Progress()), name=entry.name, version="plugin"
        )
    heading = f"The data set '{entry.name}' of plugin '{registry.owners['data set', entry.name.lower()].name}' is unsound"
    try:
        fields: dict[str, Any] = {key: np.asarray(given[key], dtype=np.int64) for key in ("labels", *SPLITS)}
        fields |= {key: as_matrix(given[key], key) for key in ("features", "class_vectors")}
        if given.get("validation_classes") is not None:
            fields["validation_classes"] = np.unique(given["validation_classes"])
        data = Dataset(
            entry.name,
            entry.name,
            class_names=list(map(str, given["class_names"])),
            version="plugin",
            **fields,
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ZooError(
            f"{heading}: {type(error).__name__}: {error}. See `DataEntry` for what it must return."
        ) from error
    refuse(heading, data.problems())
    return data


def photo_paths(data: Dataset, store: Store | None = None) -> list[Path]:
    if data.version == "synthetic":
        return shape_photos()
    folder = photo_folder(data)
    if not data.image_files:
        raise ZooError(
            f"{data.name} does not say which photo each row is, so it can only run with `--input features`."
        )
    if not folder.is_dir():
        way = f"Put them under {folder}"
        if store and store.entry.images:  # up to 13 GB, so never without being asked
            name = store.entry.images.download
            way = f"Download them with `zoo data fetch {data.name} --images`, or add them: `{store.add_command(name)}`"
        raise ZooError(f"{data.name}'s photos are not here. {way}. `--input features` needs none.")
    if "extraction" in data.origin and all((folder / file).is_file() for file in data.image_files):
        return [folder / file for file in data.image_files]
    return match(data.image_files, folder)
