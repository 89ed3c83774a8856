"""The conditional WGAN critic with one hidden layer, and its gradient penalty in closed form."""

from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.critics import SLOPE, gaps_and_penalty
from zoo_core.interfaces.layers import class_side, normal_linear
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Critic


class MLPCritic(Critic, capturable=True):
    """D(x, a) = w . lrelu(W x + V a + b) + c.

    Shapes: [batch, features], [classes, attributes], labels [batch] -> [batch].
    Source: Xian et al., CVPR 2018.
    """

    class Options(Settings):
        hidden: Width = 4096

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.from_features = normal_linear(parts.sizes.features, options.hidden, bias=False)
        self.from_class = normal_linear(parts.sizes.attributes, options.hidden)
        self.out = normal_linear(options.hidden, 1)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    def forward(self, features: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        hidden = self.from_features(features).add_(class_side(self.from_class, class_vectors, labels))
        return self.out(F.leaky_relu_(hidden, SLOPE))[:, 0]

    def wgan_terms(
        self, real: Tensor, fake: Tensor, class_vectors: Tensor, labels: Tensor, mix: Tensor
    ) -> tuple[Tensor, Tensor]:
        side = class_side(self.from_class, class_vectors, labels)
        weights = self.from_features.weight, side, self.out.weight[0]
        gaps, penalty = gaps_and_penalty(*weights, real, fake, mix)
        return gaps.mean(), penalty
