"""What training code is given: rows drawn from the training data, and one step's forward passes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import torch
from torch import Tensor

from zoo_core.interfaces.data import RowSource
from zoo_core.interfaces.data import TrainingData as TrainingData
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.options import Carried
from zoo_core.interfaces.part import Parts, tensors_in

T = TypeVar("T")
Source = Annotated[Literal["real", "synthetic"], Carried()]
Outputs = dict[str, Tensor]


@dataclass(frozen=True)
class Rows:
    """One draw from the training data."""

    inputs: Tensor
    labels: Tensor
    second_view: Tensor | None = None


class Batch:
    """Drawn rows and what has been computed from them. It lasts for one optimiser update."""

    def __init__(
        self, rows: Rows, class_vectors: Tensor, parts: Parts, epoch: int = 0, pool: RowSource | None = None
    ) -> None:
        self._pool, self._all_vectors = pool, class_vectors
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

    @property
    def all_vectors(self) -> Tensor:
        """The seen classes' and, for a loss that needs "unseen vectors", the others'."""
        return self._all_vectors

    @property
    def unlabelled(self) -> Tensor:
        """As many random rows of the pool as the batch has, for a loss that needs "unlabelled" and "features"."""
        pool = self._pool
        assert isinstance(pool, Tensor)
        return self.shared(
            "unlabelled", lambda: pool[torch.randint(len(pool), self.labels.shape, device=pool.device)]
        )

    def arrays(self) -> list[object]:
        return [self.rows.inputs, self.rows.second_view, self.labels, self.class_vectors]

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
        return self.shared(
            ("comparator", on), lambda: self._parts.compare(self.embedded(on), self.class_vectors)
        ).float()

    def realness(self, on: Source) -> Tensor:
        """The critic's scores, [batch]."""
        shape = (len(self.labels),)
        return self._checked("critic", on, lambda: self._parts.critic.judge(self, on), shape).float()

    def _checked(
        self, slot: str, on: Source, compute: Callable[[], Tensor], shape: tuple[int, ...]
    ) -> Tensor:
        return self.shared((slot, on), lambda: self._parts.checked(slot, compute(), shape))

    def first_not_finite(self) -> str | None:
        """The first slot that gave NaN or infinity for this batch."""
        made = (
            (key[0], value)
            for key, value in self._memo.items()
            if isinstance(key, tuple) and key[0] in self._parts
        )
        return next(
            (slot for slot, value in made if not all(each.isfinite().all() for each in tensors_in(value))),
            None,
        )


def needs_for(on: Source, *needs: str) -> list[str]:
    """A loss's needs, led by the generator when it works on synthetic rows."""
    return ["generator", *needs] if on == "synthetic" else list(needs)
