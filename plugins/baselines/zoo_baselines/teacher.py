"""What f-CLSWGAN adds to a WGAN: a classifier of real features, which synthetic ones must satisfy."""

from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, Source, needs_for
from zoo_core.interfaces.layers import normal_linear, wide
from zoo_core.interfaces.part import Part, Parts, Settings
from zoo_core.interfaces.roles import Loss


class SeenSoftmax(Part, capturable=True):
    """K(x) = W x + b: logits of the seen classes.

    Shapes: [batch, features] -> [batch, seen].
    Source: Xian et al., CVPR 2018.
    """

    def __init__(self, options: Settings, parts: Parts) -> None:
        super().__init__(options, parts)
        self.logits = normal_linear(parts.sizes.features, parts.sizes.seen)

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Settings) -> list[str]:
        return ["logits of features"]

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features)


class TeacherEntropy(Loss, capturable=True):
    """-mean log softmax(K(x))_y, where K is the classifier of real features.

    Shapes: [batch, features], labels [batch] -> a scalar.
    Source: Xian et al., CVPR 2018.
    """

    class Options(Settings):
        on: Source = "real"

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return needs_for(options.on, "teacher.logits of features")

    def forward(self, batch: Batch) -> Tensor:
        return F.cross_entropy(wide(self.parts["teacher"](batch.features(self.options.on))), batch.labels)
