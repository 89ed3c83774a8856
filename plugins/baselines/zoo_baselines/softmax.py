"""The final classifier of the feature-generating methods."""

from math import ceil
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.descent import Descent, Optimiser
from zoo_core.interfaces.fitting import CHUNK, full_batches, real_and_synthetic, synthetic_labels
from zoo_core.interfaces.layers import normal_linear
from zoo_core.interfaces.options import Count, Repeats, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import FinalClassifier
from zoo_core.interfaces.starts import class_means

SEEN_ROWS = 32  # synthetic ones of each seen class, for a warm start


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
    target: nn.Linear,
    embeddings: Tensor,
    labels: Tensor,
    options: SoftmaxSettings,
    size: int,
    epochs: int,
    start: nn.Linear | None = None,
) -> None:
    """Give `target` the weights of a linear softmax that is trained from `start`, or from random ones."""
    layer = start or normal_linear(target.in_features, target.out_features).to(embeddings.device)
    optimiser = Descent(layer.parameters(), Optimiser(rate=options.rate, betas=(0.5, 0.999)))
    steps = max(epochs * ceil(len(labels) / size), options.least_steps)
    steps = min(steps, options.most_steps or steps)
    for index in full_batches(len(labels), size, steps, labels.device):
        rows = embeddings.index_select(0, index)
        layer.weight.grad, layer.bias.grad = entropy_gradients(layer, rows, labels[index])
        optimiser.step()
    target.load_state_dict(layer.state_dict())


@torch.no_grad()
def nearest_mean(means: Tensor, centre: Tensor, length: Tensor, temperature: float) -> nn.Linear:
    """The layer that gives cos(h - centre, mean - centre) / temperature, for an h that lies `length` from the centre."""
    layer = nn.Linear(means.shape[1], len(means), device=means.device)
    layer.weight.copy_(F.normalize(means - centre, dim=1) / (temperature * length.clamp(min=1e-12)))
    layer.bias.copy_(-layer.weight @ centre)
    return layer


class Softmax(FinalClassifier):
    """W h + b over all classes, fitted by cross-entropy on real and synthetic rows.

    A second layer, over the unseen classes, serves conventional ZSL.

    With `warm` it starts as the cosine to each class's mean, and a low `rate` keeps it near that.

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
        warm: NonNegativeFloat = Field(default=0.0, description="start from the means, at this temperature")
        smoothing: float = Field(
            default=0.0,
            ge=0,
            le=1,
            description="with `warm`: the synthetic rows' share of a seen class's mean",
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

    def _synthetic_rows(self, data: TrainingData) -> slice:
        """Where those lie among `_rows`."""
        return slice(len(data), len(data) + len(synthetic_labels(data, self._per_class(data))))

    def _synthetic(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        return self.parts.embedder(self.parts.generator.synthesise(class_vectors, labels))["embedding"]

    @torch.no_grad()
    def _start(self, data: TrainingData, embeddings: Tensor, labels: Tensor) -> nn.Linear | None:
        """It first takes off the synthetic `embeddings` what sets such rows apart in the seen classes too."""
        if not self.options.warm:
            return None
        seen, classes = data.seen, len(data.class_vectors)
        wanted = torch.arange(seen, device=labels.device).repeat_interleave(SEEN_ROWS)
        made = torch.cat([self._synthetic(data.class_vectors, each) for each in wanted.split(CHUNK)])
        made, centre = (
            class_means(made, wanted, seen),
            class_means(embeddings, labels, classes)[:seen].mean(0),
        )
        drift = made.mean(0) - centre
        embeddings[self._synthetic_rows(data)] -= drift
        means = class_means(embeddings, labels, classes)
        means[:seen].lerp_(made - drift, self.options.smoothing)
        length = (embeddings[:CHUNK] - centre).norm(dim=1).mean()
        return nearest_mean(means, centre, length, self.options.warm)

    def fit(self, data: TrainingData) -> None:
        embeddings, labels = self._rows(data)
        size = self.options.batch or self.options.synthetic_per_class
        start = self._start(data, embeddings, labels)
        train_softmax(self.all, embeddings, labels, self.options, size, self.options.epochs, start)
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
