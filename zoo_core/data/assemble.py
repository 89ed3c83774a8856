"""From a user's rows, classes and split to a `Dataset`. Classes match by name, never by position."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from zoo_core.data.classes import Classes
from zoo_core.data.splits import draw_share
from zoo_core.data.tables import Table, key_of
from zoo_core.interfaces.errors import ZooError, some, suggest

PLACES = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "val",
    "validation": "val",
    "valid": "val",
}
PLACES |= {"test": "test", "testing": "test", "test_seen": "test", "test_unseen": "test"}
ITEMS = ("image", "images", "photo", "file", "filename", "file name", "path", "row", "index")


def label_rows(names: list[str], classes: Classes, source: object, problems: list[str]) -> np.ndarray:
    """Each row's class number, or -1 where the table has no such class."""
    places = {key_of(name): place for place, name in enumerate(classes.names)}
    numbers = {name: places.get(key_of(name), -1) for name in dict.fromkeys(names)}
    strays = [name for name, number in numbers.items() if number < 0]
    if len(strays) == len(numbers) and all(name.isdigit() for name in strays):
        problems.append(
            f"{source} holds class numbers, and {classes.path} names. Classes match by name: write the names."
        )
    elif len(strays) == len(numbers) and {key_of(name) for name in strays} <= set(
        map(key_of, classes.attributes)
    ):
        shape = classes.values.shape
        problems.append(
            f"{classes.path} is transposed: it is {shape[0]} x {shape[1]}, with a column for each class, "
            f"and must be {shape[1]} x {shape[0]}, with a row for each."
        )
    else:
        problems += [
            f"{source} has '{name}', which has no row in {classes.path}. {suggest(name, classes.names, most=0)}".strip()
            for name in strays[:10]
        ] + ([f"{len(strays) - 10} more classes have no row in {classes.path}."] if strays[10:] else [])
    return np.array([numbers[name] for name in names], dtype=np.int64)


def class_roles(
    classes: Classes, unseen: Collection[str], labels: np.ndarray, problems: list[str]
) -> np.ndarray:
    """seen, unseen or val for each class. If nothing names the unseen ones, they are those without rows."""
    has_rows = np.isin(np.arange(len(classes.names)), labels)
    keys = [key_of(name) for name in classes.names]
    # `--unseen a,b` is two classes, unless a class has that very name.
    named = [each for name in unseen for each in ([name] if key_of(name) in keys else name.split(","))]
    problems += [
        f"--unseen names '{name}', which {classes.path} does not have. {suggest(name, classes.names, most=0)}".strip()
        for name in named
        if key_of(name) not in keys
    ]
    asked = np.isin(keys, [key_of(name) for name in named])
    roles = np.array(classes.roles or np.where(asked if named else ~has_rows, "unseen", "seen"), dtype="U6")

    def listed(which: np.ndarray) -> str:
        return some([f"'{classes.names[place]}'" for place in np.flatnonzero(which)])

    if (torn := asked & np.isin(roles, ["seen", "val"])).any():
        problems.append(
            f"{listed(torn)}: both seen (in {classes.path}) and unseen (by --unseen). Choose one."
        )
    if (bare := ~has_rows & np.isin(roles, ["seen", "val"])).any() and has_rows.any():
        problems.append(f"{listed(bare)}: seen, but with no photos or rows. Add some, or mark it as unseen.")
    if not (roles == "unseen").any() and not named:
        problems.append(
            f"No class is unseen. Add a `role` column to {classes.path}, or name some with --unseen."
        )
    return roles


def read_split(path: Path, items: list[str] | int, problems: list[str]) -> np.ndarray:
    """train, val or test for each row. `items` are the photos' paths, or else the number of feature rows."""
    table = Table.read(path, ("split", "set", *ITEMS))
    column, item = table.column("split", "set", "subset"), table.column(*ITEMS)
    count = items if isinstance(items, int) else len(items)
    if column is None or (item is None and (len(table.header) > 1 or not isinstance(items, int))):
        raise ZooError(
            f"{path} needs the columns `{'row' if isinstance(items, int) else 'image'}` and `split`."
        )
    names = [str(row) for row in range(count)] if isinstance(items, int) else items
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        for key in dict.fromkeys([key_of(name), key_of(name).rpartition("/")[2]]):
            rows.setdefault(key, []).append(row)
    places = np.full(count, "", dtype="U5")
    faults: dict[str, list[str]] = {}
    for number, (line, cells) in enumerate(zip(table.lines, table.rows, strict=True)):
        name = str(number) if item is None else cells[item]
        steps = key_of(name).replace("\\", "/").split("/")
        endings = ("/".join(steps[start:]) for start in range(max(1, len(steps) - 1)))
        found = next((rows[ending] for ending in endings if ending in rows), [])
        place = PLACES.get(key_of(cells[column]), "wrong")
        if place == "wrong":
            faults.setdefault("the split is not train, val or test", []).append(f"{line} ('{cells[column]}')")
        if len(found) != 1:
            missing = (
                "there is no such row (rows count from 0)"
                if isinstance(items, int)
                else "there is no such photo"
            )
            faults.setdefault("several photos have that name" if found else missing, []).append(
                f"{line} ('{name}')"
            )
        elif places[found[0]] not in ("", place):
            faults.setdefault("it is in another split too", []).append(f"{line} ('{name}')")
        else:
            places[found[0]] = place
    problems += [f"{path}, line {some(lines)}: {cause}." for cause, lines in faults.items()]
    if left := [names[row] for row in np.flatnonzero(places == "")]:
        problems.append(f"{path} gives no split for {some(left)}. Add a line for each.")
    return places


def split_rows(
    labels: np.ndarray,
    roles: np.ndarray,
    places: np.ndarray | None,
    names: list[str],
    seed: int,
    problems: list[str],
) -> dict[str, np.ndarray | None]:
    """A `Dataset`'s splits. With no split file, a fifth of each seen class is drawn for the test."""
    unseen = roles[labels] == "unseen"
    held = roles == "val"
    if places is None:
        rows = np.flatnonzero(~unseen)
        test = unseen.copy()
        test[draw_share(rows, labels[rows], 0.2, np.random.default_rng(seed))] = True
    else:
        test = places == "test"
        if len(leaked := np.unique(labels[unseen & np.isin(places, ["train", "val"])])):
            problems.append(
                f"The split trains on unseen classes: {some([names[each] for each in leaked])}. Mark them test."
            )
        if len(untaught := np.setdiff1d(labels[~unseen], labels[~test])):
            problems.append(
                f"The split has no training row of the seen classes {some([names[each] for each in untaught])}."
            )
        if not held.any():  # a class whose training rows are all marked val is a validation class
            held[np.setdiff1d(labels[places == "val"], labels[places == "train"])] = True
    if held.any() and (roles != "unseen").sum() - held.sum() < 2:
        problems.append(
            "Fewer than two seen classes are left beside the validation classes. Mark fewer as val."
        )
    return {
        "trainval": np.flatnonzero(~test),
        "test_seen": np.flatnonzero(test & ~unseen),
        "test_unseen": np.flatnonzero(test & unseen),
        "validation_classes": np.flatnonzero(held) if held.any() else None,
    }
