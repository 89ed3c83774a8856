"""The classifier of `blend`: class means in a whitened space, predicted for classes that have no rows."""

from functools import partial
from itertools import product

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_blend.growing import GrowingMeans
from zoo_blend.regression import Regression
from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import Grid, class_sums, embeddings_of, settled_shares
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Choice
from zoo_core.interfaces.rows import by_chunks

# Seen classes. Validation may lower the trust below the first; below the second, they tell little of any other.
TRUSTED_FROM, FEWEST_SEEN = 20, 4


def _whitened(rows: Tensor, scale: Tensor) -> Tensor:
    return F.normalize(rows * scale, dim=1)


class KernelMeans(GrowingMeans):
    """score(x, c) = cos(whitened x, mean_c) + doubt_c.

    1. Whiten each dimension by its within-class variance plus `shrinkage` times the mean of those.
    2. Regress the seen classes' means on their vectors, under the kernel exp((cos - 1) / width).
    3. An unseen class's mean is the prediction. A seen class's is its own, moved a little towards that, and further
       if it has few rows.
    4. A prediction far from every seen class is a poor match even for its own rows, so an unseen class's
       score rises with the regression's predictive variance.
    5. With few seen classes, predictions are mere mixes of them. Unseen classes' scores are then multiplied by a
       `trust` below 1, so that they win the rows that are far from every seen class.
    6. Shots and unlabelled rows move the means afterwards, as `GrowingMeans` and `pool.py` say.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: this project.
    """

    class Options(Settings):
        shrinkage: Grid = Field(default=[0.3, 1, 3])
        width: Grid = Field(default=[1, 3, 30], description="the widest is nearly a linear kernel")
        ridge: Grid = Field(default=[0.02, 0.1, 0.5], description="divided by the width")
        smoothing: float = Field(
            default=0.3, ge=0, le=1, description="the prediction's share of a seen class's mean"
        )
        doubt: NonNegativeFloat = Field(default=0.15, description="the weight of the predictive variance")

    options: Options

    scale: Tensor
    settled: Tensor
    kernel_settings: Tensor
    trust: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        seen, width = parts.sizes.seen, parts.embedder.widths["embedding"]
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("settled", torch.ones(seen))
        self.register_buffer("kernel_settings", torch.ones(2))
        self.register_buffer("trust", torch.ones(()))
        self._last: tuple[list[float], Tensor, Regression] | None = None

    def fit(self, data: TrainingData) -> None:
        rows = embeddings_of(self.parts, data)
        sums, counts = class_sums(rows, data.labels, data.seen)
        variance = (sums / counts)[data.labels].sub_(rows).square_().mean(0)
        self.counts.copy_(counts[:, 0])
        self.settled.copy_(settled_shares(data.labels, data.seen))
        level = variance.mean().clamp(min=1e-12)
        self._spaces = {}
        for shrinkage in self.options.shrinkage:
            scale = (variance / level + shrinkage).rsqrt()
            unit = by_chunks(partial(_whitened, scale=scale), rows)
            self._spaces[shrinkage] = scale, class_sums(unit, data.labels, data.seen)[0] / counts

    def _middle(self) -> Choice:
        grids = {name: getattr(self.options, name) for name in ("shrinkage", "width", "ridge")}
        return {name: grid[len(grid) // 2] for name, grid in grids.items()}

    def _with_trust(self, trust: float) -> list[Choice]:
        """The middle settings, first at the middle shrinkage."""
        middle = self._middle() | ({"trust": trust} if trust < 1 else {})
        others = [each for each in self.options.shrinkage if each != middle["shrinkage"]]
        return [middle, *(middle | {"shrinkage": each} for each in others)]

    def choices(self) -> list[Choice]:
        grid = product(self.options.width, self.options.ridge, self.options.shrinkage)
        found = [{"shrinkage": shrinkage, "width": width, "ridge": ridge} for width, ridge, shrinkage in grid]
        if self.parts.sizes.seen >= TRUSTED_FROM:
            return found
        return [*self._with_trust(0.25), *found, *self._with_trust(0.5)]

    def few_choices(self) -> list[Choice]:
        seen = self.parts.sizes.seen
        trusts = (0.25, 0.5) if seen < FEWEST_SEEN else (1, 0.5) if seen < TRUSTED_FROM else (1,)
        return [choice for trust in trusts for choice in self._with_trust(trust)]

    def choose(self, choice: Choice) -> None:
        self.scale, self.means = (each.clone() for each in self._spaces[choice["shrinkage"]])
        self.kernel_settings.copy_(torch.tensor([choice["width"], choice["ridge"] / choice["width"]]))
        self.trust.fill_(choice.get("trust", 1))

    def _predicted(self, regression: Regression, class_vectors: Tensor) -> Tensor:
        return regression(self.means)

    def _regression(self, class_vectors: Tensor) -> Regression:
        """The last one is kept, since choices that follow each other differ mostly in other things."""
        settings, vectors = self.kernel_settings.tolist(), class_vectors.to("cpu", copy=True)
        if not (self._last and self._last[0] == settings and self._last[1].equal(vectors)):
            self._last = None  # frees it first
            self._last = settings, vectors, Regression.of(vectors, len(self.means), *settings)
        return self._last[2]

    def expected(self, class_vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        regression, seen = self._regression(class_vectors), len(self.means)
        means = self._predicted(regression, class_vectors)
        left_out = self.means - (self.means - means[:seen]) / (1 - regression.leverage[:, None]).to(means)
        means[:seen] = left_out.lerp(
            means[:seen].lerp(self.means, 1 - self.options.smoothing), self.settled[:, None]
        )
        doubts = F.pad(self.options.doubt * self.kernel_settings[0].item() * regression.variance, (seen, 0))
        return means, doubts.to(means), left_out

    def class_side(self, class_vectors: Tensor) -> Tensor:
        """Each class's unit mean and, in one more column, what is added to its score."""
        (means, doubts, _), seen = self.expected(class_vectors), len(self.means)
        means, _, left = self.grown(means)
        trust = F.pad(1 - (1 - self.trust) * left[seen:], (seen, 0), value=1)
        added = trust * doubts * left - self.growth[1] * (1 - left)
        return torch.cat([trust[:, None] * F.normalize(means, dim=1), added[:, None]], 1)

    def built_from(self, class_vectors: Tensor) -> Tensor:
        return self._regression(class_vectors)(torch.eye(len(self.means)))

    def unit_rows(self, embedded: Outputs) -> Tensor:
        return _whitened(embedded["embedding"], self.scale)

    def forward(self, embedded: Outputs, class_side: Tensor) -> Tensor:
        return F.linear(self.unit_rows(embedded), class_side[:, :-1], class_side[:, -1])
