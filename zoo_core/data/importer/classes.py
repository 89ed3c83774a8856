"""A user's classes: names, roles, and attributes or descriptions."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from zoo_core.data.importer.class_table import class_table
from zoo_core.data.importer.columns import APART, Column, most, numbering, to_number
from zoo_core.data.importer.features import chosen_vectors, column_names, has_names, places_by_name
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.table import Table
from zoo_core.data.importer.words import REMARK, ROLES, TEXT, folded, key_of, lookup, tidy
from zoo_core.data.limits import check_shape
from zoo_core.data.photos.names import DEFAULT
from zoo_core.interfaces.errors import ZooError


@dataclass(frozen=True)
class Wanted:
    """What is known before the class files are read."""

    names: Collection[str] = ()  # the keys of what the labels, the folders or a model call classes
    text: bool = False  # descriptions, even where there are attributes
    attributes: list[str] | None = None  # a model's own
    width: int | None = None
    # Whether a text tower will embed the names. It is told whether the classes have vectors without one.
    by_name: Callable[[bool], bool] = lambda has_vectors: False


@dataclass(frozen=True)
class Classes:
    """In the order of their names, so that the order of a table's rows decides nothing."""

    path: Path
    names: list[str]
    ids: list[Column]  # other ways to say which class is meant
    roles: list[str] | None
    attributes: list[str] | None
    values: np.ndarray
    descriptions: list[list[str]] | None

    @classmethod
    def none(cls, path: Path) -> "Classes":
        return cls(path, [], [], None, None, np.zeros((0, 0), dtype=np.float32), None)

    def with_names(self, names: Iterable[str]) -> "Classes":
        """Classes that have no attributes, and more that have only names."""
        new = {key_of(name): tidy(name) for name in sorted(names, reverse=True)}.values()
        own = dict(zip(self.names, self.descriptions or [[]] * len(self.names), strict=True))
        listed = sorted([*self.names, *new], key=folded)
        described = self.descriptions and [own.get(name, []) for name in listed]
        return replace(
            self, names=listed, values=np.zeros((len(listed), 0), np.float32), descriptions=described
        )

    @property
    def keys(self) -> set[str]:
        """Of all that a label may say."""
        return set(map(key_of, chain(self.names, *(each.texts for each in self.ids if each.kind == "text"))))


def read_classes(paths: Sequence[Path], wanted: Wanted, reading: Reading) -> Classes:
    """Faults in single rows and cells are added to the reading's problems, to be reported together."""
    table = class_table(paths, wanted.names, reading)
    name, *columns = table.columns
    reading.use("class names", [name])
    role, roles = _roles(table, columns, reading)
    columns = [each for each in columns if each is not role]
    numbers, texts = _evidence(table, columns, wanted, reading)
    by_name = wanted.by_name(bool(numbers) or wanted.text)
    if not (numbers or texts or by_name):
        raise ZooError(
            f"{table.path} says nothing about its classes. Add a column for each attribute, or a `description`. "
            f"Names alone do only with a backbone that reads text, such as {DEFAULT}."
        )
    if numbers and texts and not by_name:
        reading.note(
            table.path, "The attributes are used, and not the descriptions; --text-model uses those."
        )
        texts = []
    used = {*numbers, *texts}
    rest = [each for each in columns if each not in used]
    reading.use("attributes", numbers)
    reading.use("descriptions", texts)
    reading.leave_out(rest, "attribute")

    groups = _rows_of_each(table, roles, bool(texts) and not numbers, reading.problems)
    check_shape(table.path, (len(groups), sum(each.numbers[0].size for each in numbers)), "classes")
    firsts = np.array([rows[0] for rows in groups], dtype=np.int64)
    described = [
        sorted(tidy(text) for row in rows for each in texts for text in each.texts[row].split(APART) if text)
        for rows in groups
    ]
    if (
        texts
        and (wanted.text or not by_name)
        and (bare := [row for row, own in zip(firsts, described, strict=True) if not own])
    ):
        reading.problems.append(f"{table.where(bare)}: the description is empty.")
    headings = [each.heading for each in numbers if each.kind != "vector"]
    twice = [each for each, count in Counter(filter(None, headings)).items() if count > 1]
    reading.problems += [f"{table.path} has two columns called '{each}'." for each in twice]
    values = table.matrix(numbers, reading.problems) if numbers else np.zeros((len(table), 0), np.float32)
    return Classes(
        table.path,
        [tidy(name.texts[row]) for row in firsts],
        [ids for each in rest if each.kind != "vector" and (ids := each.take(firsts)).distinct],
        roles and [roles[row] for row in firsts],
        column_names(headings) if headings else None,
        values[firsts],
        described if texts else None,
    )


def _rows_of_each(
    table: Table, roles: list[str] | None, described: bool, problems: list[str]
) -> list[list[int]]:
    """A class has one row, or one for each of its descriptions."""
    names, groups = table.columns[0].texts, dict[str, list[int]]()
    for row, name in enumerate(names):
        groups.setdefault(key_of(name), []).append(row)
    if empty := groups.pop("", None):
        problems.append(f"{table.where(empty)}: the class name is empty.")
    for rows in groups.values():
        if roles and len({roles[row] for row in rows}) > 1:
            problems.append(f"{table.where(rows)}: '{names[rows[0]]}' is both seen and unseen.")
        elif rows[1:] and not described:
            problems.append(f"{table.where(rows)}: '{names[rows[0]]}' is listed more than once.")
    return sorted(groups.values(), key=lambda rows: folded(names[rows[0]]))


def _roles(table: Table, columns: list[Column], reading: Reading) -> tuple[Column | None, list[str] | None]:
    """From a column of seen, unseen and val, or a yes/no column that is headed with one of the first two."""
    flags = ("seen", "unseen", "is seen", "is unseen")
    found = reading.given("role", columns) or [each for each in columns if each.word == "role"]
    found = found or [each for each in columns if each.holds(ROLES) or each.word in flags]
    if not found:
        return None, None
    if found[1:] and not {each.word for each in found} <= set(flags):
        raise ZooError(
            reading.ask(f"Several columns of {table.path} hold roles.", *(("role", each) for each in found))
        )
    column = found[0]
    yes, no = ("unseen", "seen") if "unseen" in column.word else ("seen", "unseen")
    truth: dict[float, str] = {1: yes, 0: no} if column.word in flags else {}
    roles = [ROLES.get(key_of(cell)) or truth.get(to_number(cell), "") for cell in column.texts]
    reading.problems += [
        f"{table.where([row])}: the role is '{column.texts[row]}', and must be seen, unseen or val."
        for row, role in enumerate(roles)
        if not role
    ][:10]
    reading.use("roles", [column])
    return column, roles


def _evidence(
    table: Table, columns: list[Column], wanted: Wanted, reading: Reading
) -> tuple[list[Column], list[Column]]:
    """The columns of attributes, and those of descriptions. Either may be empty."""
    path, keys = table.path, reading.given("key", columns)
    columns = [
        each
        for each in columns
        if each not in keys and not (REMARK.fullmatch(each.word) and not each.is_measured)
    ]
    words = [each for each in columns if each.kind == "text"]
    texts = [each for each in words if each.is_prose or TEXT.fullmatch(each.word)]
    if asked := reading.given("description", columns):
        return [], asked
    if wanted.text:
        if not (texts or len(words) == 1):
            raise ZooError(f"{path} has no `description` column for a text model to read. Add one.")
        return [], texts or words
    if vectors := chosen_vectors(columns, "attribute", reading):
        return vectors, []
    if wanted.attributes and has_names(columns, len(wanted.attributes)):
        places = places_by_name(wanted.attributes, [each.heading for each in columns], path, "attributes")
        return [columns[place] for place in places], []

    chosen, doubtful = _attributes(
        table, [each for each in columns if each.kind == "number" or each.is_quantity], wanted, reading
    )
    if not reading.given("attribute", columns):
        if (texts and len(chosen) < 2) or (
            len(words) == 1
            and not chosen
            and not most(re.fullmatch(r"\S*\d\S*", cell) is not None for cell in words[0].texts)
        ):
            return [], texts or words  # one number cannot describe a class
        counts = len(chosen) < 4 and all(each.whole and each.numbers.max() > 1 for each in chosen)
        if chosen and ((texts and counts) or (words and len(chosen) == 1)):
            cause = f"{path} has text that may describe the classes, and few numbers, which may be attributes or counts."
            raise ZooError(
                reading.ask(cause, ("description", (texts or words)[-1]), ("attribute", chosen[0]))
            )
    if not chosen:
        return [], []
    for each in doubtful:
        reading.doubt(each, "attribute")
    for each in words:
        if not (each in texts or each.distinct or each.is_quantity):
            reading.doubt(each, "attribute")
    return chosen, texts


def _attributes(
    table: Table, numeric: list[Column], wanted: Wanted, reading: Reading
) -> tuple[list[Column], list[Column]]:
    """The columns that do not number the classes, and those among them that might."""
    asked, labels = reading.given("attribute", numeric), list(wanted.names)
    by_id = labels and (lookup(labels, table.columns[0].texts) < 0).all()
    chosen, doubtful = [], []
    for each in numeric:
        beside = each.whole and each.source != numeric[-1].source and each.unbroken  # the names' own numbers
        numbers = each not in asked and (beside or numbering(each, numeric))
        if numbers is None and len(numeric) != wanted.width:
            if by_id and (lookup(labels, each.texts) >= 0).all():
                continue
            doubtful.append(each)
        chosen += [] if numbers else [each]
    return chosen, doubtful
