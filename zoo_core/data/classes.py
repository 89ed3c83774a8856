"""A user's table of classes: names, roles, and attributes or descriptions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.tables import NAMES, Table, heading_of, is_identifier, key_of, to_number
from zoo_core.interfaces.errors import ZooError, extra, refuse, some

TEXTS = ("description", "descriptions", "text", "sentence")
REMARKS = ("remark", "remarks", "note", "notes", "comment", "comments")
ROLES = {
    "seen": "seen",
    "train": "seen",
    "unseen": "unseen",
    "test": "unseen",
    "val": "val",
    "validation": "val",
}
TEXT_MODEL = "sentence-transformers/all-mpnet-base-v2"


@dataclass(frozen=True)
class Classes:
    """In the order of their names, so that the order of a table's rows decides nothing."""

    path: Path
    names: list[str]
    roles: list[str] | None
    attributes: list[str]
    values: np.ndarray
    descriptions: list[str] | None
    notes: list[str] = field(default_factory=list)

    def vectors(self, text_model: str | None) -> np.ndarray:
        return (
            self.values
            if self.descriptions is None
            else embed_texts(self.descriptions, text_model or TEXT_MODEL)
        )


def read_classes(path: Path, problems: list[str], prefer_text: bool = False) -> Classes:
    """Faults in single rows and cells are added to `problems`, so that they can be reported together."""
    table = Table.read(path, (*NAMES, "role"))
    role, name = table.column("role"), table.column(*NAMES)
    wordy = [
        place
        for place in range(len(table.header))
        if place != role and _is_text([row[place] for row in table.rows[:200]])
    ]
    text = next(
        (place for place in wordy if heading_of(table.header[place]) in TEXTS), None
    )  # an attribute can be `text`
    flag = None if role is not None else table.column("unseen", "seen")
    if name is not None and flag is not None:
        role, table = flag, _with_roles(table, flag)
    if name is None:
        name = (wordy or [0])[0]
        if (
            table.column(*ROLES) is not None
            or sum(to_number(cell) is not None for cell in table.header) >= len(table.header) / 2
        ):
            raise ZooError(
                f"{path} seems to have no header. Add a first row: class, then each attribute's name."
            )
    if text is None and len(table.header) == 2 + (role is not None):
        text = next(
            (place for place in wordy if place != name and heading_of(table.header[place]) not in REMARKS),
            None,
        )
    others = [place for place in range(len(table.header)) if place not in (name, role, text)]
    columns = [place for place in others if not _is_aside(table.header[place], table.cells(place))]
    aside = [f"'{table.header[place]}'" for place in others if place not in columns and table.header[place]]
    notes = [f"{path}: these columns are not attributes, and are left out: {some(aside)}."] if aside else []
    if prefer_text and text is None:
        raise ZooError(f"{path} has no `description` column for a text model to read. Add one.")
    if text is None and not columns:
        raise ZooError(
            f"{path} says nothing about its classes. Add a column for each attribute, or a `description`."
        )
    if text is not None and columns and not prefer_text:
        notes.append(
            f"{path} has attributes and descriptions. The attributes are used; --text-model uses the text."
        )
        text = None
    if text is not None:
        columns = []
    problems += [
        f"{path}: the column '{table.header[place]}' holds text. Remove it, or give each of its values a yes/no column."
        for place in columns
        if place in wordy
    ]
    columns = [place for place in columns if place not in wordy]

    names, attributes = table.cells(name), [table.header[place] for place in columns]
    for what, column in (("class name", name), ("description", text)):
        empty = [
            line
            for line, row in zip(table.lines, table.rows, strict=True)
            if column is not None and not row[column]
        ]
        problems += [f"{path}, line {some(empty)}: the {what} is empty."] if empty else []
    roles = None if role is None else [ROLES.get(key_of(cell), "") for cell in table.cells(role)]
    for line, row, found in zip(table.lines, table.rows, roles or [], strict=False):
        if not found and role is not None:
            problems.append(
                f"{path}, line {line}: the role is '{row[role]}', and must be seen, unseen or val."
            )
    for places in _repeats(names):
        both = roles and {"seen", "unseen"} <= {roles[place] for place in places}
        cause = "is both seen and unseen" if both else "is listed more than once"
        problems.append(
            f"{path}, lines {some([table.lines[each] for each in places])}: '{names[places[0]]}' {cause}."
        )
    problems += [
        f"{path} has two columns called '{attributes[places[0]]}'." for places in _repeats(attributes)
    ]

    values = table.numbers(columns, problems)
    order = sorted(range(len(names)), key=lambda place: key_of(names[place]))
    return Classes(
        path,
        [names[place] for place in order],
        roles and [roles[place] for place in order],
        attributes,
        values[order],
        None if text is None else [table.rows[place][text] for place in order],
        notes,
    )


def _with_roles(table: Table, column: int) -> Table:
    """The table with a yes/no column called `unseen` or `seen` spelt out as roles."""
    words = (
        {1.0: "unseen", 0.0: "seen"}
        if heading_of(table.header[column]) == "unseen"
        else {1.0: "seen", 0.0: "unseen"}
    )
    spelt = (words.get(to_number(cell), cell) for cell in table.cells(column))  # type: ignore[arg-type]
    return replace(
        table,
        rows=[[*row[:column], role, *row[column + 1 :]] for row, role in zip(table.rows, spelt, strict=True)],
    )


def _is_aside(heading: str, cells: list[str]) -> bool:
    """Whether a column holds remarks, or a name or a number for each row. Left in, a number would drown the attributes."""
    if heading_of(heading) in REMARKS or not (heading or any(cells)):
        return True
    distinct = len(set(cells)) == len(cells) and not any(
        "." in cell and to_number(cell) is not None for cell in cells
    )
    counts = (
        len(cells) >= 10
        and distinct
        and cells in ([str(start + row) for row in range(len(cells))] for start in (0, 1))
    )
    return counts or (distinct and (is_identifier(heading) or heading_of(heading) in NAMES))


def _is_text(cells: list[str]) -> bool:
    words = [cell for cell in cells if cell and to_number(cell) is None and to_number(cell, ",") is None]
    return len(words) > len(cells) / 2


def _repeats(names: list[str]) -> list[list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(key_of(name), []).append(place)
    return [found for name, found in places.items() if name and len(found) > 1]


def embed_texts(texts: list[str], model: str) -> np.ndarray:
    """A unit vector for each text."""
    library = extra("sentence_transformers", "text")
    try:
        encoder = library.SentenceTransformer(model, device="cpu")
    except Exception as error:  # the hub's client and transformers each have their own
        cause = " ".join(str(error).split())[:200]
        raise ZooError(
            f"The text model {model} could not be loaded ({cause}). Check its name, or give a folder."
        ) from error
    return encoder.encode(texts, normalize_embeddings=True, show_progress_bar=False).astype(np.float32)


def new_classes(
    given: str | Path | Mapping[str, Any],
    known: list[str],
    vectors: np.ndarray,
    origin: dict[str, Any],
    notes: list[str],
) -> tuple[list[str], np.ndarray]:
    """The names and vectors of those classes in a table or mapping that a model does not have yet.

    `origin` says how the model's own vectors were made. Classes that it has may be listed again, unchanged.
    """
    problems: list[str] = []
    text_model, attributes, width = origin.get("text_model"), origin.get("attributes"), vectors.shape[1]
    if isinstance(given, Mapping):
        names, values = list(map(str, given)), list(given.values())
        texts = values if all(isinstance(value, str) for value in values) else None
        if texts is None and any(np.shape(value) != (width,) for value in values):
            raise ZooError(f"Each new class needs a vector of {width} numbers.")
        found = np.array([] if texts else values, dtype=np.float32)
        problems += [] if np.isfinite(found).all() else ["The new vectors hold NaN or infinity."]
    else:
        table = read_classes(Path(given), problems, prefer_text=bool(text_model))
        names, texts, found = table.names, table.descriptions, table.values
        keys = list(map(key_of, table.attributes))
        if texts is None and attributes:
            absent = [name for name in attributes if key_of(name) not in keys]
            strays = [name for name in table.attributes if key_of(name) not in set(map(key_of, attributes))]
            problems += [f"{given} lacks the attributes {some(absent)}."] if absent else []
            problems += [f"{given} has attributes that the model does not: {some(strays)}."] if strays else []
            found = found[:, [keys.index(key_of(name)) for name in attributes if name not in absent]]
        elif texts is None and len(keys) != width:
            problems.append(f"{given} has {len(keys)} attributes, and the model's classes have {width}.")
        elif texts is None:
            notes.append(
                f"The model knows no names for its attributes, so the columns of {given} are taken in order."
            )
        notes += table.notes
    if texts and not text_model:
        problems.append(
            f"The model's classes are described by {width} attributes, not by text. Give attributes."
        )
    refuse("No class was added", problems)
    if texts and text_model:
        found = embed_texts(texts, text_model)
    places = {key_of(name): place for place, name in enumerate(known)}
    new = [place for place, name in enumerate(names) if key_of(name) not in places]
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


def vector_warnings(names: list[str], vectors: np.ndarray) -> list[str]:
    """Classes that no method can tell from each other, or from nothing."""
    empty = [name for name, vector in zip(names, vectors, strict=True) if not vector.any()]
    warnings = (
        [f"Warning: these classes' vectors are all zero, and so say nothing: {some(empty)}."] if empty else []
    )
    twins: dict[bytes, list[str]] = {}
    for name, vector in zip(names, vectors + 0.0, strict=True):  # adding 0 makes -0 into 0
        twins.setdefault(vector.tobytes(), []).append(name)
    groups = [" = ".join(group) for group in twins.values() if len(group) > 1]
    return warnings + (
        [f"Warning: these classes have the same vector, and cannot be told apart by it: {some(groups)}."]
        if groups
        else []
    )
