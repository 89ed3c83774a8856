"""What a model that is fitted and calibrated may still learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from zoo_core.interfaces.batch import Outputs

Examples = Sequence[tuple[Outputs, Tensor]]  # batches of the embedder's outputs, with their labels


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
