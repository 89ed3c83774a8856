"""What TF-VAEGAN (Narayan et al., 2020) adds to f-VAEGAN: a descriptor decoder, and feedback from it."""

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_baselines.generator import MLPGenerator, Network
from zoo_baselines.vaegan import VAEGenerator
from zoo_core.interfaces.batch import Batch, Outputs, Source, needs_for
from zoo_core.interfaces.layers import descriptor_error, normal_linear, wide
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Part, Parts, Settings
from zoo_core.interfaces.roles import Embedder, Loss


class Decoded(Embedder, capturable=True):
    """h = lrelu(W x + b), and Dec(x) = unit(U h + c). The embedding is [x; Dec(x); h].

    Shapes: [batch, features] -> embedding, descriptor [batch, attributes], hidden [batch, hidden].
    Source: Narayan et al., ECCV 2020.
    """

    class Options(Settings):
        hidden: Width = 4096
        first_set: bool = Field(
            default=False, description="of several sets of features, read the first alone"
        )
        joined: bool = Field(default=True, description="False: the embedding is x alone")

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        sizes = parts.sizes
        self.widths = {"descriptor": sizes.attributes, "hidden": options.hidden}
        self.widths["embedding"] = sizes.features + options.joined * (sizes.attributes + options.hidden)
        self.reads = sizes.first_set if options.first_set else sizes.features
        self.hidden = nn.Sequential(normal_linear(self.reads, options.hidden), nn.LeakyReLU(0.2))
        self.out = normal_linear(options.hidden, sizes.attributes)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["descriptor", "hidden"]

    def forward(self, inputs: Tensor) -> Outputs:
        hidden = self.hidden(inputs[:, : self.reads])
        descriptor = F.normalize(wide(self.out(hidden)), dim=1)
        return {
            "embedding": torch.cat([wide(inputs), descriptor, wide(hidden)], 1)
            if self.options.joined
            else inputs,
            "descriptor": descriptor,
            "hidden": hidden,
        }


class DescriptorError(Loss, capturable=True):
    """R = mean of sum |r|^3 / |r|_2, where r is the decoded vector less the row's class vector at unit length.

    Shapes: descriptor [batch, attributes] -> a scalar.
    Source: the code of Narayan et al., ECCV 2020.
    """

    class Options(Settings):
        on: Source = "real"

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return needs_for(options.on, "embedder.descriptor")

    def forward(self, batch: Batch) -> Tensor:
        targets = F.normalize(batch.class_vectors, dim=1)[batch.labels]
        return descriptor_error(batch.embedded(self.options.on)["descriptor"] - targets)


class Feedback(Part, capturable=True):
    """F(x) = lrelu(U lrelu(W h(x) + b) + c), where h is the decoder's hidden layer: a correction to the generator's.

    Shapes: [batch, features] -> [batch, the generator's hidden].
    Source: Narayan et al., ECCV 2020.
    """

    def __init__(self, options: Settings, parts: Parts) -> None:
        super().__init__(options, parts)
        hidden = parts.generator.options.hidden
        first = normal_linear(parts.embedder.widths["hidden"], hidden)
        self.layers = nn.Sequential(
            first, nn.LeakyReLU(0.2), normal_linear(hidden, hidden), nn.LeakyReLU(0.2)
        )

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["generator.feedback input", "embedder.hidden"]

    @classmethod
    def offers(cls, options: Settings) -> list[str]:
        return ["correction"]

    def forward(self, features: Tensor) -> Tensor:
        with torch.no_grad():
            hidden = self.parts.embedder(features)["hidden"]
        return self.layers(hidden)


class FeedbackGenerator(VAEGenerator, capturable=True):
    """end(U (h + weight F(first try)) + c), where h is the generator's hidden layer, and the first try has no feedback.

    Epochs alternate: one without feedback, one with. So two of them are one of the paper's.

    Shapes: [classes, attributes], labels [batch] -> [batch, features].
    Source: Narayan et al., ECCV 2020.
    """

    class Options(VAEGenerator.Options):
        in_training: NonNegativeFloat = Field(default=1.0, description="the feedback's weight")
        in_synthesis: NonNegativeFloat = 1.0

    options: Options

    @classmethod
    def needs(cls, options: MLPGenerator.Options) -> list[str]:
        return [*super().needs(options), "feedback.correction"]

    @classmethod
    def offers(cls, options: VAEGenerator.Options) -> list[str]:
        return [*super().offers(options), "feedback input"]

    def replay_phase(self, epoch: int) -> bool:
        """Whether the feedback is on."""
        return epoch % 2 == 1

    def _twice(self, network: Network, hidden: Tensor, base: Tensor | float, weight: float) -> Tensor:
        with torch.no_grad():
            first = network.finish(hidden) + base
        return network.finish(hidden + weight * self.parts["feedback"](first)) + base

    def _decode(self, code: Tensor, batch: Batch) -> Tensor:
        if not self.replay_phase(batch.epoch):
            return super()._decode(code, batch)
        hidden = self.network.hidden(code, *self._jittered(batch.class_vectors, batch.labels))
        base = self._base(code, batch.class_vectors, batch.labels)
        return self._twice(self.network, hidden, base, self.options.in_training)

    def synthesise(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        network, given = self.averaged or self.network, (self._paired(labels), class_vectors, labels)
        return self._twice(network, network.hidden(*given), self._base(*given), self.options.in_synthesis)
