"""What `zoo data` says of a data set."""

from pathlib import Path
from typing import Any

from zoo_core.data.catalogue.images import FOLDER
from zoo_core.data.dataset import Dataset, vector_warnings

Report = dict[str, Any]


def has_photos(data: Dataset) -> bool:
    return data.version == "synthetic" or bool(data.image_files and photo_folder(data).is_dir())


def photo_folder(data: Dataset) -> Path:
    return Path(data.photo_folder) if data.photo_folder else Path(data.home) / FOLDER


def describe(data: Dataset) -> Report:
    held = data.validation_classes
    return {
        **{
            key: getattr(data, key)
            for key in ("name", "location", "semantics", "semantics_label", "version", "counts")
        },
        "features": data.features.shape[1],
        "feature_files": data.feature_files,
        "attributes": data.class_vectors.shape[1],
        "validation_classes": None if held is None else len(held),
        "photos": has_photos(data),
        "positions": data.origin["maps"]["shape"][1] if "maps" in data.origin else None,
        "backbone": data.origin.get("backbone"),
        "text_model": data.origin.get("text_model"),
        "prompts": data.origin.get("tower", {}).get("prompts"),
        "other_semantics": list(data.other_vectors),
        "fingerprints": data.fingerprints,
        "reading": data.reading,
        "notes": [
            *data.notes,
            *data.copy_notes(),
            *data.remarks,
            *vector_warnings(data.class_names, data.class_vectors),
        ],
    }
