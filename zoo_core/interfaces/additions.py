"""What a model that is fitted and calibrated may still learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from torch import Tensor

from zoo_core.interfaces.batch import Outputs

Examples = Sequence[tuple[Outputs, Tensor]]  # batches of the embedder's outputs, with their labels
T = TypeVar("T")


@dataclass(frozen=True)
class Additions:
    """`labelled` rows may be of any class. `training` gives the seen classes' own, which a stored model does not have."""

    labelled: Examples
    unlabelled: Sequence[Outputs]
    training: Callable[[], Examples]
    class_vectors: Tensor
    offsets: Tensor  # [classes]: what the calibration takes off the classifier's scores
    temperature: float
    scored: bool  # whether the unlabelled rows are the very ones that the model will be scored on
    _kept: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def once(self, name: str, work: Callable[[], T]) -> T:
        """Work that no choice changes. Validation gives each choice the same additions."""
        if name not in self._kept:
            self._kept[name] = work()
        return self._kept[name]
