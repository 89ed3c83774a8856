"""The seen/unseen gate of the authors' code, and the prediction rule that uses it."""

from math import log

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, Outputs
from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.options import Width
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
    """W tril(sqrt(cov(x1, x2))) + b, where x1 and x2 are the reduced map under channel and under spatial attention.

    Shapes: map [batch, channels, height, width] -> [batch, seen].
    Source: the code of Wang et al., AAAI 2021.
    """

    class Options(Settings):
        channels: Width = 256

    options: Options

    lower: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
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
    def needs(cls, options: Options) -> list[str]:
        return ["embedder.map"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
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
    """W t + b, on pooled features. Stored features have no positions, and so no second moments.

    Shapes: [batch, width] -> [batch, seen].
    Source: this project, after the code of Wang et al., AAAI 2021.
    """

    def __init__(self, options: Settings, parts: Parts) -> None:
        super().__init__(options, parts)
        self.reads = "pooled" if "pooled" in parts.embedder.widths else "embedding"
        self.logits = nn.Linear(parts.embedder.widths[self.reads], parts.sizes.seen)

    @classmethod
    def offers(cls, options: Settings) -> list[str]:
        return ["logits"]

    def forward(self, embedded: Outputs) -> Tensor:
        return self.logits(embedded[self.reads])


class GateEntropy(Loss, capturable=True):
    """L_gate = -mean log softmax(gate(x))_y, which trains the gate as a classifier of the seen classes.

    Shapes: logits [batch, seen], labels [batch] -> a scalar.
    Source: the code of Wang et al., AAAI 2021.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["embedder", "gate.logits"]

    def forward(self, batch: Batch) -> Tensor:
        return F.cross_entropy(wide(self.parts["gate"](batch.embedded("real"))), batch.labels)


class Gated(FinalClassifier):
    """A seen class scores the gate's log-odds for it, less the threshold's; the nearest unseen class scores 0.

    So the seen class wins when its probability reaches the threshold, and calibration moves that threshold.

    Shapes: the embedder's outputs, [classes, attributes] -> [batch, classes].
    Source: the code of Wang et al., AAAI 2021.
    """

    class Options(Settings):
        threshold: float = Field(default=0.9, gt=0, lt=1, description="before calibration")

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["gate.logits", "comparator", "embedder"]

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        logits, theta = self.parts["gate"](embedded), self.options.threshold
        best = logits.argmax(1, keepdim=True)
        # log(1 - p) loses everything once p rounds to 1, so the best class is set against the rest directly.
        rest = logits.scatter(1, best, -torch.inf).logsumexp(1, keepdim=True)
        near = self.parts.compare(embedded, class_vectors[self.parts.sizes.seen :])
        return torch.cat([logits - rest - log(theta / (1 - theta)), near - near.amax(1, keepdim=True)], 1)
