"""Which items train and which are tested."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo_core.data.importer.columns import Column
from zoo_core.data.importer.formats import read_table
from zoo_core.data.importer.pairing import Items, pair
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.table import Expected, Table
from zoo_core.data.importer.words import SPLITS, key_of
from zoo_core.data.splits import draw_share
from zoo_core.interfaces.errors import ZooError, some

# What no and yes mean under a heading. With no "is", `train` may as well be a feature, and so may a `split` of numbers.
FLAGS = dict.fromkeys(("is train", "is training", "is training image"), ("test", "train"))
FLAGS |= {"is test": ("train", "test")} | dict.fromkeys(
    ("is val", "is valid", "is validation"), ("train", "val")
)


@dataclass(frozen=True)
class Places:
    """train, val or test for each item. `asked` is whether `--split` gave them, or they came with the items."""

    source: object
    words: np.ndarray
    asked: bool = False


def split_column(table: Table, columns: list[Column], reading: Reading) -> Column | None:
    found = [each for role in ("split", "train", "test") for each in reading.given(role, columns)]
    found = found or [each for each in columns if each.holds(SPLITS) or each.word in FLAGS]
    for each in columns if not found else ():
        if (
            each.word in ("split", *SPLITS)
            and each.whole
            and set(each.keys) == {0, 1}
            and not reading.given("feature", [each])
        ):
            cause = f"'{each.name}' of {table.path} may be a split, with yes or 1 for its training or its test items."
            raise ZooError(
                reading.ask(cause, ("train", each), ("test", each), ("feature", each), ("ignore", each))
            )
    found = [each for each in found if each.word == "split"] or found
    if found[1:]:
        raise ZooError(
            reading.ask(
                f"Several columns of {table.path} hold a split.", *(("split", each) for each in found)
            )
        )
    return found[0] if found else None


def split_words(table: Table, column: Column, reading: Reading) -> np.ndarray:
    """For each of the table's rows."""
    reading.use("split", [column])
    word = next((f"is {role}" for role in ("train", "test") if reading.given(role, [column])), column.word)
    if word in FLAGS and column.kind == "number":
        words = np.select([column.numbers == 0, column.numbers == 1], FLAGS[word], "")
    else:
        meaning = {cell: SPLITS.get(key_of(cell), "") for cell in set(column.texts)}
        words = np.array([meaning[cell] for cell in column.texts])
    if len(wrong := np.flatnonzero(words == "")):
        reading.problems.append(
            f"{table.where(wrong)}: the split is '{column.texts[wrong[0]]}', and must be train, val or test."
        )
    return words


def read_split(path: Path, items: Items, reading: Reading) -> Places:
    table = read_table(path, Expected(vectors=False))
    if len(table) > items.count and table.columns[1:]:  # a line may be there twice
        rows = {
            cells: row for row, cells in enumerate(zip(*(each.texts for each in table.columns), strict=True))
        }
        table = table.take(np.array(list(rows.values())))
    columns = reading.open(table)
    column = split_column(table, columns, reading)
    if column is None or (len(table) != items.count and items.ordered and not items.keys):
        needed = "row" if items.ordered else "image"
        raise ZooError(
            f"{path} needs the columns `{needed}` and `split`, with train, val or test for each of the {items.count} items. "
            "For a column of 1 and 0, say what 1 means with --column train=HEADING or test=HEADING."
        )
    pairing = pair(items, table, [each for each in columns if each is not column], reading)
    return Places(path, split_words(table, column, reading)[pairing.order], asked=True)


def given_test(
    places: Places, labels: np.ndarray, roles: np.ndarray, names: list[str], reading: Reading
) -> np.ndarray | None:
    """Whether each item is tested; or None, if a split that came with the items holds none out.

    Classes whose training items are all marked val get that role.
    """
    words, unseen = places.words, roles[labels] == "unseen"
    test = words == "test"
    if not places.asked and not test[~unseen].any():
        test = test | (words == "val")
        if not test[~unseen].any():
            return None
        reading.notes.append(
            f"{places.source} has no test items of seen classes, so those marked val are the test."
        )
    elif (words == "val").any() and not (roles == "val").any():
        only = np.setdiff1d(labels[(words == "val") & ~unseen], labels[words == "train"])
        roles[only] = "val"  # a class whose training rows are all marked val is a validation class
        if not len(only):
            reading.notes.append(
                "The rows marked val are training rows: validation holds out whole classes, drawn in each run."
            )
    if leaked := [names[each] for each in np.unique(labels[unseen & ~test])]:
        if places.asked:
            reading.problems.append(f"The split trains on unseen classes: {some(leaked)}. Mark them test.")
        else:
            reading.notes.append(
                f"All items of the unseen classes {some(leaked)} are tested, whatever {places.source} says."
            )
    if untaught := [names[each] for each in np.setdiff1d(labels[~unseen], labels[~test])]:
        reading.problems.append(
            f"The split has no training row of the seen classes {some(untaught)}. Give them some, or mark them as unseen."
        )
    return test | unseen


def drawn_test(labels: np.ndarray, roles: np.ndarray, originals: np.ndarray, seed: int) -> np.ndarray:
    """The unseen classes, and a fifth of each seen class."""
    test = roles[labels] == "unseen"
    test[
        draw_share(
            np.flatnonzero(~test), labels, 0.2, np.random.default_rng(seed), originals, np.flatnonzero(test)
        )
    ] = True
    return test
