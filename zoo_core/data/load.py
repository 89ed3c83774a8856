"""From what follows `--dataset` to a `Dataset`."""

from dataclasses import replace
from pathlib import Path

from zoo_core.data.dataset import Dataset
from zoo_core.data.images import FOLDER, match
from zoo_core.data.imported import is_imported, read_imported
from zoo_core.data.named import fetch, read_named
from zoo_core.data.shapes import make_shapes, shape_photos
from zoo_core.data.store import Store
from zoo_core.data.xlsa import read_folder
from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.catalogue import DatasetEntry, catalogue


def locate(dataset: str | Path) -> DatasetEntry | Path:
    """A name in the catalogue wins over a folder of that name; `./SUN` is the folder."""
    if isinstance(dataset, str) and (entry := catalogue().find(dataset)):
        return entry
    path = Path(dataset).expanduser()
    if path.is_file():
        raise ZooError(f"{dataset} is a file. Give the data set's folder, or see `zoo data add --help`.")
    if not path.is_dir():
        hint = suggest(str(dataset), catalogue().datasets)
        raise ZooError(f"'{dataset}' is neither a folder nor the name of a data set. {hint}")
    return path


def name_of(dataset: str | Path) -> str:
    found = locate(dataset)
    return found.resolve().name if isinstance(found, Path) else found.name


def load_dataset(
    dataset: str | Path,
    semantics: str | None = None,
    data_dir: str | Path | None = None,
    progress: Progress | None = None,
    input: str = "features",
) -> Dataset:
    """Read a folder, or a named data set, whose features are downloaded first if need be."""
    found, store = locate(dataset), None
    if isinstance(found, Path):
        data = read_imported(found, semantics) if is_imported(found) else read_folder(found, semantics)
    elif found.name == "shapes":
        if semantics not in (None, "att"):
            raise ZooError("shapes has attributes only. Leave out --semantics.")
        data = make_shapes()
    else:
        store = Store(found, data_dir)
        fetch(store, store.files_for(semantics), progress or Progress())
        data = read_named(store, semantics)
    return replace(data, photos=Photos.at(_photo_paths(data, store))) if input == "images" else data


def has_photos(data: Dataset) -> bool:
    return data.version == "synthetic" or bool(data.image_files and (Path(data.location) / FOLDER).is_dir())


def _photo_paths(data: Dataset, store: Store | None) -> list[Path]:
    if data.version == "synthetic":
        return shape_photos()
    folder = Path(data.location) / FOLDER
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
    return match(data.image_files, folder)
