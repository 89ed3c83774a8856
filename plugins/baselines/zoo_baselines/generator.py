"""The conditional generator of f-CLSWGAN (Xian et al., 2018), which later methods keep."""

from copy import deepcopy
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, TrainingData
from zoo_core.interfaces.layers import class_side, normal_linear, wide
from zoo_core.interfaces.options import Carried, Warm, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Generator
from zoo_core.interfaces.starts import GaussianStart, paired

ENDS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "linear": nn.Identity}


class Network(nn.Module):
    """[noise; class vector] -> hidden -> features, with the first layer in its two halves."""

    def __init__(self, noise: int, attributes: int, hidden: int, features: int, end: str) -> None:
        super().__init__()
        self.from_noise = normal_linear(noise, hidden, bias=False)
        self.from_class = normal_linear(attributes, hidden)
        self.out = normal_linear(hidden, features)
        self.end = ENDS[end]()

    def hidden(self, noise: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        return F.leaky_relu_(
            self.from_noise(noise).add_(class_side(self.from_class, class_vectors, labels)), 0.2
        )

    def finish(self, hidden: Tensor) -> Tensor:
        features = self.out(hidden)  # in bfloat16 a sigmoid would round to 1
        return self.end(wide(features) if isinstance(self.end, nn.Sigmoid) else features)

    def forward(self, noise: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        return self.finish(self.hidden(noise, class_vectors, labels))


class MLPGenerator(Generator, capturable=True):
    """G(a, e) = end(U lrelu(W e + V a + b) + c), with e ~ N(0, I).

    With `warm`, a fixed `GaussianStart` is added and U starts at 0, so the network learns what that leaves out.

    Shapes: [classes, attributes], labels [batch] -> [batch, features].
    Source: Xian et al., CVPR 2018.
    """

    class Options(Settings):
        hidden: Width = 4096
        noise: Width | None = Field(
            default=None, description="default: the class vectors' width, or with `warm` the features'"
        )
        end: Annotated[Literal["relu", "sigmoid", "linear"], Carried(when_added="linear")] = Field(
            default="relu", description="signed features need linear"
        )
        jitter: NonNegativeFloat = Field(
            default=0.0, description="noise on class vectors in training, by their size"
        )
        average: float = Field(
            default=0.0, ge=0, lt=1, description="synthesise from weights averaged at this decay"
        )
        warm: Annotated[NonNegativeFloat, Warm(), Carried()] = Field(
            default=0.0, description="start from a closed form with this ridge"
        )

        @model_validator(mode="after")
        def _can_add(self) -> Self:
            if self.warm and self.end != "linear":
                raise ValueError("a warm start needs a linear end; set warm=0 or end=linear")
            return self

    options: Options

    updates: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        sizes = parts.sizes
        self.noise = options.noise or (sizes.features if options.warm else sizes.attributes)
        self.network = Network(self.noise, sizes.attributes, options.hidden, sizes.features, options.end)
        self.start = GaussianStart(self.noise, sizes.attributes, sizes.features) if options.warm else None
        if options.warm:
            nn.init.zeros_(self.network.out.weight)
        self.averaged = deepcopy(self.network).requires_grad_(False) if options.average else None
        self.register_buffer("updates", torch.zeros(()))

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    def warm_start(self, data: TrainingData) -> None:
        if self.start:
            self.start.fit(data, self.options.warm)

    def _draw(self, labels: Tensor) -> Tensor:
        return torch.randn(len(labels), self.noise, device=labels.device)

    def _jittered(self, class_vectors: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """With jitter each row has a vector of its own, which keeps the generator from learning classes by heart."""
        if not self.options.jitter:
            return class_vectors, labels
        spread = self.options.jitter * class_vectors.square().mean().sqrt()
        rows = class_vectors[labels]
        return rows.addcmul(torch.randn_like(rows), spread), torch.arange(len(labels), device=labels.device)

    def _base(self, noise: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor | float:
        return self.start(noise, class_vectors, labels) if self.start else 0.0

    def _in_training(self, noise: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        made = self.network(noise, *self._jittered(class_vectors, labels))
        return made + self._base(noise, class_vectors, labels) if self.start else made

    def _paired(self, labels: Tensor) -> Tensor:
        return paired(self._draw(labels)) if self.start else self._draw(labels)

    def forward(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        return self._in_training(self._draw(labels), class_vectors, labels)

    def synthesise(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        given = self._paired(labels), class_vectors, labels
        return (self.averaged or self.network)(*given) + self._base(*given)

    def after_update(self, batch: Batch) -> None:
        if self.averaged:
            self.updates += 1
            # The newest weights count for more at first, so that a short run is not mostly its random start.
            share = (9 / (8 + self.updates)).clamp(min=1 - self.options.average)
            for mean, weight in zip(self.averaged.parameters(), self.network.parameters(), strict=True):
                mean.lerp_(weight, share)
