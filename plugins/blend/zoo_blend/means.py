"""The classifier of `blend`: class means in a whitened space, predicted for classes that have no rows."""

from itertools import product

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import Grid, class_sums, embeddings_of
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Choice, FinalClassifier

MOST_KEPT = 1 << 23  # weights of one regression


class KernelMeans(FinalClassifier):
    """score(x, c) = cos(whitened x, mean_c) + doubt_c.

    1. Whiten each dimension by its within-class variance plus `shrinkage` times the mean of those.
    2. Regress the seen classes' means on their vectors, under the kernel exp((cos - 1) / width).
    3. An unseen class's mean is the prediction. A seen class's is its own, moved a little towards that.
    4. A prediction far from every seen class is a poor match even for its own rows, so an unseen class's
       score rises with the regression's predictive variance.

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
    means: Tensor
    kernel_settings: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        seen, width = parts.sizes.seen, parts.embedder.widths["embedding"]
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("means", torch.zeros(seen, width))
        self.register_buffer("kernel_settings", torch.ones(2))
        self._regressions: dict[tuple[float, float], tuple[Tensor, Tensor, Tensor]] = {}

    def fit(self, data: TrainingData) -> None:
        rows = embeddings_of(self.parts, data)
        sums, counts = class_sums(rows, data.labels, data.seen)
        variance = (sums / counts)[data.labels].sub_(rows).square_().mean(0)
        level = variance.mean().clamp(min=1e-12)
        self._spaces = {}
        for shrinkage in self.options.shrinkage:
            scale = (variance / level + shrinkage).rsqrt()
            self._spaces[shrinkage] = (
                scale,
                class_sums(F.normalize(rows * scale, dim=1), data.labels, data.seen)[0] / counts,
            )

    def choices(self) -> list[Choice]:
        grid = product(self.options.shrinkage, self.options.width, self.options.ridge)
        return [dict(zip(("shrinkage", "width", "ridge"), values, strict=True)) for values in grid]

    def choose(self, choice: Choice) -> None:
        self.scale, self.means = (each.clone() for each in self._spaces[choice["shrinkage"]])
        self.kernel_settings.copy_(torch.tensor([choice["width"], choice["ridge"] / choice["width"]]))

    def _kernel(self, class_vectors: Tensor) -> Tensor:
        """[classes, seen] in float64, since a wide kernel's entries differ only in their later digits.

        Vectors are centred, and attributes brought half-way to one scale, by the seen classes alone.
        """
        vectors, seen = F.normalize(class_vectors.cpu().double(), dim=1), len(self.means)
        spread, mean = torch.std_mean(vectors[:seen], dim=0)
        vectors = F.normalize((vectors - mean) / (spread + 0.3 * spread.mean() + 1e-12).sqrt(), dim=1)
        return ((vectors @ vectors[:seen].T - 1) / self.kernel_settings[0].item()).exp()

    def _predicted(self, mix: Tensor, class_vectors: Tensor) -> Tensor:
        """Every class's mean, from the regression's weights for the seen classes, [classes, seen]."""
        return mix @ self.means

    def _regression(self, class_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Each class's weights for the seen classes, and its doubt. Every shrinkage has the same, so they are kept."""
        width, ridge = self.kernel_settings.tolist()
        if (kept := self._regressions.get((width, ridge))) and kept[0].equal(class_vectors.cpu()):
            return kept[1:]
        kernel, seen = self._kernel(class_vectors), len(self.means)
        identity = torch.eye(seen, dtype=kernel.dtype)
        inverse = torch.linalg.inv(kernel[:seen] + ridge * identity)
        unseen = kernel[seen:] @ inverse
        # Measured from what a seen class's variance would be if it were left out.
        doubt = 1 - (unseen * kernel[seen:]).sum(1) - (1 / inverse.diagonal() - ridge).mean()
        mix = torch.cat(
            [(identity - ridge * inverse).float(), unseen.float()]
        )  # K (K + rI)^-1 = I - r (K + rI)^-1
        found = mix, F.pad(self.options.doubt * width * doubt, (seen, 0))
        if mix.numel() <= MOST_KEPT:
            self._regressions[width, ridge] = (class_vectors.to("cpu", copy=True), *found)
        return found

    def class_side(self, class_vectors: Tensor) -> Tensor:
        """Each class's unit mean and, in one more column, what is added to its score."""
        (mix, doubt), seen = self._regression(class_vectors), len(self.means)
        means = self._predicted(mix.to(self.means), class_vectors)
        means[:seen] = means[:seen].lerp(self.means, 1 - self.options.smoothing)
        return torch.cat([F.normalize(means, dim=1), doubt.to(means)[:, None]], 1)

    def forward(self, embedded: Outputs, class_side: Tensor) -> Tensor:
        return F.linear(
            F.normalize(embedded["embedding"] * self.scale, dim=1), class_side[:, :-1], class_side[:, -1]
        )
