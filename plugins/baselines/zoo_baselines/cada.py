"""CADA-VAE (Schönfeld et al., 2019): a VAE of features and one of class vectors, with one latent space."""

from typing import Annotated, Literal, NamedTuple, cast

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_baselines.softmax import Softmax
from zoo_baselines.vaegan import divergence
from zoo_core.interfaces.batch import Batch, Outputs, TrainingData
from zoo_core.interfaces.fitting import CHUNK, embeddings_of, principal_axes
from zoo_core.interfaces.layers import Linear, class_side, wide
from zoo_core.interfaces.options import Warm, Width
from zoo_core.interfaces.part import Part, Parts, Settings
from zoo_core.interfaces.roles import Embedder, Loss
from zoo_core.interfaces.starts import class_means, regression, start_as


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    first, last = Linear(inputs, hidden), Linear(hidden, outputs)
    for layer in (first, last):
        nn.init.xavier_uniform_(layer.weight, gain=0.5)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(first, nn.ReLU(), last)


def start_encoder(network: nn.Module, weight: Tensor, bias: Tensor, rest: Tensor) -> None:
    """With the mean weight x + bias, and the variance of `rest`, which is how rows differ from their class."""
    log_variance = rest.square().mean().clamp(min=1e-6).log().expand_as(bias)
    start_as(network, torch.cat([weight, torch.zeros_like(weight)]), torch.cat([bias, log_variance]))


class Gaussian(NamedTuple):
    mean: Tensor
    log_variance: Tensor


class Latent(Embedder, capturable=True):
    """The encoder of features: [mean; log variance] = MLP(x). The embedding is the mean.

    Shapes: [batch, features] -> embedding and log_variance, each [batch, width].
    Source: Schönfeld et al., CVPR 2019.
    """

    class Options(Settings):
        hidden: Width = 1560
        width: Width = 64
        warm: Annotated[bool, Warm()] = Field(
            default=False, description="start along the axes in which the class means differ"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.widths = {"embedding": options.width, "log_variance": options.width}
        self.encode = mlp(parts.sizes.features, options.hidden, 2 * options.width)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["log_variance"]

    def warm_start(self, data: TrainingData) -> None:
        if self.options.warm:
            means = class_means(data.features, data.labels, data.seen)
            axes = principal_axes(means - means.mean(0), self.options.width)[1]
            weight = F.pad(axes, (0, self.options.width - axes.shape[1])).T
            start_encoder(
                self.encode, weight, -weight @ means.mean(0), (data.features - means[data.labels]) @ axes
            )

    def forward(self, inputs: Tensor) -> Outputs:
        return dict(zip(self.widths, wide(self.encode(inputs)).chunk(2, dim=1), strict=True))


class Coders(Part, capturable=True):
    """Three MLPs: Ea(a) = [mean; log variance], and the decoders Dx(z) and Da(z).

    Shapes: [classes, attributes] -> twice [batch, width]; [batch, width] -> [batch, features] and [batch, attributes].
    Source: Schönfeld et al., CVPR 2019.
    """

    class Options(Settings):
        class_encoder: Width = Field(default=1450, description="hidden units")
        class_decoder: Width = 665
        feature_decoder: Width = 1660
        sampling: Literal["code", "paper"] = Field(
            default="paper", description="code: mean + exp(l) e, with one e for all of a row's dimensions"
        )
        warm: Annotated[NonNegativeFloat, Warm()] = Field(
            default=0.0, description="start each as a regression on the class means, with this ridge"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        sizes, width = parts.sizes, parts.embedder.widths["embedding"]
        self.encode_class = mlp(sizes.attributes, options.class_encoder, 2 * width)
        self.decode_class = mlp(width, options.class_decoder, sizes.attributes)
        self.decode_features = mlp(width, options.feature_decoder, sizes.features)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder.log_variance"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["latent class codes"]

    def warm_start(self, data: TrainingData) -> None:
        if not (ridge := self.options.warm):
            return
        codes, vectors = embeddings_of(self.parts, data), data.class_vectors[: data.seen]
        means, features = (class_means(each, data.labels, data.seen) for each in (codes, data.features))
        start_encoder(self.encode_class, *regression(vectors, means, ridge), codes - means[data.labels])
        start_as(self.decode_class, *regression(means, vectors, ridge))
        start_as(self.decode_features, *regression(means, features, ridge))

    def of_classes(self, class_vectors: Tensor, labels: Tensor) -> Gaussian:
        return Gaussian(*wide(class_side(self.encode_class, class_vectors, labels)).chunk(2, dim=1))

    def sample(self, code: Gaussian) -> Tensor:
        if self.options.sampling == "code":
            return code.mean + code.log_variance.exp() * torch.randn_like(code.mean[:, :1])
        return code.mean + (code.log_variance / 2).exp() * torch.randn_like(code.mean)


def _of_rows(embedded: Outputs) -> Gaussian:
    return Gaussian(embedded["embedding"], embedded["log_variance"])


def alignment(first: Gaussian, second: Gaussian) -> Tensor:
    """The 2-Wasserstein distance of each pair of diagonal Gaussians, summed."""
    spreads = (first.log_variance / 2).exp() - (second.log_variance / 2).exp()
    return ((first.mean - second.mean).square().sum(1) + spreads.square().sum(1) + 1e-12).sqrt().sum()


class _Term(Loss):
    """Every term is summed over rows and dimensions."""

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["embedder.log_variance", "coders.latent class codes"]

    def _codes(self, batch: Batch) -> tuple[Gaussian, Gaussian]:
        coders = cast(Coders, self.parts["coders"])
        of_classes = batch.shared("class codes", lambda: coders.of_classes(batch.class_vectors, batch.labels))
        return _of_rows(batch.embedded("real")), of_classes

    def _errors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Absolute errors of each modality decoded from its own code, and from the other's."""

        def compute() -> tuple[Tensor, Tensor]:
            coders = cast(Coders, self.parts["coders"])
            both = torch.cat([coders.sample(code) for code in self._codes(batch)])
            features, classes = (
                (decode(both).unflatten(0, (2, -1)) - truth).abs().sum((1, 2))
                for decode, truth in (
                    (coders.decode_features, batch.features("real")),
                    (coders.decode_class, batch.class_vectors[batch.labels]),
                )
            )
            return features[0] + classes[1], features[1] + classes[0]

        return batch.shared("decoding errors", compute)


class OwnReconstruction(_Term, capturable=True):
    """|Dx(zx) - x|_1 + |Da(za) - a|_1, summed over rows.

    Shapes: [batch, features], [batch, attributes] -> a scalar.
    Source: Schönfeld et al., CVPR 2019.
    """

    def forward(self, batch: Batch) -> Tensor:
        return self._errors(batch)[0]


class CrossReconstruction(_Term, capturable=True):
    """|Dx(za) - x|_1 + |Da(zx) - a|_1, summed over rows.

    Shapes: [batch, features], [batch, attributes] -> a scalar.
    Source: Schönfeld et al., CVPR 2019.
    """

    def forward(self, batch: Batch) -> Tensor:
        return self._errors(batch)[1]


class LatentDivergence(_Term, capturable=True):
    """KL from N(0, I) = sum(mean^2 + v - log v - 1) / 2, summed over rows and over both codes.

    Shapes: two codes, each twice [batch, width] -> a scalar.
    Source: Schönfeld et al., CVPR 2019.
    """

    def forward(self, batch: Batch) -> Tensor:
        rows, classes = self._codes(batch)
        return divergence(*rows) + divergence(*classes)


class LatentAlignment(_Term, capturable=True):
    """sqrt(|mean_x - mean_a|^2 + |sd_x - sd_a|^2), between a row's code and its class's, summed over rows.

    Shapes: two codes, each twice [batch, width] -> a scalar.
    Source: Schönfeld et al., CVPR 2019.
    """

    def forward(self, batch: Batch) -> Tensor:
        return alignment(*self._codes(batch))


class LatentSoftmax(Softmax):
    """W z + b, fitted by cross-entropy on sampled codes: of real rows for seen classes, and of class vectors for
    unseen ones.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Schönfeld et al., CVPR 2019.
    """

    takes_shots = False

    class Options(Softmax.Options):
        real_per_class: Width = 200
        synthetic_per_class: Width = 400

    options: Options

    @classmethod
    def needs(cls, options: Softmax.Options) -> list[str]:
        return ["coders.latent class codes", "embedder.log_variance"]

    def _synthetic_rows(self, data: TrainingData) -> slice:
        return slice(data.seen * self.options.real_per_class, None)

    def _synthetic(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        return cast(Coders, self.parts["coders"]).of_classes(class_vectors, labels).mean

    @torch.no_grad()
    def _rows(self, data: TrainingData) -> tuple[Tensor, Tensor]:
        coders, device = cast(Coders, self.parts["coders"]), data.labels.device
        counts = torch.bincount(data.labels)[:, None]
        places = counts.cumsum(0) - counts + torch.arange(self.options.real_per_class, device=device) % counts
        rows = data.labels.argsort(stable=True)[
            places.flatten()
        ]  # each class's first rows, repeated if too few
        chunks = [_of_rows(self.parts.embedder(chunk)) for chunk in data.inputs.split(CHUNK)]
        real = Gaussian(*(torch.cat(column)[rows] for column in zip(*chunks, strict=True)))
        unseen = torch.arange(data.seen, len(data.class_vectors), device=device)
        unseen = unseen.repeat_interleave(self._per_class(data))
        codes = [coders.sample(real), coders.sample(coders.of_classes(data.class_vectors, unseen))]
        return torch.cat(codes), torch.cat([data.labels[rows], unseen])
