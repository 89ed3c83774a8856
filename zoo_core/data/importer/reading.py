"""The reading: which column has which role, how the tables' rows pair, and what is left out."""

import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from zoo_core.data.importer.columns import Column
from zoo_core.data.importer.table import Table
from zoo_core.data.importer.words import key_of
from zoo_core.interfaces.errors import ZooError, some, suggest

ROLES = (
    "class",
    "label",
    "key",
    "row",
    "split",
    "train",
    "test",
    "role",
    "attribute",
    "feature",
    "description",
    "ignore",
)
SYNONYMS = {"name": "class", "id": "key"}


@dataclass
class Reading:
    """`asked` is what `--column` settled, as (role, heading). `flags` is whether the command has that flag."""

    asked: list[tuple[str, str]] = field(default_factory=list)
    flags: bool = True
    entries: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    _headings: dict[str, str] = field(default_factory=dict)

    @classmethod
    def asking(cls, columns: Mapping[str, str | Collection[str]]) -> "Reading":
        asked = []
        for typed, headings in columns.items():
            role = SYNONYMS.get(typed.lower(), typed.lower())
            if role not in ROLES:
                raise ZooError(f"--column has no role '{typed}'. {suggest(typed, ROLES)}")
            asked += [(role, each) for each in ([headings] if isinstance(headings, str) else headings)]
        return cls(asked)

    def open(self, table: Table) -> list[Column]:
        """Take a table's notes, and return its columns but for those to ignore."""
        self._headings |= {key_of(each.name): each.name for each in table.columns} if self.asked else {}
        for note in table.notes:
            self.note(table.path, note)
        ignored = self.given("ignore", table.columns)
        self.use("left out", ignored)
        return [each for each in table.columns if each not in ignored]

    def given(self, role: str, columns: Iterable[Column]) -> list[Column]:
        """The columns that were given this role."""
        headings = {key_of(heading) for own, heading in self.asked if own == role}
        return [each for each in columns if key_of(each.name) in headings] if headings else []

    def check_headings(self) -> None:
        self.problems += [
            f"--column {role}={heading}: no table has that heading. {suggest(heading, self._headings.values())}".strip()
            for role, heading in self.asked
            if key_of(heading) not in self._headings
        ]

    def say(self, source: object, what: str, read: str) -> None:
        entry = {"file": str(source), "what": what, "read": read}
        self.entries += [] if entry in self.entries else [entry]

    def note(self, source: object, sentence: str) -> None:
        """Something that the user should check."""
        self.say(source, "note", sentence)
        self.notes += [] if f"{source}: {sentence}" in self.notes else [f"{source}: {sentence}"]

    def use(self, what: str, columns: list[Column]) -> None:
        for source, found in groupby(columns, lambda each: each.source):
            own = list(found)
            if len(own) > 6:
                self.say(source, what, f"{len(own)} columns: {quoted(own[:3])} ... {quoted(own[-2:])}")
            elif own[0].kind == "vector":
                self.say(source, what, f"{own[0].numbers.shape[1]} numbers in {quoted(own)}")
            else:
                self.say(source, what, quoted(own))

    def leave_out(self, columns: list[Column], role: str) -> None:
        """Columns that could be taken for this role, and are not."""
        for source, found in groupby(columns, lambda each: each.source):
            own = list(found)
            self.say(source, "left out", quoted(own, len(own)))
            if named := [each for each in own if each.heading or not each.is_index]:
                numbers = [each for each in named if each.kind == "number" and self.flags]
                way = f" {flag(role, numbers[0])} would keep one." if numbers else ""
                self.notes.append(
                    f"{source}: these columns are not {role}s, and are left out: {quoted(named)}.{way}"
                )

    def doubt(self, column: Column, role: str) -> None:
        """A column that may have this role, or none."""
        start, ways = f"{column.source}: the column '{column.name}' holds", [("ignore", column)]
        if column.kind == "text":
            self.problems.append(
                self.ask(f"{start} text. To count, each of its values needs a yes/no column.", *ways)
            )
        else:
            self.problems.append(
                self.ask(f"{start} distinct whole numbers, which may be ids.", (role, column), *ways)
            )

    def ask(self, cause: str, *options: tuple[str, Column]) -> str:
        """A message for what can be read in two ways, with the flags that settle it."""
        if not self.flags:
            return f"{cause} Remove what does not belong."
        return f"{cause} Settle it with {' or '.join(flag(*option) for option in options)}."


def flag(role: str, column: Column) -> str:
    return f"--column {shlex.quote(f'{role}={column.name}')}"


def quoted(columns: list[Column], most: int = 6) -> str:
    return some([f"'{each.name}'" for each in columns], most)
