"""A user's classes: names, roles, and attributes or descriptions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from zoo_core.data.importer.columns import APART, Column, numbering, to_number
from zoo_core.data.importer.features import column_names, places_by_name, turned
from zoo_core.data.importer.formats import read_table
from zoo_core.data.importer.pairing import Items, key_columns, pair
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.table import Expected, Table
from zoo_core.data.importer.words import CLASS, REMARK, ROLES, TEXT, folded, key_of, lookup, tidy
from zoo_core.data.limits import check_shape
from zoo_core.interfaces.errors import ZooError


@dataclass(frozen=True)
class Wanted:
    """What is known before the class files are read."""

    names: Collection[str] = ()  # the keys of what the labels, the folders or a model call classes
    text: bool = False  # descriptions, even where there are attributes
    attributes: list[str] | None = None  # a model's own
    width: int | None = None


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

    @property
    def keys(self) -> set[str]:
        """Of all that a label may say."""
        return set(map(key_of, chain(self.names, *(each.texts for each in self.ids if each.kind == "text"))))


def read_classes(paths: Sequence[Path], wanted: Wanted, reading: Reading) -> Classes:
    """Faults in single rows and cells are added to the reading's problems, to be reported together."""
    expected = Expected(wanted.names, limit="rows" if paths[1:] else "classes")
    tables = [read_table(path, expected) for path in paths]
    tables = [replace(table, columns=reading.open(table)) for table in tables]
    table, name = _joined(tables, wanted, reading)
    table = _without_total(table, name, wanted, reading)
    name, *columns = sorted(table.columns, key=lambda each: each.place != name.place)
    path = table.path
    reading.use(path, "class names", [name])
    role, roles = _roles(table, columns, reading)
    columns = [each for each in columns if each is not role]
    numbers, texts = _evidence(table, name, columns, wanted, reading)
    rest = [each for each in columns if each not in {*numbers, *texts}]
    reading.use(paths[-1] if table.path == paths[0] else paths[0], "attributes", numbers)
    reading.use(path, "descriptions", texts)
    reading.leave_out(path, rest, "attribute")

    groups: dict[str, list[int]] = {}
    for row, cell in enumerate(name.texts):
        groups.setdefault(key_of(cell), []).append(row)
    if empty := groups.pop("", None):
        reading.problems.append(f"{table.where(empty)}: the class name is empty.")
    rows = sorted(groups.values(), key=lambda rows: folded(name.texts[rows[0]]))
    check_shape(path, (len(rows), sum(each.numbers[0].size for each in numbers)), "classes")
    for own in (own for own in rows if own[1:]):
        both = roles and len({roles[row] for row in own}) > 1
        if both or not texts:  # a class may have a row for each of its descriptions
            cause = "is both seen and unseen" if both else "is listed more than once"
            reading.problems.append(f"{table.where(own)}: '{name.texts[own[0]]}' {cause}.")
    described = [
        sorted(tidy(text) for row in own for each in texts for text in each.texts[row].split(APART) if text)
        for own in rows
    ]
    if texts and (bare := [own[0] for own, found in zip(rows, described, strict=True) if not found]):
        reading.problems.append(f"{table.where(bare)}: the description is empty.")
    firsts = np.array([own[0] for own in rows], dtype=np.int64)
    headings = [each.heading for each in numbers if each.kind != "vector"]
    if (
        twice := [each for each in set(headings) if each and headings.count(each) > 1]
        if len(set(headings)) < len(headings)
        else []
    ):
        reading.problems.append(f"{path} has two columns called '{twice[0]}'.")
    return Classes(
        path,
        [tidy(name.texts[row]) for row in firsts],
        [ids for each in rest if each.kind != "vector" and (ids := each.take(firsts)).distinct],
        roles and [roles[row] for row in firsts],
        column_names(headings) if headings else None,
        table.matrix(numbers, reading.problems)[firsts]
        if numbers
        else np.zeros((len(firsts), 0), np.float32),
        described if texts else None,
    )


def _name_column(table: Table, wanted: Wanted, reading: Reading) -> Column | None:
    """The one that holds most of the names that the labels use; or else the likeliest by heading and look.

    One that is headed `class` or `name` comes first, since the labels may use ids.
    """
    if asked := reading.given("class", table.columns):
        return asked[0]
    known = list(wanted.names)

    def rank(column: Column) -> tuple[bool, int, int, bool]:
        heading = len(CLASS) - CLASS.index(column.word) if column.word in CLASS else 0
        plainly = column.word in CLASS[:4] and column.distinct
        return plainly, int((lookup(known, column.texts) >= 0).sum()), heading, not column.is_prose

    texts = [each for each in table.columns if each.kind == "text" and not each.holds(ROLES)]
    short = [each for each in texts if not (each.is_prose or TEXT.fullmatch(each.word))]
    numbers = [
        each
        for each in table.columns
        if each.kind == "number" and (each.word in CLASS or (each.place == 0 and each.whole and not short))
        if 2 * rank(each)[1] > len(known) or (each.word in CLASS and not short)
    ]
    return max(texts + numbers, key=rank, default=None)


def _joined(tables: list[Table], wanted: Wanted, reading: Reading) -> tuple[Table, Column]:
    """The shortest table with names says which classes there are. Each other adds its columns."""
    named = [(table, name) for table in tables if (name := _name_column(table, wanted, reading))]
    if not named:
        raise ZooError(
            f"{tables[0].path} does not say which class each row is. Add a column of names, "
            "or a second --classes file with one name on each line, in the order of the rows."
        )
    first, name = min(named, key=lambda each: (len(each[0]), each[1].kind != "text", len(each[0].columns)))
    columns = list(first.columns)
    for table in (each for each in tables if each is not first):
        own = next((each for other, each in named if other is table and each.kind == name.kind), None)
        if own:
            order, key = lookup(name.texts, own.texts), own
            if (order < 0).any() or len(set(own.texts)) < len(table):
                cause = f"no row for '{name.texts[order.argmin()]}'" if (order < 0).any() else "a name twice"
                raise ZooError(f"{table.path} has {cause}. It needs one row for each class of {first.path}.")
            reading.say(
                table.path,
                "rows pair",
                f"by name with {first.path}: {len(order):,} of its {len(table):,} rows",
            )
        else:
            table = turned(table, len(first))
            if len(table) != len(first) == sum(each.numbers[0].size for each in table.columns):
                raise ZooError(
                    f"{table.path} is transposed: it has a column for each class, and needs a row for each."
                )
            ids = [each for each in table.columns if each.heading or each.unbroken]
            pairing = pair(Items(first.path, len(first), key_columns(columns, reading)), table, ids, reading)
            order, key = pairing.order, pairing.theirs or name
            if not pairing.ours and (
                shuffled := [each for each in columns if each.unbroken and not each.rises]
            ):
                raise ZooError(
                    f"{first.path} is not in the order of its '{shuffled[0].name}', and {table.path} has no keys. "
                    f"Put both in one order."
                )
        if table.lines is not None and len(table.columns) > len(first.columns):
            first = replace(first, path=table.path, lines=table.lines[order])  # where a faulty cell will be
        columns += [each.take(order) for each in table.columns if each is not key]
    columns = [
        each if each in first.columns else replace(each, place=len(columns) + each.place) for each in columns
    ]
    return replace(first, columns=columns), name


def _without_total(table: Table, name: Column, wanted: Wanted, reading: Reading) -> Table:
    """A last row that sums or averages the others is no class, whatever it is called."""
    numeric = [each.numbers for each in table.columns if each.kind == "number" and each is not name]
    if len(table) < 5 or len(numeric) < 2 or key_of(name.texts[-1]) in wanted.names:
        return table
    values = np.column_stack([each for each in numeric if np.isfinite(each[-1])] or numeric)
    fits = (
        np.isclose(how(values[:-1], axis=0), values[-1], rtol=0.01, atol=0.006) for how in (np.sum, np.mean)
    )
    if np.ptp(values[:-1], axis=0).min() < 0.1 or not any(
        each.sum() >= max(len(each) - 1, 2) for each in fits
    ):
        return table
    reading.notes.append(f"{table.where([len(table) - 1])}: a total or mean of the other rows, left out.")
    return table.take(np.arange(len(table) - 1))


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
    reading.use(table.path, "roles", [column])
    return column, roles


def _evidence(
    table: Table, name: Column, columns: list[Column], wanted: Wanted, reading: Reading
) -> tuple[list[Column], list[Column]]:
    """The columns of attributes, or else those of descriptions."""
    path, keys = table.path, reading.given("key", columns)
    columns = [each for each in columns if each not in keys]
    asked, asked_texts = reading.given("attribute", columns), reading.given("description", columns)
    words = [each for each in columns if each.kind == "text" and not REMARK.fullmatch(each.word)]
    texts = asked_texts or [each for each in words if each.is_prose or TEXT.fullmatch(each.word)]
    numeric = [each for each in columns if each.kind == "number" and not REMARK.fullmatch(each.word)]
    vectors = [each for each in columns if each.kind == "vector"]
    if wanted.text or asked_texts:
        if not (texts or len(words) == 1):
            raise ZooError(f"{path} has no `description` column for a text model to read. Add one.")
        return [], texts or words
    if vectors:
        chosen = [each for each in vectors if each in asked] or vectors
        if len(chosen) > 1 and not asked:
            raise ZooError(
                reading.ask(
                    f"{path} has several columns of vectors.", *(("attribute", each) for each in vectors)
                )
            )
        return chosen, []
    if wanted.attributes and column_names([each.heading for each in numeric]):
        return [
            columns[at]
            for at in places_by_name(
                wanted.attributes, [each.heading for each in columns], path, "attributes"
            )
        ], []

    labelled = name.kind == "text" and wanted.names and (lookup(list(wanted.names), name.texts) < 0).all()
    verdicts = {each: each not in asked and numbering(each, numeric) for each in numeric}
    for each in (each for each, numbers in verdicts.items() if numbers is None):
        if len(numeric) == wanted.width:
            verdicts[each] = False
        elif labelled and (lookup(list(wanted.names), each.texts) >= 0).all():
            verdicts[each] = True  # the labels are these ids
    chosen = [each for each, numbers in verdicts.items() if not numbers]
    if (texts or (len(words) == 1 and not chosen)) and len(chosen) < 2 and not asked:
        return [], texts or words  # one number cannot describe a class
    if not chosen:
        raise ZooError(
            f"{path} says nothing about its classes. Add a column for each attribute, or a `description`."
        )
    if (
        texts
        and not asked
        and len(chosen) < 4
        and all(each.whole and each.numbers.max() > 1 for each in chosen)
    ):
        cause = f"{path} has descriptions, and a few whole numbers that may be attributes or counts."
        raise ZooError(reading.ask(cause, ("description", texts[0]), ("attribute", chosen[0])))
    for each in chosen:
        if verdicts[each] is None:
            cause = f"{path}: '{each.name}' holds distinct whole numbers, and may be an id or an attribute."
            reading.problems.append(reading.ask(cause, ("attribute", each), ("ignore", each)))
    for each in words:
        if each not in texts and not each.distinct:
            cause = f"{path}: the column '{each.name}' holds text. As an attribute, each of its values needs a yes/no column."
            reading.problems.append(reading.ask(cause, ("ignore", each)))
    if texts:
        reading.notes.append(
            f"{path} has attributes and descriptions. The attributes are used; --text-model uses the text."
        )
    return chosen, []
