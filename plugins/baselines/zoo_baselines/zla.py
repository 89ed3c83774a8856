"""Zero-shot logit adjustment (Chen et al., 2022): a final classifier for any generator."""

from math import ceil, log

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.descent import Descent, Optimiser
from zoo_core.interfaces.fitting import full_batches, real_and_synthetic
from zoo_core.interfaces.layers import normal_linear
from zoo_core.interfaces.options import Count, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import FinalClassifier
from zoo_core.interfaces.starts import class_means, regression, start_as

SLOPE = 0.2


def offsets(labels: Tensor, seen: int, classes: int, sigma: float) -> Tensor:
    """log(sigma n_c / n) for a seen class with n_c of the n real rows; -log(how many there are) for an unseen one."""
    shares = torch.bincount(labels, minlength=seen) / len(labels)
    return F.pad((sigma * shares).log(), (0, classes - seen), value=-log(max(classes - seen, 1)))


class ZLA(FinalClassifier):
    """cos(x, M(a)). The network M is trained by cross-entropy on cos / temperature + `offsets`, which act in training only.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Chen et al., IJCAI 2022.
    """

    refits = takes_shots = True

    class Options(Settings):
        sigma: PositiveFloat = Field(default=30.0, description="larger favours the unseen classes")
        synthetic_per_class: Width = 10
        hidden: Width = 1024
        temperature: PositiveFloat = 0.04
        epochs: Count = 60
        steps: Count | None = Field(default=None, description="in place of epochs")
        batch: PositiveInt = 512
        rate: PositiveFloat = Field(default=1e-4, description="halved half-way")
        weight_decay: NonNegativeFloat = 1e-4
        warm: NonNegativeFloat = Field(
            default=0.0, description="start M as the regression of the class means, with this ridge"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.prototypes = self._network()

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["generator", "embedder"]

    def _network(self) -> nn.Sequential:
        hidden, width = self.options.hidden, self.parts.embedder.widths["embedding"]
        return nn.Sequential(
            normal_linear(self.parts.sizes.attributes, hidden),
            nn.LeakyReLU(SLOPE),
            normal_linear(hidden, width),
        )

    def fit(self, data: TrainingData) -> None:
        options, vectors = self.options, data.class_vectors
        embeddings, labels = real_and_synthetic(self.parts, data, options.synthetic_per_class)
        embeddings = F.normalize(embeddings, dim=1, out=embeddings).div_(options.temperature)
        adjustment = offsets(data.labels, data.seen, len(vectors), options.sigma)
        network = self._network().to(vectors.device)
        if options.warm:
            means, seen = class_means(embeddings, labels, len(vectors))[: data.seen], vectors[: data.seen]
            start_as(network, *regression(seen, means * (seen.norm() / means.norm()), options.warm), SLOPE)
        settings = Optimiser(rate=options.rate, betas=(0.5, 0.999), weight_decay=options.weight_decay)
        optimiser = Descent(network.parameters(), settings)
        steps = options.steps or options.epochs * ceil(len(labels) / options.batch)
        for step, index in enumerate(full_batches(len(labels), options.batch, steps, labels.device)):
            optimiser.rate = options.rate / (1 if 2 * step < steps else 2)
            logits = F.linear(
                embeddings.index_select(0, index), F.normalize(network(vectors), dim=1), adjustment
            )
            optimiser.minimise(F.cross_entropy(logits, labels[index]))
        self.prototypes.load_state_dict(network.state_dict())

    def class_side(self, class_vectors: Tensor) -> Tensor:
        return F.normalize(self.prototypes(class_vectors), dim=1)

    def forward(self, embedded: Outputs, prototypes: Tensor) -> Tensor:
        return F.normalize(embedded["embedding"], dim=1) @ prototypes.T
