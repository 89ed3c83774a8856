"""Labelled examples for a model that is trained already."""

from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.importer.classes import Classes
from zoo_core.data.importer.feature_rows import FeatureRows
from zoo_core.data.importer.features import places_by_name
from zoo_core.data.importer.photo_rows import PhotoRows
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.words import key_of
from zoo_core.interfaces.errors import refuse
from zoo_core.interfaces.progress import Progress


def read_examples(
    images: str | Path | None,
    features: Any,
    labels: Any,
    known: list[str],
    takes_new: bool,
    origin: dict[str, Any],
    progress: Progress,
) -> tuple[Any, list[str]]:
    """Photos' paths or a matrix, and each one's class name. Files are read and paired as an import does."""
    if not (images or isinstance(features, str | Path)) or not (
        labels is None or isinstance(labels, str | Path)
    ):
        return images or features, [] if labels is None else list(map(str, np.ravel(labels).tolist()))
    reading, table = Reading(flags=False), Path(labels).expanduser() if labels else None
    rows = (
        PhotoRows(Path(images).expanduser(), table, reading)
        if images
        else FeatureRows(Path(features).expanduser(), table)
    )
    keys = set(map(key_of, known))
    new = [name for name in rows.class_names(reading) if key_of(name) not in keys] if takes_new else []
    classes = Classes.none(Path("the model's classes")).with_names([*known, *new])
    found = rows.read(classes, reading, with_split=False)
    refuse("Nothing was updated", reading.problems)
    for note in reading.notes:
        progress.say(note)
    names = [classes.names[each] for each in found.labels]
    if isinstance(rows, PhotoRows):
        return rows.paths, names
    ours, theirs = origin.get("features"), rows.features.names
    return rows.features.values[
        :, places_by_name(ours, theirs, features) if ours and theirs else slice(None)
    ], names
