"""Tip-Adapter's cache, without training."""

from itertools import product

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import Grid, class_sums, embeddings_of, ranks_in_class
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Choice
from zoo_vlm.zero_shot import SCALE, SharedSpaceClassifier, unit_rows


class TipCache(SharedSpaceClassifier):
    """score(x, c) = 100 x.t_c + alpha mean over the keys k of class c of exp(-beta (1 - x.k)).

    A key is a unit training row or, where a class has more rows than `keys`, the unit mean of several.
    Unseen classes have none.

    Shapes: embedding [batch, width], [classes, width] -> [batch, classes].
    Source: Zhang et al., ECCV 2022.
    """

    class Options(Settings):
        alpha: Grid = Field(default=[10, 20, 40, 100, 300, 1000, 5000])
        beta: Grid = Field(default=[3, 6, 12, 24, 48])
        keys: Width = Field(default=32, description="the most for a class")

    options: Options

    cache: Tensor
    shares: Tensor
    sharpness: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.register_buffer("cache", torch.zeros(parts.sizes.seen * options.keys, parts.sizes.attributes))
        self.register_buffer("shares", torch.zeros(parts.sizes.seen, options.keys))
        self.register_buffer("sharpness", torch.zeros(2))

    def fit(self, data: TrainingData) -> None:
        places = data.labels * self.options.keys + ranks_in_class(data.labels) % self.options.keys
        sums, counts = class_sums(embeddings_of(self.parts, data, unit=True), places, len(self.cache))
        self.cache.copy_(F.normalize(sums, dim=1))
        self.shares.copy_(F.normalize(counts.view_as(self.shares).float(), p=1, dim=1))

    def choices(self) -> list[Choice]:
        return [
            {"alpha": alpha, "beta": beta} for alpha, beta in product(self.options.alpha, self.options.beta)
        ]

    def choose(self, choice: Choice) -> None:
        self.sharpness.copy_(torch.tensor([choice["alpha"], choice["beta"]]))
        self._beta = choice["beta"]

    def class_side(self, class_vectors: Tensor) -> Tensor:
        return SCALE * F.normalize(class_vectors, dim=1)

    def _affinities(self, cosines: Tensor, beta: float | Tensor) -> Tensor:
        """[batch, keys] -> [batch, seen classes]."""
        return ((cosines - 1).mul_(beta).exp_().unflatten(1, self.shares.shape) * self.shares).sum(2)

    def row_side(self, embedded: Outputs) -> Outputs:
        cosines = unit_rows(embedded) @ self.cache.T
        found = [self._affinities(cosines, beta) for beta in self.options.beta]
        return super().row_side(embedded) | {"affinities by beta": torch.stack(found)}

    def forward(self, embedded: Outputs, class_side: Tensor) -> Tensor:
        rows, (alpha, beta) = unit_rows(embedded), self.sharpness
        if "affinities by beta" in embedded:
            affinities = embedded["affinities by beta"][self.options.beta.index(self._beta)]
        else:
            affinities = self._affinities(rows @ self.cache.T, beta)
        return rows @ class_side.T + F.pad(alpha * affinities, (0, len(class_side) - len(self.shares)))
