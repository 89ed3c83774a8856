"""What every part has in common, and how it reaches the others."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from zoo_core.interfaces.errors import ZooError

if TYPE_CHECKING:
    from zoo_core.interfaces.batch import Batch
    from zoo_core.interfaces.roles import Comparator, Critic, Embedder, Generator


class Settings(BaseModel):
    """The base of every `Options` class. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Sizes:
    """Sizes read from the data, after scaling. Classes are numbered with the seen ones first."""

    features: int
    attributes: int
    seen: int
    classes: int


class Part(nn.Module):
    """A module that a recipe names, built from its options and the parts around it."""

    class Options(Settings):
        pass

    capturable = False

    def __init_subclass__(cls, capturable: bool = False, **others: Any) -> None:
        """`class Mine(Loss, capturable=True)` lets a GPU replay its steps. A subclass must say so again.

        It promises that, in one `replay_phase`, training runs the same tensor operations on batches of one shape.
        """
        super().__init_subclass__(**others)
        cls.capturable = capturable

    def __init__(self, options: Any, parts: Parts) -> None:
        super().__init__()
        self.options = options
        self.parts = parts

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        """Slots ("generator"), their offers ("embedder.projection"), or an input ("features", "images")."""
        return []

    @classmethod
    def offers(cls, options: Any) -> list[str]:
        """What other parts can ask of this one, beyond its role."""
        return []

    def replay_phase(self, epoch: int) -> Hashable:
        """All that a capturable part makes of `batch.epoch`."""
        return None

    def begin_stage(self) -> None:
        """Called as each stage that trains this part starts."""

    def after_update(self, batch: Batch) -> None:
        """Change state that is not a weight, such as a queue. Called after each step that trains it."""


class Parts:
    """A model's parts by slot, each built on first use.

    This is not a module, so a part that holds it owns none of the others' weights.
    """

    def __init__(self, sizes: Sizes, slots: Mapping[str, str], build: Callable[[str], Part]) -> None:
        """`slots` gives the words by which a message names each slot's part."""
        self.sizes = sizes
        self._slots = slots
        self._build = build

    def __contains__(self, slot: str) -> bool:
        return slot in self._slots

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __getitem__(self, slot: str) -> Part:
        return self._build(slot)

    def describe(self, slot: str) -> str:
        return self._slots[slot]

    def checked(self, slot: str, value: Any, shape: tuple[int, ...]) -> Tensor:
        """What a part returned, if it has this shape. Broadcasting would hide a wrong one."""
        if not isinstance(value, Tensor) or value.shape != shape:
            found = f"the shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            due = f"the shape {list(shape)}" if shape else "no dimensions"
            raise ZooError(
                f"The {self.describe(slot)} returned {found}, and must return a tensor with {due}."
            )
        return value

    def embed(self, inputs: Tensor) -> dict[str, Tensor]:
        """The embedder's outputs, held to the widths that it declares."""
        embedder = self.embedder
        outputs = embedder(inputs)
        if not isinstance(outputs, dict) or not {"embedding", *embedder.widths} <= set(outputs):
            due = ", ".join(dict.fromkeys(["embedding", *embedder.widths]))
            raise ZooError(f"The {self.describe('embedder')} must return a dict with the keys {due}.")
        self.checked("embedder", outputs["embedding"], (len(inputs), embedder.widths["embedding"]))
        return outputs

    def __deepcopy__(self, memo: dict[int, Any]) -> Parts:
        """A copy of one part, such as a momentum encoder, still refers to the same neighbours."""
        return self

    @property
    def embedder(self) -> Embedder:
        return cast("Embedder", self["embedder"])

    @property
    def generator(self) -> Generator:
        return cast("Generator", self["generator"])

    @property
    def critic(self) -> Critic:
        return cast("Critic", self["critic"])

    @property
    def comparator(self) -> Comparator:
        return cast("Comparator", self["comparator"])
