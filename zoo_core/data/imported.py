"""The folder that `zoo data import` writes: `dataset.json`, `arrays.safetensors` and any photos or maps."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from zoo_core.data.dataset import SPLITS, Dataset
from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.system.files import link, usual_mode

FORMAT = 1
CARD, ARRAYS, BACKBONE = "dataset.json", "arrays.safetensors", "backbone.safetensors"
MAPS = "maps.npy"
BACKBONE_FOLDER = "backbone"  # in place of that file, for one from transformers
_ARRAYS = ("features", "labels", "class_vectors", *SPLITS, "validation_classes")
_OTHER = "vectors/"
_FACTS = ("class_names", "semantics", "image_files", "origin")


def is_imported(folder: Path) -> bool:
    return (folder / CARD).exists() or (folder / ARRAYS).exists()


def lists_no_photos(folder: Path) -> bool:
    """Whether it is an import of features alone. Its arrays are not read."""
    try:
        return not json.loads((folder / CARD).read_bytes())["image_files"]
    except (OSError, ValueError, KeyError, TypeError):
        return False


def backbone_in(folder: Path) -> Path | None:
    return next((folder / name for name in (BACKBONE, BACKBONE_FOLDER) if (folder / name).exists()), None)


def write_imported(data: Dataset, folder: Path) -> None:
    arrays = {key: getattr(data, key) for key in _ARRAYS if getattr(data, key) is not None}
    arrays |= {f"{_OTHER}{name}": each for name, each in data.other_vectors.items()}
    if data.backbone:
        link(data.backbone, folder / data.backbone.name)
    with ThreadPoolExecutor(1) as pool:  # hashing takes about as long as writing
        hashed = pool.submit(lambda: data.fingerprints)
        with usual_mode(folder / ARRAYS) as path:
            save_file(arrays, path)
    card = {
        "format": FORMAT,
        "fingerprints": hashed.result(),
        "reading": data.reading,
        "class_texts": data.class_texts,
    }
    card |= {key: getattr(data, key) for key in _FACTS}
    (folder / CARD).write_text(json.dumps(card, indent=1, ensure_ascii=False), encoding="utf-8")


def read_imported(folder: Path, semantics: str | None) -> Dataset:
    path = folder / CARD
    try:
        card = json.loads(path.read_bytes())
        if card["format"] != FORMAT:
            raise ZooError(f"{path} has format {card['format']}, which needs a newer gzsl-zoo. Upgrade it.")
        facts, recorded = {key: card[key] for key in _FACTS}, card["fingerprints"]
        path = folder / ARRAYS
        arrays = load_file(path, backend="pread")
        others = {key.removeprefix(_OTHER): arrays.pop(key) for key in list(arrays) if key.startswith(_OTHER)}
        fields: dict[str, Any] = {
            **facts,
            "reading": card.get("reading", []),
            "class_texts": card.get("class_texts"),
            "other_vectors": others,
            "backbone": backbone_in(folder.resolve()),
            **arrays,
        }
        data = Dataset(name=folder.resolve().name, location=str(folder.resolve()), **fields)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise ZooError(
            f"{path} is missing or damaged ({error}). Copy it again, or import the data anew."
        ) from error
    if data.fingerprints != recorded:
        raise ZooError(f"{path} is not what was imported. Copy it again, or import the data anew.")
    data = data.with_semantics(semantics)
    refuse(f"{folder} cannot be used; import it anew", data.problems())
    return data
