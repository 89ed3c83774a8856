"""From what follows `--dataset` to a `Dataset`."""

from pathlib import Path

from zoo_core.data.dataset import Dataset
from zoo_core.data.named import fetch, read_named
from zoo_core.data.shapes import make_shapes
from zoo_core.data.store import Store
from zoo_core.data.xlsa import read_folder
from zoo_core.interfaces.errors import ZooError, suggest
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
) -> Dataset:
    """Read a folder, or a named data set, which is downloaded first if need be."""
    found = locate(dataset)
    if isinstance(found, Path):
        return read_folder(found, semantics)
    if found.name == "shapes":
        if semantics not in (None, "att"):
            raise ZooError("shapes has attributes only. Leave out --semantics.")
        return make_shapes()
    store = Store(found, data_dir)
    fetch(store, store.files_for(semantics), progress or Progress())
    return read_named(store, semantics)
