"""What training code is given: the training data, rows drawn from it, and one step's forward passes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from torch import Tensor

from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.part import Parts

T = TypeVar("T")
Source = Literal["real", "synthetic"]
Outputs = dict[str, Tensor]


@dataclass(frozen=True)
class TrainingData:
    """The rows that may be fitted, and nothing else: no test row is within reach of this object.

    `inputs` is a tensor of features, or what an image embedder has prepared. `class_vectors` has the `seen`
    classes first; `labels` index it.
    """

    inputs: Any
    labels: Tensor
    class_vectors: Tensor
    seen: int

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Rows:
    """One draw from the training data."""

    inputs: Tensor
    labels: Tensor
    second_view: Tensor | None = None


class Batch:
    """Drawn rows and what has been computed from them. It lasts for one optimiser update."""

    def __init__(self, rows: Rows, class_vectors: Tensor, parts: Parts, epoch: int = 0) -> None:
        self.rows = rows
        self.epoch = epoch
        self.labels = rows.labels
        self.class_vectors = class_vectors[: parts.sizes.seen]
        self._unseen_vectors = class_vectors[parts.sizes.seen :]
        self._parts = parts
        self._memo: dict[Hashable, Any] = {}

    @property
    def unseen_vectors(self) -> Tensor:
        """For a loss that lists "unseen vectors" among its needs, so that the result can record their use."""
        if not len(self._unseen_vectors):
            raise ZooError(
                'A loss reads the unseen classes\' vectors. It must list "unseen vectors" in its `needs`.'
            )
        return self._unseen_vectors

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute once what several losses of a step ask for."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def features(self, on: Source) -> Tensor:
        """The real rows, or a synthetic row for each of their labels."""
        if on == "real":
            return self.rows.inputs
        shape = (len(self.labels), self._parts.sizes.features)
        return self._checked("generator", on, lambda: self._parts.generator.imitate(self), shape)

    def embedded(self, on: Source) -> Outputs:
        """The embedder's named outputs."""
        return self.shared(("embedder", on), lambda: self._parts.embed(self.features(on)))

    def scores(self, on: Source) -> Tensor:
        """The comparator's scores, [batch, seen classes]."""
        embeddings, shape = self.embedded(on)["embedding"], (len(self.labels), len(self.class_vectors))
        return self._checked(
            "comparator", on, lambda: self._parts.comparator(embeddings, self.class_vectors), shape
        ).float()

    def realness(self, on: Source) -> Tensor:
        """The critic's scores, [batch]."""
        features, shape = self.features(on), (len(self.labels),)
        return self._checked(
            "critic", on, lambda: self._parts.critic(features, self.class_vectors, self.labels), shape
        ).float()

    def _checked(
        self, slot: str, on: Source, compute: Callable[[], Tensor], shape: tuple[int, ...]
    ) -> Tensor:
        return self.shared((slot, on), lambda: self._parts.checked(slot, compute(), shape))

    def first_not_finite(self) -> str | None:
        """The first slot that gave NaN or infinity for this batch."""
        for key, value in self._memo.items():
            if isinstance(key, tuple) and key[0] in self._parts:
                outputs = (
                    value.values()
                    if isinstance(value, dict)
                    else value
                    if isinstance(value, tuple)
                    else [value]
                )
                if not all(each.isfinite().all() for each in outputs if isinstance(each, Tensor)):
                    return key[0]
        return None


def needs_for(on: Source, *needs: str) -> list[str]:
    """A loss's needs, led by the generator when it works on synthetic rows."""
    return ["generator", *needs] if on == "synthetic" else list(needs)
