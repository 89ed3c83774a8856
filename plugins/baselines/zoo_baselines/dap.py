"""Direct attribute prediction (Lampert et al., 2009), and FDAT (Feng and Zhao, 2021), its form for sensor readings."""

from math import e

import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import Grid, class_sums, embeddings_of, gram
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Choice, FinalClassifier


def cuts_of(seen_vectors: Tensor) -> Tensor:
    """The value above which a class has each attribute: its mean over the seen classes.

    Yes/no vectors are cut at 0, even if each was scaled to unit length.
    """
    yes_or_no = (seen_vectors == 0) | seen_vectors.isclose(seen_vectors.amax(1, keepdim=True))
    return torch.zeros_like(seen_vectors[0]) if yes_or_no.all() else seen_vectors.mean(0)


class _ByAttributes(FinalClassifier):
    cuts: Tensor

    def __init__(self, options: Settings, parts: Parts) -> None:
        super().__init__(options, parts)
        self.register_buffer("cuts", torch.zeros(parts.sizes.attributes))

    def class_side(self, class_vectors: Tensor) -> Tensor:
        """1 where a class has an attribute, and else 0."""
        return (class_vectors > self.cuts).float()

    def _sides(self, data: TrainingData) -> Tensor:
        """Fit the cuts, and return which seen classes lack and have each attribute, [2, attributes, seen]."""
        self.cuts = cuts_of(data.class_vectors[: data.seen])
        has = self.class_side(data.class_vectors[: data.seen]).T.cpu().double()
        return torch.stack([1 - has, has])


class DAP(_ByAttributes):
    """sum over attributes of log p(the class's value | x) - log p(that value), divided by their number.

    Each p(. | x) is a linear discriminant: two Gaussians with one covariance, to which `shrinkage` times its mean
    variance is added. A prior is the share of seen classes, with one more counted on each side.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Lampert, Nickisch and Harmeling, CVPR 2009.
    """

    class Options(Settings):
        shrinkage: Grid = Field(default=[0.1, 1.0, 10.0])
        temperature: Grid = Field(default=[1.0, 4.0], description="divides the discriminants")

    options: Options

    weight: Tensor
    bias: Tensor
    prior: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        attributes = parts.sizes.attributes
        self.register_buffer("weight", torch.zeros(attributes, parts.embedder.widths["embedding"]))
        self.register_buffer("bias", torch.zeros(attributes))
        self.register_buffer("prior", torch.zeros(attributes))  # as log-odds

    def fit(self, data: TrainingData) -> None:
        sides, rows = self._sides(data), embeddings_of(self.parts, data)
        sums, counts = (each.cpu().double() for each in class_sums(rows, data.labels, data.seen))
        self._counts = (sides @ counts)[..., 0]
        self._means = sides @ sums / self._counts[..., None].clamp(min=1)
        centre = rows.mean(0)
        self._variance, self._axes = torch.linalg.eigh(gram(rows - centre) / len(rows))
        self.prior.copy_((sides.sum(2) + 1).log().diff(dim=0)[0])

    def choices(self) -> list[Choice]:
        options = self.options
        return [
            {"shrinkage": each, "temperature": t} for each in options.shrinkage for t in options.temperature
        ]

    def choose(self, choice: Choice) -> None:
        known, share = self._counts.amin(0) > 0, self._counts[1] / self._counts.sum(0)
        gap = (self._means[1] - self._means[0]) * known[:, None]
        variance = self._variance + (choice["shrinkage"] * self._variance.mean()).clamp(min=1e-30)
        weight = (gap @ self._axes / variance) @ self._axes.T
        # Sherman-Morrison: an attribute's within covariance is the total one less a rank-one part.
        weight /= (1 - share * (1 - share) * (weight * gap).sum(1))[:, None] * choice["temperature"]
        self.weight.copy_(weight)
        self.bias.copy_(self.prior.cpu() - (weight * self._means.mean(0)).sum(1))

    def forward(self, embedded: Outputs, has: Tensor) -> Tensor:
        odds = F.linear(embedded["embedding"], self.weight, self.bias)
        lacking = (F.softplus(self.prior) - F.softplus(odds)).sum(1, keepdim=True)
        return (lacking + (odds - self.prior) @ has.T) / has.shape[1]


class FDAT(_ByAttributes):
    """Minus the number of attributes on which a class differs from those that Gaussian naive Bayes predicts.

    It works on each attribute's leading eigenvectors of m'Km + 1e-5 X'X, all joined. X has the centred rows, m their
    sums where the attribute is 0 and 1, and K = [[1, 1/e], [1/e, 1]].

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Feng and Zhao, IEEE TII 2021.
    """

    class Options(Settings):
        components: PositiveInt = Field(default=20, description="for each attribute")

    options: Options

    axes: Tensor
    squares: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        attributes, width = parts.sizes.attributes, parts.embedder.widths["embedding"]
        joined = attributes * min(options.components, width)
        # In float64: raw readings lie thousands of their deviations from 0.
        shapes = {"axes": (width, joined), "squares": (attributes, joined), "weight": (attributes, joined)}
        for name, shape in (shapes | {"bias": (attributes,)}).items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    def fit(self, data: TrainingData) -> None:
        sides, labels = self._sides(data), data.labels.cpu()
        rows = embeddings_of(self.parts, data).cpu().double()
        centred = rows - rows.mean(0)
        sums, counts = class_sums(centred, labels, data.seen)
        kernel, floor = torch.tensor([[1, 1 / e], [1 / e, 1]], dtype=rows.dtype), 1e-5 * gram(centred)
        leading = slice(-self.options.components, None)
        axes = [torch.linalg.eigh(m.T @ kernel @ m + floor)[1][:, leading] for m in (sides @ sums).unbind(1)]
        self.axes.copy_(torch.cat(axes, 1))
        self._fit_naive_bayes(rows @ self.axes.cpu(), labels, sides, sides @ counts.double())

    def _fit_naive_bayes(self, rows: Tensor, labels: Tensor, sides: Tensor, counts: Tensor) -> None:
        """The log-odds are a quadratic in each dimension. An attribute with rows on one side only keeps that value."""
        mean, square = (
            sides @ class_sums(each, labels, sides.shape[2])[0] / counts.clamp(min=1)
            for each in (rows, rows**2)
        )
        variance = (square - mean**2).clamp(min=0) + (1e-9 * rows.var(0, correction=0).max()).clamp(min=1e-30)
        constant = counts[..., 0].clamp(min=1).log() - (variance.log() + mean**2 / variance).sum(2) / 2
        known = counts.amin(0) > 0
        self.squares.copy_((-0.5 / variance).diff(dim=0)[0] * known)
        self.weight.copy_((mean / variance).diff(dim=0)[0] * known)
        self.bias.copy_(torch.where(known[:, 0], constant.diff(dim=0)[0], counts.diff(dim=0)[0, :, 0].sign()))

    def forward(self, embedded: Outputs, has: Tensor) -> Tensor:
        rows = embedded["embedding"].double() @ self.axes
        found = (rows.square() @ self.squares.T + rows @ self.weight.T + self.bias > 0).float()
        return -(found @ (1 - has).T + (1 - found) @ has.T)
