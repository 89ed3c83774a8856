"""ESZSL and SAE. Each is solved in the eigenbases of two Gram matrices, found once for its whole grid."""

from itertools import product
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import Grid, class_sums, embeddings_of, gram
from zoo_core.interfaces.layers import bilinear
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Choice, FinalClassifier

DECADES = [10.0**power for power in range(-3, 4)]


class _Bilinear(FinalClassifier):
    """Scores through one [embedding, attributes] matrix."""

    weight: Tensor

    def __init__(self, options: Settings, parts: Parts) -> None:
        super().__init__(options, parts)
        self.register_buffer(
            "weight", torch.zeros(parts.embedder.widths["embedding"], parts.sizes.attributes)
        )

    def _decompose(self, data: TrainingData, unit_rows: bool, by_rows: bool, signed: bool = False) -> None:
        """X'X = R diag(q) R', A'A = Q diag(p) Q', and R' X'YA Q. `by_rows` has a class's vector once a row."""
        x, a = embeddings_of(self.parts, data, unit_rows), data.class_vectors[: data.seen].cpu().double()
        sums, counts = (each.cpu().double() for each in class_sums(x, data.labels, data.seen))
        sums = 2 * sums - sums.sum(0) if signed else sums  # X'(2Y - 1)
        q, self._r = torch.linalg.eigh(gram(x))
        p, self._q = torch.linalg.eigh(a.T @ (a * counts if by_rows else a))
        self._of_features, self._of_classes = q.clamp(min=0)[:, None], p.clamp(min=0)
        self._cross = (sums @ self._r).T @ (a @ self._q)

    def _solution(self, divisor: Tensor) -> Tensor:
        return self._r @ ((self._cross / divisor) @ self._q.T)


class ESZSL(_Bilinear):
    """W = (X'X + alpha I)^-1 X'YA (A'A + beta I)^-1, and the score is x'Wa.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Romera-Paredes and Torr, ICML 2015.
    """

    class Options(Settings):
        alpha: Grid = DECADES
        beta: Grid = DECADES
        signed: bool = Field(default=False, description="Y is -1 and 1, as in the paper, and not 0 and 1")

    options: Options

    def fit(self, data: TrainingData) -> None:
        self._decompose(data, unit_rows=False, by_rows=False, signed=self.options.signed)

    def choices(self) -> list[Choice]:
        return [
            {"alpha": alpha, "beta": beta} for alpha, beta in product(self.options.alpha, self.options.beta)
        ]

    def choose(self, choice: Choice) -> None:
        self.weight.copy_(
            self._solution((self._of_features + choice["alpha"]) * (self._of_classes + choice["beta"]))
        )

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        return bilinear(embedded["embedding"], self.weight, class_vectors)


class SAE(_Bilinear):
    """cos(x, a P), or cos(x P', a) by the encoder's rule.

    P minimises |X - TP|^2 + weight |XP' - T|^2, where T has each row's class vector.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Kodirov, Xiang and Gong, CVPR 2017.
    """

    class Options(Settings):
        weight: Grid = DECADES
        rule: Literal["decoder", "encoder"] = "decoder"
        unit_rows: bool = True

    options: Options

    def fit(self, data: TrainingData) -> None:
        self._decompose(data, unit_rows=True, by_rows=True)

    def choices(self) -> list[Choice]:
        return [{"weight": weight} for weight in self.options.weight]

    def choose(self, choice: Choice) -> None:
        # T'T is singular whenever there are fewer seen classes than attributes.
        divisor = self._of_classes + choice["weight"] * self._of_features
        solution = (1 + choice["weight"]) * self._solution(divisor.clamp(min=1e-10 * divisor.max()))
        self.weight.copy_(F.normalize(solution, dim=0) if self.options.unit_rows else solution)

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        rows, classes = embedded["embedding"], class_vectors
        if self.options.rule == "decoder":
            classes = classes @ self.weight.T
        else:
            rows = rows @ self.weight
        return F.normalize(rows, dim=1) @ F.normalize(classes, dim=1).T
