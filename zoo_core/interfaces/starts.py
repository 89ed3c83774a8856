"""Closed forms from which a part can start, in its `warm_start`."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.data import TrainingData
from zoo_core.interfaces.fitting import at_most, class_sums, gram

TALL = 4  # rows for each column


def class_means(rows: Tensor, labels: Tensor, classes: int) -> Tensor:
    """[classes, width], with zeros for a class that has no rows."""
    sums, counts = class_sums(rows, labels, classes)
    return sums / counts.clamp(min=1)


def regression(inputs: Tensor, targets: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """The weight and the free bias of a ridge regression, shaped as a linear layer's.

    `ridge` is in units of the centred inputs' mean squared singular value, so their scale does not matter.
    """
    x, y = inputs.cpu().double(), targets.cpu().double()
    centred, rank = x - x.mean(0), max(min(len(x) - 1, x.shape[1]), 1)
    if len(x) > TALL * x.shape[1]:  # X'X has the same axes, at a fraction of the cost
        squares, axes = torch.linalg.eigh(gram(centred))
        cross, right = y.T @ centred @ axes, axes.T
    else:
        left, values, right = torch.linalg.svd(centred, full_matrices=False)
        squares, cross = values.square(), y.T @ left * values
    weight = cross / (squares.clamp(min=0) + ridge * squares.sum() / rank).clamp(min=1e-30) @ right
    return weight.to(targets), (y.mean(0) - weight @ x.mean(0)).to(targets)


def mirrored(axes: Tensor, units: int) -> Tensor:
    """The weight [QA'; -QA'] of so many units, for a random rotation Q. A ReLU after it loses nothing of xA.

    `axes` A are [width, count]. Each takes two units, and with fewer the first of them are kept.
    """
    axes = axes[:, : units // 2]
    turned = nn.init.orthogonal_(torch.empty(units // 2, axes.shape[1])).to(axes) @ axes.T
    return F.pad(torch.cat([turned, -turned]), (0, 0, 0, units % 2))


@torch.no_grad()
def start_as(network: nn.Module, weight: Tensor, bias: Tensor, slope: float = 0.0, spare: int = 0) -> None:
    """Make two linear layers, with a ReLU of this slope between them, compute weight x + bias.

    With too few hidden units for the whole map, its leading part is kept. The last `spare` units get zeros.
    """
    first, last = (each for each in network.modules() if isinstance(each, nn.Linear))
    axes = torch.linalg.svd(weight.cpu(), full_matrices=False)[2].T
    first.weight.copy_(F.pad(mirrored(axes, first.out_features - spare), (0, 0, 0, spare)))
    first.bias.zero_()
    last.weight.copy_(weight @ first.weight.T / (1 + slope))
    last.bias.copy_(bias)


class GaussianStart(nn.Module):
    """M a + m + L e: the seen classes' means regressed on their vectors, and noise with their rows' covariance."""

    weight: Tensor
    bias: Tensor
    root: Tensor

    def __init__(self, noise: int, attributes: int, features: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(features, attributes))
        self.register_buffer("bias", torch.zeros(features))
        self.register_buffer("root", torch.zeros(noise, features))

    def fit(self, data: TrainingData, ridge: float) -> None:
        means, some = class_means(data.features, data.labels, data.seen), at_most(len(data))
        self.weight, self.bias = regression(data.class_vectors[: data.seen], means, ridge)
        rest = data.features[some] - means[data.labels[some]]
        variance, axes = torch.linalg.eigh(gram(rest) / len(rest))
        root = (axes * variance.clamp(min=0).sqrt()).T.flip(0)[: len(self.root)]
        self.root[: len(root)] = root

    def forward(self, noise: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        return torch.addmm(F.linear(class_vectors[labels], self.weight, self.bias), noise, self.root)


def paired(noise: Tensor) -> Tensor:
    """Neighbouring rows get e and -e, in place, so that a few rows of a `GaussianStart` give their class's mean."""
    noise[1::2] = -noise[:-1:2]
    return noise
