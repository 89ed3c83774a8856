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
        return self.shared("synthetic", lambda: self._parts.generator.imitate(self))

    def embedded(self, on: Source) -> Outputs:
        """The embedder's named outputs."""
        return self.shared(("embedded", on), lambda: self._parts.embedder(self.features(on)))

    def scores(self, on: Source) -> Tensor:
        """The comparator's scores, [batch, seen classes]."""
        return self.shared(
            ("scores", on),
            lambda: self._parts.comparator(self.embedded(on)["embedding"], self.class_vectors).float(),
        )


def needs_for(on: Source, *needs: str) -> list[str]:
    """A loss's needs, led by the generator when it works on synthetic rows."""
    return ["generator", *needs] if on == "synthetic" else list(needs)
