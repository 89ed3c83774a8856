"""The reading: which column has which role, how the tables' rows pair, and what is left out."""

import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from zoo_core.data.importer.columns import Column
from zoo_core.data.importer.table import Table
from zoo_core.data.importer.words import key_of
from zoo_core.interfaces.errors import ZooError, some, suggest

ROLES = ("class", "label", "key", "row", "split", "role", "attribute", "feature", "description", "ignore")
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
        self.notes += table.notes
        for note in table.notes:
            self.say(table.path, "note", note.removeprefix(str(table.path)).lstrip(", "))
        ignored = self.given("ignore", table.columns)
        self.use(table.path, "left out", ignored)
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

    def use(self, source: object, what: str, columns: list[Column]) -> None:
        if len(columns) > 6:
            first, last = quoted(columns[:3]), quoted(columns[-2:])
            self.say(source, what, f"{len(columns)} columns: {first} ... {last}")
        elif columns and columns[0].kind == "vector":
            self.say(source, what, f"{columns[0].numbers.shape[1]} numbers in {quoted(columns)}")
        elif columns:
            self.say(source, what, quoted(columns))

    def leave_out(self, source: object, columns: list[Column], role: str) -> None:
        """Columns that could be taken for this role, and are not."""
        if columns:
            self.say(source, "left out", quoted(columns, len(columns)))
        if named := [each for each in columns if each.heading or not each.is_index]:
            way = (
                f" {flag(role, named[0])} would keep one." if self.flags and named[0].kind == "number" else ""
            )
            self.notes.append(
                f"{source}: these columns are not {role}s, and are left out: {quoted(named)}.{way}"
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
