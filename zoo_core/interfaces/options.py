"""The base of a part's options, and the marks by which a part tells the core what an option is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, PositiveInt
from pydantic.fields import FieldInfo

SMALL_SIZE = 16


class Size:
    """Marks a width or a number of rows. A test shrinks it, and running out of memory names it."""


class Repeats:
    """Marks a number of epochs or steps. A test shrinks it."""


class Warm:
    """Marks an option that starts a part from a closed form. A run says so if that part is swapped for a cold one."""


@dataclass(frozen=True)
class Carried:
    """Marks an option that follows from the slot's place in the recipe, and so passes to a part that is swapped in.

    `when_added` is its value in a slot that was empty, if that is not its default.
    """

    when_added: Any = None


Width = Annotated[PositiveInt, Size()]
Count = Annotated[PositiveInt, Repeats()]


def mark_of(field: FieldInfo, kind: type) -> Any:
    """A field's mark of this kind, or None. It may be inside `... | None`."""
    inner = (mark for each in get_args(field.annotation) for mark in getattr(each, "__metadata__", ()))
    return next((mark for mark in (*field.metadata, *inner) if isinstance(mark, kind)), None)


class Settings(BaseModel):
    """The base of every `Options` class. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def marked(self, kind: type) -> Iterator[tuple[str, Any]]:
        """The dotted key and the value of each option that has such a mark and is set, at any depth."""
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if mark_of(field, kind) and value is not None:
                yield name, value
            inside = (
                {f"{name}.{key}": each for key, each in value.items()}
                if isinstance(value, dict)
                else {name: value}
            )
            for path, each in inside.items():
                yield from (
                    ((f"{path}.{key}", found) for key, found in each.marked(kind))
                    if isinstance(each, Settings)
                    else ()
                )

    def small(self, repeats: int) -> dict[str, Any]:
        """Changes under which the part trains in a blink and downloads nothing. Extend it where marks do not do."""
        limits = {Size: SMALL_SIZE, Repeats: repeats}
        return {key: min(value, most) for kind, most in limits.items() for key, value in self.marked(kind)}
