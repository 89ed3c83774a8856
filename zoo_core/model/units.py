"""Attributes on different scales, such as one in grams among yes/no ones, are brought to one."""

from typing import Any

import torch
from torch import Tensor, nn

from zoo_core.interfaces.data import Inputs
from zoo_core.interfaces.space import share_a_space

NOTE = "The attributes are on different scales, so each is mapped to its range over the seen classes."
NOTHING = 1e-20  # some text models' embeddings have entries that never leave zero by more


def in_mixed_units(seen_vectors: Tensor) -> bool:
    """Whether some attributes would drown the others.

    They would if, ordered by their largest values or by their ranges, the attributes take a step of 4x with a
    tenth of them below it, or end at 20x their median. The benchmarks' vectors do neither.
    """
    return _uneven(seen_vectors.abs().amax(0)) or (
        len(seen_vectors) > 7 and _uneven(seen_vectors.amax(0) - seen_vectors.amin(0))
    )


def needs_common_units(seen_vectors: Tensor, rows: Inputs, labels: Tensor) -> bool:
    """Vectors in the features' own space do not, whatever their outliers: mapping them would take them out of it."""
    return in_mixed_units(seen_vectors) and not (
        isinstance(rows, Tensor) and share_a_space(rows, labels, seen_vectors)
    )


def _uneven(sizes: Tensor) -> bool:
    sizes = sizes[sizes > NOTHING].sort().values
    steps = (sizes[1:] / sizes[:-1])[max(len(sizes) // 10 - 1, 0) :]
    return bool(len(steps) and (steps.max() > 4 or sizes[-1] > 20 * sizes.median()))


class CommonUnits(nn.Module):
    """Maps each attribute's range over the seen classes to [0, 1], or leaves vectors in one unit as they are.

    Other classes may lie up to one range outside it, so that no one attribute can drown the rest there either.
    """

    ranges: (
        Tensor | None
    )  # [2, attributes]: lowest values and spans. A stored model has them only if they are used.
    anchor: Tensor  # empty, and follows the model to its device

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("ranges", None)
        self.register_buffer("anchor", torch.zeros(0), persistent=False)

    def fit(self, seen_vectors: Tensor, rows: Inputs, labels: Tensor) -> None:
        low, high = seen_vectors.aminmax(dim=0)
        span = (high - low).masked_fill(high - low <= NOTHING, 1)
        self.ranges = torch.stack([low, span]) if needs_common_units(seen_vectors, rows, labels) else None

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors if self.ranges is None else ((vectors - self.ranges[0]) / self.ranges[1]).clamp(-1, 2)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        stored = state.get(f"{prefix}ranges")
        self.ranges = None if stored is None else torch.empty_like(stored, device=self.anchor.device)
        super()._load_from_state_dict(state, prefix, *arguments)
