"""The losses of DAZLE, TransZero and PSVMA. Three of them score the unseen classes too."""

from math import log

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from zoo_attention.scores import favouring_unseen
from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.options import Settings
from zoo_core.interfaces.roles import Loss


def self_calibration(scores: Tensor, seen: int, lead: float) -> Tensor:
    """0 where no class is unseen."""
    chances = favouring_unseen(scores, seen, lead).log_softmax(1)[:, seen:]
    return log(len(scores)) - chances.logsumexp((0, 1)) if chances.shape[1] else 0 * scores.sum()


def debias(scores: Tensor, seen: int) -> Tensor:
    """A deviation needs two classes on each side, and a mean needs one."""
    sides = scores[:, :seen], scores[:, seen:]
    measures = (Tensor.mean, Tensor.std)[: min(2, *(side.shape[1] for side in sides))]
    return sum(((of(sides[0], 1) - of(sides[1], 1)).relu().mean() for of in measures), 0 * scores.sum())


class _OnAllClasses(Loss):
    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["embedder", "comparator", "unseen vectors"]

    def scores(self, batch: Batch) -> Tensor:
        return batch.shared(
            ("comparator", "all"),
            lambda: self.parts.compare(batch.embedded("real"), batch.all_vectors).float(),
        )


class AllClassEntropy(_OnAllClasses, capturable=True):
    """-mean log softmax(s)_y, over seen and unseen classes.

    Shapes: scores [batch, classes], labels [batch] -> a scalar.
    Source: Huynh and Elhamifar, CVPR 2020.
    """

    def forward(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.scores(batch), batch.labels)


class SelfCalibration(_OnAllClasses, capturable=True):
    """-log(the batch's mean of the probability that softmax(s + lead [c is unseen]) gives to all unseen classes).

    Shapes: scores [batch, classes] -> a scalar.
    Source: Huynh and Elhamifar, CVPR 2020.
    """

    class Options(Settings):
        lead: float = Field(default=2.0, description="DAZLE's offsets of +1 and -1 make 2")

    options: Options

    def forward(self, batch: Batch) -> Tensor:
        return self_calibration(self.scores(batch), self.parts.sizes.seen, self.options.lead)


class Debias(_OnAllClasses, capturable=True):
    """mean over rows of [mean_seen(s) - mean_unseen(s)]+ + [sd_seen(s) - sd_unseen(s)]+, each taken across classes.

    Shapes: scores [batch, classes] -> a scalar.
    Source: Liu et al., CVPR 2023.
    """

    def forward(self, batch: Batch) -> Tensor:
        return debias(self.scores(batch), self.parts.sizes.seen)


class EvidenceError(Loss, capturable=True):
    """mean (e - a_y)^2, over rows and attributes.

    Shapes: embedding [batch, attributes] -> a scalar.
    Source: Chen et al., AAAI 2022.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["embedder.evidence"]

    def forward(self, batch: Batch) -> Tensor:
        return F.mse_loss(batch.embedded("real")["embedding"], batch.class_vectors[batch.labels])


class AffinityError(Loss, capturable=True):
    """The sum over the four refinements of mean (u - a_y)^2, where u_i is attribute i's largest affinity to a patch.

    Shapes: affinities [batch, 4 attributes] -> a scalar.
    Source: Liu et al., CVPR 2023.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["embedder.affinities"]

    def forward(self, batch: Batch) -> Tensor:
        wanted = batch.class_vectors[batch.labels, None]
        found = batch.embedded("real")["affinities"].unflatten(1, (-1, wanted.shape[2]))
        return (found - wanted).square().mean((0, 2)).sum()
