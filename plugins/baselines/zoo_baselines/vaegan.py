"""What f-VAEGAN (Xian et al., 2019) adds to a WGAN: an encoder, which makes the generator a VAE's decoder."""

from typing import Literal, cast

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_baselines.generator import MLPGenerator
from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.layers import class_side, normal_linear, wide
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Part, Parts, Settings
from zoo_core.interfaces.roles import Loss


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL from N(0, I), summed over everything."""
    return (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2


class VAEGenerator(MLPGenerator, capturable=True):
    """G(a, z): the conditional MLP, where in training z ~ N(mean, variance) is the encoder's code of the real row.

    Shapes: [classes, attributes], labels [batch] -> [batch, features].
    Source: Xian et al., CVPR 2019.
    """

    class Options(MLPGenerator.Options):
        fakes: Literal["encoder", "prior"] = Field(
            default="encoder", description="the noise of what the critic is shown"
        )

    options: Options

    @classmethod
    def needs(cls, options: MLPGenerator.Options) -> list[str]:
        return ["features", "encoder.code"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["reconstruction", *(["sigmoid end"] if options.end == "sigmoid" else [])]

    def posterior(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch.shared(
            "posterior",
            lambda: self.parts["encoder"](batch.features("real"), batch.class_vectors, batch.labels),
        )

    def reconstruct(self, batch: Batch) -> Tensor:
        def compute() -> Tensor:
            mean, log_variance = self.posterior(batch)
            return self._decode(mean + (log_variance / 2).exp() * torch.randn_like(mean), batch)

        return batch.shared("reconstruction", compute)

    def _decode(self, code: Tensor, batch: Batch) -> Tensor:
        return self._in_training(code, batch.class_vectors, batch.labels)

    def imitate(self, batch: Batch) -> Tensor:
        return (
            self.reconstruct(batch)
            if self.options.fakes == "encoder"
            else self._decode(self._draw(batch.labels), batch)
        )


class Encoder(Part, capturable=True):
    """[mean; log variance] = MLP([x; a]), of the generator's noise.

    Shapes: [batch, features], [classes, attributes], labels [batch] -> twice [batch, noise].
    Source: Xian et al., CVPR 2019.
    """

    class Options(Settings):
        hidden: Width = 4096
        first_set: bool = Field(
            default=False, description="of several sets of features, read the first alone"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.reads = parts.sizes.first_set if options.first_set else parts.sizes.features
        code = cast(MLPGenerator, parts.generator).noise
        self.from_features = normal_linear(self.reads, options.hidden, bias=False)
        self.from_class = normal_linear(parts.sizes.attributes, options.hidden)
        self.rest = nn.Sequential(
            nn.LeakyReLU(0.2),
            normal_linear(options.hidden, 2 * code),
            nn.LeakyReLU(0.2),
            normal_linear(2 * code, 2 * code),
        )

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["generator.reconstruction"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["code"]

    def forward(self, features: Tensor, class_vectors: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        hidden = self.from_features(features[:, : self.reads]) + class_side(
            self.from_class, class_vectors, labels
        )
        return wide(self.rest(hidden)).chunk(2, dim=1)


class Reconstruction(Loss, capturable=True):
    """mean over rows of sum_d e(G(a, z)_d, x_d), where z is x's code, and e the squared error or the binary cross-entropy.

    Shapes: [batch, features] -> a scalar.
    Source: Xian et al., CVPR 2019.
    """

    class Options(Settings):
        error: Literal["bce", "squared"] = Field(
            default="squared", description="bce, as published, needs features in [0, 1]"
        )

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return [
            "generator.reconstruction",
            "encoder",
            *(["generator.sigmoid end"] if options.error == "bce" else []),
        ]

    def forward(self, batch: Batch) -> Tensor:
        made, real = wide(cast(VAEGenerator, self.parts.generator).reconstruct(batch)), batch.features("real")
        if self.options.error == "squared":
            return F.mse_loss(made, real, reduction="sum") / len(real)
        with torch.autocast(real.device.type, enabled=False):
            # A NaN must come out as the loss, to be named; `binary_cross_entropy` would raise on it.
            entropy = F.binary_cross_entropy(made.nan_to_num(), real.clamp(0, 1), reduction="sum")
            return entropy / len(real) + 0 * made.detach().sum()


class CodeDivergence(Loss, capturable=True):
    """KL(N(mean, v) || N(0, I)) = sum(mean^2 + v - log v - 1) / 2, averaged over rows.

    Shapes: twice [batch, noise] -> a scalar.
    Source: Xian et al., CVPR 2019.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["encoder.code", "generator.reconstruction"]

    @classmethod
    def passes_no_gradient_to(cls, options: Settings) -> list[str]:
        return ["generator"]

    def forward(self, batch: Batch) -> Tensor:
        return divergence(*cast(VAEGenerator, self.parts.generator).posterior(batch)) / len(batch.labels)
