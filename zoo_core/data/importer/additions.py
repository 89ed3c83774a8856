"""Classes that are added to a trained model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.imported import BACKBONE_FOLDER
from zoo_core.data.importer.classes import Wanted, read_classes
from zoo_core.data.importer.prompts import cleaned, embed_classes
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.words import key_of
from zoo_core.data.limits import excess
from zoo_core.interfaces.errors import ZooError, refuse, some
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.texts import embed_descriptions

Given = str | Path | Sequence[str | Path] | Mapping[str, Any]


def new_classes(
    given: Given,
    known: list[str],
    vectors: np.ndarray,
    origin: dict[str, Any],
    folder: Path,
    progress: Progress,
) -> tuple[list[str], np.ndarray]:
    """The names and vectors of those classes in files or a mapping that a model does not have yet.

    `origin` says how the model's own vectors were made, and `folder` has its backbone. Classes that it has may be
    listed again, unchanged.
    """
    reading = Reading(flags=False)
    text_model, tower, width = origin.get("text_model"), origin.get("tower"), vectors.shape[1]
    places = {key_of(name): place for place, name in enumerate(known)}
    if isinstance(given, Mapping):
        names, texts, found = _from_mapping(given, width)
    else:
        paths = list(map(Path, [given] if isinstance(given, str | Path) else given))
        wanted = Wanted(places, bool(text_model), origin.get("attributes"), width, lambda _: bool(tower))
        table = read_classes(paths, wanted, reading)
        names, texts, found = table.names, table.descriptions, table.values
        if tower and found.shape[1] != width:
            texts = texts or [[] for _ in names]
        elif texts is None and found.shape[1] != width:
            reading.problems.append(
                f"{table.path} has {found.shape[1]} attributes, and the model's classes have {width}."
            )
        elif texts is None and bool(table.attributes) != bool(origin.get("attributes")):
            reading.notes.append(
                f"Only one of the model and {table.path} names its attributes, so they are taken in order."
            )
    if texts and not (text_model or tower):
        reading.problems.append(
            f"The model's classes are described by {width} attributes, not by text. Give attributes."
        )
    elif texts and text_model and not all(texts):
        reading.problems.append(
            f"The model's classes are described to {text_model}. Give each a description."
        )
    new = [place for place, name in enumerate(names) if key_of(name) not in places]
    refuse("No class was added", reading.problems + excess((len(known) + len(new), width), "classes"))
    for note in reading.notes:
        progress.say(note)
    if texts and tower:
        found = _by_tower(names, texts, known, vectors, tower["prompts"], folder, progress)
    elif texts and text_model:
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


def _by_tower(
    names: list[str],
    texts: list[list[str]],
    known: list[str],
    vectors: np.ndarray,
    prompts: list[str],
    folder: Path,
    progress: Progress,
) -> np.ndarray:
    """A class that the model has, and that is only named, keeps its vector."""
    from zoo_core.data.photos.hub import HubModel

    own = {key_of(name): place for place, name in enumerate(known)}
    places = [own.get(key_of(name), -1) for name in names]
    every = known + [name for name, place in zip(names, places, strict=True) if place < 0]
    clean = dict(zip(map(key_of, every), cleaned(every), strict=True))
    found = vectors[places]
    if due := [row for row, place in enumerate(places) if place < 0 or texts[row]]:
        model, words = HubModel.saved(folder / BACKBONE_FOLDER), [clean[key_of(names[row])] for row in due]
        found[due] = embed_classes(model, words, [texts[row] for row in due], prompts, progress)
    return found


def texts_in(given: Mapping[Any, Any]) -> list[list[str]] | None:
    """Each class's descriptions, if the values are texts or lists of them. None or "" stands for the name alone."""
    values = [[each or ""] if each is None or isinstance(each, str) else each for each in given.values()]
    if all(isinstance(each, list | tuple) and all(isinstance(text, str) for text in each) for each in values):
        return [sorted(filter(None, each)) for each in values]
    return None


def _from_mapping(
    given: Mapping[str, Any], width: int
) -> tuple[list[str], list[list[str]] | None, np.ndarray]:
    if texts := texts_in(given):
        return list(map(str, given)), texts, np.zeros(0, dtype=np.float32)
    values = list(given.values())
    if any(np.shape(each) != (width,) for each in values):
        raise ZooError(f"Each new class needs a vector of {width} numbers.")
    found = np.array(values, dtype=np.float32)
    refuse(
        "No class was added", [] if np.isfinite(found).all() else ["The new vectors hold NaN or infinity."]
    )
    return list(map(str, given)), None, found
