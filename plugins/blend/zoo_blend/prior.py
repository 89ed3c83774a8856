"""`blend`'s classifier for features and class vectors that may come from one vision-language model."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_blend.means import KernelMeans
from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.fitting import Grid
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.roles import Choice


class PriorMeans(KernelMeans):
    """score(x, c) = cos(whitened x, mean_c) + doubt_c + prior cos(x, t_c), where t_c is the class's vector.

    1. Take each t_c for a row of features: scale and whiten it, and centre it on the seen classes.
    2. Fit one slope so that the seen classes' means are near slope t_c, and regress only what is left of them.

    Validation sets this against `kernel_means`, whose prior is 0. That is all there is where class vectors and
    features differ in width.

    Shapes: embedding [batch, width], unscaled [batch, attributes], [classes, attributes] -> [batch, classes].
    Source: this project.
    """

    class Options(KernelMeans.Options):
        prior: Grid = Field(default=[1, 2, 4, 8], description="the weight of plain zero-shot's cosine")
        prior_ridge: PositiveFloat = Field(default=2, description="the ridge that goes with a prior")

    options: Options

    prior: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.reads_unscaled = parts.unscaled_sizes.features == parts.sizes.attributes
        if self.reads_unscaled:
            self.register_buffer("prior", torch.zeros(()))

    def choices(self) -> list[Choice]:
        if not self.reads_unscaled:
            return super().choices()
        plain = [choice | {"prior": 0.0} for choice in super().choices()]
        middle = plain[len(plain) // 2]
        smooth = middle | {"shrinkage": max(self.options.shrinkage), "ridge": self.options.prior_ridge}
        priors = [smooth | {"prior": weight} for weight in self.options.prior]
        half = len(priors) // 2  # on either side, so that the middle choice assumes no shared space
        return [*priors[:half], *plain, *priors[half:]]

    def choose(self, choice: Choice) -> None:
        super().choose(choice)
        if self.reads_unscaled:
            self.prior.fill_(choice["prior"])

    def _predicted(self, mix: Tensor, class_vectors: Tensor) -> Tensor:
        if not (self.reads_unscaled and self.prior):
            return super()._predicted(mix, class_vectors)
        rows = (
            self.parts["feature_scaler"](class_vectors) if "feature_scaler" in self.parts else class_vectors
        )
        rows, seen = self.parts.embed(rows)["embedding"] * self.scale, len(self.means)
        rows = rows - rows[:seen].mean(0)
        slope = (rows[:seen] * self.means).sum() / rows[:seen].square().sum().clamp(min=1e-12)
        expected = slope.clamp(min=0) * rows
        return expected + mix @ (self.means - expected[:seen])

    def class_side(self, class_vectors: Tensor) -> Tensor:
        """The columns of `kernel_means`, and then each class's unit vector times the prior."""
        side = super().class_side(class_vectors)
        if not self.reads_unscaled:
            return side
        return torch.cat([side, self.prior * F.normalize(class_vectors, dim=1)], 1)

    def forward(self, embedded: Outputs, class_side: Tensor) -> Tensor:
        if not self.reads_unscaled:
            return super().forward(embedded, class_side)
        rows = F.normalize(embedded["unscaled"], dim=1)
        side, vectors = class_side.tensor_split([-rows.shape[1]], dim=1)
        return super().forward(embedded, side) + F.linear(rows, vectors)
