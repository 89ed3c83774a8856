"""The seen/unseen gate of the authors' code, and the prediction rule that uses it."""

from math import log
from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, Outputs
from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.part import Part, Parts, Settings
from zoo_core.interfaces.roles import FinalClassifier, Loss


def convolution(inputs: int, outputs: int, size: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def square_root(matrices: Tensor, iterations: int = 5) -> Tensor:
    """Newton-Schulz, on a batch of matrices that are first scaled to trace 1."""
    trace = matrices.diagonal(dim1=1, dim2=2).sum(1).clamp(min=1e-6)[:, None, None]
    identity = torch.eye(matrices.shape[1], dtype=matrices.dtype, device=matrices.device)
    y = matrices / trace
    z = t = (3 * identity - y) / 2  # the first round starts from Z = I, and the last needs no Z
    for left in reversed(range(iterations - 1)):
        y = y @ t
        t = (3 * identity - z @ y) / 2
        z = t @ z if left else z
    return trace.sqrt() * (y @ t)


class SecondOrderGate(Part, capturable=True):
    """A linear layer on the square root of the covariance of a map under two kinds of attention."""

    class Options(Settings):
        channels: PositiveInt = 256

    lower: Tensor

    def __init__(self, options: Any, parts: Parts) -> None:
        super().__init__(options, parts)
        size, narrow = options.channels, max(1, options.channels // 16)
        self.reduce = nn.Sequential(
            convolution(parts.embedder.widths["map"], size), nn.BatchNorm2d(size), nn.ReLU()
        )
        self.by_place = nn.Sequential(
            convolution(size, size, 3), nn.ReLU(), convolution(size, 1), nn.Sigmoid()
        )
        self.by_channel = nn.Sequential(
            convolution(size, narrow), nn.ReLU(), convolution(narrow, size), nn.Sigmoid()
        )
        self.logits = nn.Linear(size * (size + 1) // 2, parts.sizes.seen)
        self.register_buffer(
            "lower", torch.ones(size, size).tril().flatten().nonzero()[:, 0], persistent=False
        )

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["embedder.map"]

    @classmethod
    def offers(cls, options: Any) -> list[str]:
        return ["logits"]

    def forward(self, embedded: Outputs) -> Tensor:
        x = self.reduce(embedded["map"])
        weightings = (self.by_channel(x.mean((2, 3), keepdim=True)), self.by_place(x))
        first, second = (wide(x * (1 + weighting)).flatten(2) for weighting in weightings)
        with torch.autocast(x.device.type, enabled=False):
            first, second = first - first.mean(2, keepdim=True), second - second.mean(2, keepdim=True)
            root = square_root(first @ second.mT / first.shape[2])
        return self.logits(root.flatten(1).index_select(1, self.lower))


class LinearGate(Part, capturable=True):
    """Stored features have no positions, and so no second moments."""

    def __init__(self, options: Any, parts: Parts) -> None:
        super().__init__(options, parts)
        self.reads = "pooled" if "pooled" in parts.embedder.widths else "embedding"
        self.logits = nn.Linear(parts.embedder.widths[self.reads], parts.sizes.seen)

    @classmethod
    def offers(cls, options: Any) -> list[str]:
        return ["logits"]

    def forward(self, embedded: Outputs) -> Tensor:
        return self.logits(embedded[self.reads])


class GateEntropy(Loss, capturable=True):
    """L_gate."""

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["embedder", "gate.logits"]

    def forward(self, batch: Batch) -> Tensor:
        return F.cross_entropy(wide(self.parts["gate"](batch.embedded("real"))), batch.labels)


class Gated(FinalClassifier):
    """A seen class scores the gate's log-odds for it, less the threshold's; the nearest unseen class scores 0.

    So the seen class wins when its probability reaches the threshold, and calibration moves that threshold.
    """

    class Options(Settings):
        threshold: float = Field(default=0.9, gt=0, lt=1, description="before calibration")

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["gate.logits", "comparator", "embedder"]

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        logits, theta = self.parts["gate"](embedded), self.options.threshold
        best = logits.argmax(1, keepdim=True)
        # log(1 - p) loses everything once p rounds to 1, so the best class is set against the rest directly.
        rest = logits.scatter(1, best, -torch.inf).logsumexp(1, keepdim=True)
        near = self.parts.comparator(embedded["embedding"], class_vectors[self.parts.sizes.seen :])
        return torch.cat([logits - rest - log(theta / (1 - theta)), near - near.amax(1, keepdim=True)], 1)
