"""What every part has in common, and how it reaches the others."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

import torch
from torch import Tensor, nn

from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.options import Settings as Settings

if TYPE_CHECKING:
    from zoo_core.interfaces.batch import Batch, TrainingData
    from zoo_core.interfaces.roles import Comparator, Critic, Embedder, FinalClassifier, Generator


@dataclass(frozen=True)
class Sizes:
    """Sizes read from the data, after scaling. The seen classes are numbered first.

    Photos have 0 `features`, and maps have that many channels at each of their `positions`.
    """

    features: int
    attributes: int
    seen: int
    classes: int
    positions: int = 0
    sets: tuple[int, ...] = ()  # the widths of several sets of features that lie side by side

    @property
    def first_set(self) -> int:
        return self.sets[0] if self.sets else self.features


def tensors_in(value: Any) -> list[Tensor]:
    """At any depth of lists, dicts, a batch or training data."""
    if isinstance(value, Tensor):
        return [value]
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [
        each for item in (value.arrays() if hasattr(value, "arrays") else inside) for each in tensors_in(item)
    ]


@contextmanager
def left_unchanged(who: str, *given: Any) -> Iterator[None]:
    """Stop if the block edits one of these tensors in place, which would change what is computed from it later."""
    watched = (
        []
        if torch.compiler.is_compiling()
        else [each for each in tensors_in(given) if not each.is_inference()]
    )
    versions = [each._version for each in watched]
    yield
    if versions != [each._version for each in watched]:
        raise ZooError(
            f"The {who} changes a tensor that it was given. Make it work on a copy, as `x * 2` and not `x *= 2`."
        )


class Part(nn.Module):
    """A module that a recipe names, built from its options and the parts around it. It never edits its inputs."""

    class Options(Settings):
        pass

    capturable = False
    per_class: ClassVar[
        tuple[str, ...]
    ] = ()  # buffers with a row for each class; a class that is added gets zeros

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
        self.label = type(self).__name__  # by which messages name it; a model adds its slot and plugin

    def __call__(self, *given: Any, **named: Any) -> Any:
        with left_unchanged(self.label, given, named):
            return super().__call__(*given, **named)

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        """Slots ("generator"), their offers ("embedder.projection"), an input ("features", "maps", "images"), or evidence.

        The evidence is "unseen vectors", "unlabelled", "texts", "attribute names" and "shared space".
        """
        return []

    @classmethod
    def offers(cls, options: Any) -> list[str]:
        """What other parts can ask of this one, beyond its role."""
        return []

    def replay_phase(self, epoch: int) -> Hashable:
        """All that a capturable part makes of `batch.epoch`."""
        return None

    def load_pretrained(self) -> None:
        """Take on weights from elsewhere. Called before training, and never when a saved model is opened."""

    def warm_start(self, data: TrainingData) -> None:
        """Set first weights from the pass's training data. Called without gradients, the embedder's first."""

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
        self.unscaled_sizes = sizes  # which stay when the scalers change `sizes`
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
        due = dict.fromkeys(["embedding", *embedder.widths])
        if embedder.training:  # what it does not offer, no loss can need
            due = dict.fromkeys(
                each for each in due if each in ("embedding", *embedder.offers(embedder.options))
            )
        if not isinstance(outputs, dict) or not due.keys() <= outputs.keys():
            raise ZooError(
                f"The {self.describe('embedder')} must return a dict with the keys {', '.join(due)}."
            )
        self.checked("embedder", outputs["embedding"], (inputs.shape[0], embedder.widths["embedding"]))
        return outputs

    def compare(self, embedded: dict[str, Tensor], class_vectors: Tensor) -> Tensor:
        """The comparator's scores for the embedder's outputs, [batch, classes]."""
        scores = self.comparator.compare(embedded, class_vectors)
        return self.checked("comparator", scores, (embedded["embedding"].shape[0], class_vectors.shape[0]))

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

    @property
    def classifier(self) -> FinalClassifier:
        return cast("FinalClassifier", self["classifier"])
