"""The final classifier of the feature-generating methods."""

from math import ceil
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.descent import Descent, Optimiser
from zoo_core.interfaces.fitting import full_batches, real_and_synthetic
from zoo_core.interfaces.layers import normal_linear
from zoo_core.interfaces.options import Count, Repeats, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import FinalClassifier


class SoftmaxSettings(Settings):
    epochs: Count = 25
    least_steps: Annotated[NonNegativeInt, Repeats()] = Field(
        default=0, description="trains for longer on small data"
    )
    most_steps: PositiveInt | None = Field(default=None, description="stops early on large data")
    rate: PositiveFloat = 1e-3


def entropy_gradients(layer: nn.Linear, rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Those of the mean cross-entropy, for the weight and the bias."""
    errors = layer(rows).softmax(1)
    errors.scatter_(1, labels[:, None], errors.gather(1, labels[:, None]) - 1).div_(len(rows))
    return errors.T @ rows, errors.sum(0)


@torch.no_grad()
def train_softmax(
    target: nn.Linear, embeddings: Tensor, labels: Tensor, options: SoftmaxSettings, size: int, epochs: int
) -> None:
    """Give `target` the weights of a linear softmax that is trained from a fresh start."""
    layer = normal_linear(target.in_features, target.out_features).to(embeddings.device)
    optimiser = Descent(layer.parameters(), Optimiser(rate=options.rate, betas=(0.5, 0.999)))
    steps = max(epochs * ceil(len(labels) / size), options.least_steps)
    steps = min(steps, options.most_steps or steps)
    for index in full_batches(len(labels), size, steps, labels.device):
        rows = embeddings.index_select(0, index)
        layer.weight.grad, layer.bias.grad = entropy_gradients(layer, rows, labels[index])
        optimiser.step()
    target.load_state_dict(layer.state_dict())


class Softmax(FinalClassifier):
    """W h + b over all classes, fitted by cross-entropy on real and synthetic rows.

    A second layer, over the unseen classes, serves conventional ZSL.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Xian et al., CVPR 2018.
    """

    refits = takes_shots = True

    class Options(SoftmaxSettings):
        synthetic_per_class: Width = 100
        batch: PositiveInt | None = Field(default=None, description="default: synthetic_per_class")
        most_synthetic: PositiveInt | None = Field(
            default=None, description="in all; shared out among the classes"
        )
        zsl_epochs: Annotated[NonNegativeInt, Repeats()] = Field(
            default=100, description="0: ZSL uses the main layer's unseen scores"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        sizes, width = parts.sizes, parts.embedder.widths["embedding"]
        unseen = sizes.classes - sizes.seen
        self.all = normal_linear(width, sizes.classes)
        self.unseen = normal_linear(width, unseen) if options.zsl_epochs and unseen else None

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["generator", "embedder"]

    def _per_class(self, data: TrainingData) -> int:
        wanted, most = self.options.synthetic_per_class, self.options.most_synthetic
        return min(wanted, ceil(most / max(len(data.class_vectors) - data.seen, 1))) if most else wanted

    def _rows(self, data: TrainingData) -> tuple[Tensor, Tensor]:
        return real_and_synthetic(self.parts, data, self._per_class(data))

    def fit(self, data: TrainingData) -> None:
        embeddings, labels = self._rows(data)
        size = self.options.batch or self.options.synthetic_per_class
        train_softmax(self.all, embeddings, labels, self.options, size, self.options.epochs)
        if self.unseen:
            new = labels >= data.seen
            train_softmax(
                self.unseen,
                embeddings[new],
                labels[new] - data.seen,
                self.options,
                size,
                self.options.zsl_epochs,
            )

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        return self.all(embedded["embedding"])

    def unseen_scores(self, embedded: Outputs, class_vectors: Tensor) -> Tensor | None:
        return self.unseen(embedded["embedding"]) if self.unseen else None
