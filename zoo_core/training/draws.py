"""Rows drawn as the feature-generating papers draw them."""

from collections.abc import Iterator

import torch
from torch import Tensor

from zoo_core.interfaces.stage import Batches


class RandomDraws(Batches, capturable=True):
    """Each batch is distinct rows, drawn without regard to earlier batches; all rows, if there are fewer.

    Shapes: [rows, ...] -> [size, ...] and labels [size], again and again.
    Source: the code of Xian et al., CVPR 2018.
    """

    def indices(self, rows: int, rng: torch.Generator) -> Iterator[Tensor]:
        while True:
            yield torch.randperm(rows, generator=rng)[: self.options.size]
