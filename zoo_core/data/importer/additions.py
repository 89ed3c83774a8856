"""Classes that are added to a trained model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.importer.classes import Wanted, read_classes
from zoo_core.data.importer.descriptions import embed_descriptions
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.words import key_of
from zoo_core.data.limits import excess
from zoo_core.interfaces.errors import ZooError, refuse, some

Given = str | Path | Sequence[str | Path] | Mapping[str, Any]


def new_classes(
    given: Given, known: list[str], vectors: np.ndarray, origin: dict[str, Any], notes: list[str]
) -> tuple[list[str], np.ndarray]:
    """The names and vectors of those classes in files or a mapping that a model does not have yet.

    `origin` says how the model's own vectors were made. Classes that it has may be listed again, unchanged.
    """
    reading = Reading(flags=False, notes=notes)
    text_model, width = origin.get("text_model"), vectors.shape[1]
    places = {key_of(name): place for place, name in enumerate(known)}
    if isinstance(given, Mapping):
        names, texts, found = _from_mapping(given, width)
    else:
        paths = list(map(Path, [given] if isinstance(given, str | Path) else given))
        table = read_classes(
            paths, Wanted(places, bool(text_model), origin.get("attributes"), width), reading
        )
        names, texts, found = table.names, table.descriptions, table.values
        if texts is None and found.shape[1] != width:
            reading.problems.append(
                f"{table.path} has {found.shape[1]} attributes, and the model's classes have {width}."
            )
        elif texts is None and bool(table.attributes) != bool(origin.get("attributes")):
            notes.append(
                f"Only one of the model and {table.path} names its attributes, so they are taken in order."
            )
    if texts and not text_model:
        reading.problems.append(
            f"The model's classes are described by {width} attributes, not by text. Give attributes."
        )
    new = [place for place, name in enumerate(names) if key_of(name) not in places]
    refuse("No class was added", reading.problems + excess((len(known) + len(new), width), "classes"))
    if texts and text_model:
        found = embed_descriptions(names, texts, text_model)
    changed = [
        name
        for name, vector in zip(names, found, strict=True)
        if key_of(name) in places and not np.allclose(vector, vectors[places[key_of(name)]], atol=1e-4)
    ]
    if changed:
        raise ZooError(
            f"The model has {some(changed)} already, with other values. Rename or remove those rows."
        )
    return [names[place] for place in new], found[new]


def _from_mapping(
    given: Mapping[str, Any], width: int
) -> tuple[list[str], list[list[str]] | None, np.ndarray]:
    values = [[each] if isinstance(each, str) else each for each in given.values()]
    if values and all(
        isinstance(each, list | tuple) and each and isinstance(each[0], str) for each in values
    ):
        return list(map(str, given)), [sorted(each) for each in values], np.zeros(0, dtype=np.float32)
    if any(np.shape(each) != (width,) for each in values):
        raise ZooError(f"Each new class needs a vector of {width} numbers.")
    found = np.array(values, dtype=np.float32)
    refuse(
        "No class was added", [] if np.isfinite(found).all() else ["The new vectors hold NaN or infinity."]
    )
    return list(map(str, given)), None, found
