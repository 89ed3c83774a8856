"""The roles that a part can play.

A role takes `(class_vectors, labels)` and not a vector for each row, so that a part can do its
class-side work once per class.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor

from zoo_core.interfaces.additions import Additions
from zoo_core.interfaces.batch import Batch, Outputs, Source, TrainingData
from zoo_core.interfaces.data import RowSource
from zoo_core.interfaces.part import Part, Parts
from zoo_core.interfaces.photos import Photos, View
from zoo_core.interfaces.progress import Progress

Choice = dict[str, float]


class Scaler(Part):
    """A fixed map of features or class vectors, fitted on training rows or seen classes.

    `width` is what it gives, and must be known once it is built. What it fits goes in buffers.

    Shapes: [rows, width given] -> [rows, width].
    Source: this project's role for what papers call preprocessing.
    """

    def __init__(self, options: Any, parts: Parts, width: int) -> None:
        super().__init__(options, parts)
        self.width = width

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        """Learn from the rows and their classes, if there is anything to learn."""

    def scaled_sets(self, sets: tuple[int, ...]) -> tuple[int, ...]:
        """What becomes of the widths of sets of features that lie side by side: () if it mixes them."""
        return sets if sum(sets) == self.width else ()

    def forward(self, rows: Tensor) -> Tensor:
        raise NotImplementedError


class Embedder(Part):
    """h = E(x), with any further outputs by name. There is always an "embedding"; `offers` names the others.

    Shapes: [batch, features], maps [batch, positions, channels], or what `prepare` gives -> {name: [batch, width]}.
    Source: E in Han et al., CVPR 2021.
    """

    widths: dict[str, int]
    view: View | None = (
        None  # for photos: how one is cut, if `forward` takes those in uint8. An export needs it
    )

    def prepare(self, inputs: Photos, progress: Progress, training: bool) -> RowSource:
        """For an embedder that needs "images": turn photos into what gives the batches of its `forward`."""
        raise NotImplementedError

    def locate(self, inputs: Tensor) -> Tensor | None:
        """For an embedding with an entry for each attribute: where each was looked for, [batch, attributes, positions]."""
        return None

    def forward(self, inputs: Tensor) -> Outputs:
        raise NotImplementedError


class Generator(Part):
    """x = G(a_y, e), with fresh noise e at each call.

    Shapes: [classes, attributes], labels [batch] -> [batch, features].
    Source: G in Xian et al., CVPR 2018.
    """

    def forward(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def imitate(self, batch: Batch) -> Tensor:
        """A training batch's synthetic rows, where those depend on its real ones."""
        return self(batch.class_vectors, batch.labels)

    def synthesise(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        """Rows for a final classifier, where those are made otherwise than in training."""
        return self(class_vectors, labels)


class Critic(Part):
    """D(x, a_y): how real a row looks for its class.

    Shapes: [batch, features], [classes, attributes], labels [batch] -> [batch].
    Source: D in Xian et al., CVPR 2018.
    """

    def forward(self, features: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def judge(self, batch: Batch, on: Source) -> Tensor:
        """What losses call. Override it and `batch_terms` where a critic reads more of a batch than its rows."""
        return self(batch.features(on), batch.class_vectors, batch.labels)

    def batch_terms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """`wgan_terms` of a batch's real and synthetic rows."""
        real, fake = batch.features("real"), batch.features("synthetic")
        mix = torch.rand(len(real), 1, device=real.device)
        return self.wgan_terms(real, fake, batch.class_vectors, batch.labels, mix)

    def wgan_terms(
        self, real: Tensor, fake: Tensor, class_vectors: Tensor, labels: Tensor, mix: Tensor
    ) -> tuple[Tensor, Tensor]:
        """WGAN-GP's mean D(fake) - mean D(real), and its penalty at `mix` real + (1 - `mix`) fake.

        `mix` is [batch, 1]. Gradients reach the critic's weights alone.
        """
        real, fake = real.detach().float(), fake.detach().float()
        between = torch.lerp(fake, real, mix).requires_grad_()
        realness = self(between, class_vectors, labels)
        (slope,) = torch.autograd.grad(realness.sum(), between, create_graph=True)
        gap = self(fake, class_vectors, labels).float() - self(real, class_vectors, labels).float()
        return gap.mean(), (slope.norm(dim=1) - 1).square().mean()


class Comparator(Part):
    """F(h, a): a score for every pair of row and class.

    Shapes: [batch, embedding], [classes, attributes] -> [batch, classes].
    Source: F in Han et al., CVPR 2021.
    """

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        raise NotImplementedError

    def compare(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        """What losses and classifiers call. Override it to pass `forward` other outputs, such as "map"."""
        return self(embedded["embedding"], class_vectors)


class Loss(Part):
    """L(batch), which a step weights and adds to its others. Weights of its own are trained by the steps that list it.

    The first of its `needs` is the part that it is there to train.

    Shapes: a `Batch` -> a scalar.
    Source: this project's role for a term of a paper's objective.
    """

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    @classmethod
    def passes_no_gradient_to(cls, options: Any) -> list[str]:
        """Those of the slots that it needs which it only reads, and must not train."""
        return []

    def factor(self) -> Tensor | float:
        """Multiplies the recipe's weight, for a loss that adapts its own."""
        return 1.0


class FinalClassifier(Part):
    """score(x, c) for every class, seen or not. The core subtracts the calibration from the seen ones'.

    Shapes: the embedder's outputs, [classes, attributes] -> [batch, classes].
    Source: the GZSL protocol of Xian et al., TPAMI 2018.
    """

    refits: ClassVar[bool] = False  # True if a class that is added later needs another `fit`
    learns: ClassVar[bool] = True  # False if it needs no rows
    takes_shots: ClassVar[bool] = (
        False  # True if `fit` reads `data.shots`. If nothing does, their classes count as seen
    )
    adapts: ClassVar[bool] = False  # True if it has `adapt`
    reads_unscaled = False  # True adds `embedded["unscaled"]`: the features before their scaler

    def fit(self, data: TrainingData) -> None:
        """Learn from the trained parts, afresh at each call and without changing them."""

    def choices(self) -> list[Choice]:
        """Settings for validation to choose among, all served by one `fit`. Without it, the middle one is used."""
        return [{}]

    def few_choices(self) -> list[Choice]:
        """Those of `choices` that validation keeps to where rows are few. The first is the safest, and wins ties."""
        choices = list(self.choices())
        return [choices.pop(len(choices) // 2), *choices]

    def favours_seen(self, choice: Choice) -> bool:
        """False if it treats seen and unseen classes alike, so that a calibration would only add noise."""
        return self.learns

    def choose(self, choice: Choice) -> None:
        """Take on one of `choices`. Called after `fit`, and before any scoring."""

    def adaptations(self, unlabelled: bool) -> list[Choice]:
        """Settings of `adapt` for validation to choose among. Without it, the first is used."""
        return [{}]

    def adapt(self, additions: Additions, choice: Choice) -> None:
        """Learn from further rows, once the model is calibrated. It may be a stored one, with no `fit` before."""

    def class_side(self, class_vectors: Tensor) -> Tensor:
        """Work that is the same for every chunk of rows. What it returns is passed in place of the vectors."""
        return class_vectors

    def row_side(self, embedded: Outputs) -> Outputs:
        """Work that is the same for all of `choices`. In validation alone, `forward` finds it added to `embedded`."""
        return {}

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        raise NotImplementedError

    def built_from(self, class_vectors: Tensor) -> Tensor | None:
        """[classes, seen]: each seen class's weight in what the classifier expects of a class, if it works so."""
        return None

    def unseen_scores(self, embedded: Outputs, class_vectors: Tensor) -> Tensor | None:
        """[batch, unseen classes], from a classifier that has a scorer of its own for conventional ZSL."""
        return None


class Refiner(Part):
    """score'(x, c), from the calibrated scores of any classifier and what it has learnt of unlabelled rows.

    Until `adapt` has been called it must return the scores as they are.

    Shapes: the embedder's outputs, [batch, classes] -> [batch, classes].
    Source: this project's role for transductive post-processing.
    """

    per_class: ClassVar[tuple[str, ...]] = ("offsets",)
    offsets: Tensor  # the classifier's calibration, which the core keeps here and subtracts first

    def __init__(self, options: Any, parts: Parts) -> None:
        super().__init__(options, parts)
        self.register_buffer("offsets", torch.zeros(parts.sizes.classes))

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["unlabelled"]

    def choices(self) -> list[Choice]:
        """Settings for validation to choose among. Without it, the first is used."""
        return [{}]

    def adapt(self, additions: Additions, choice: Choice) -> None:
        """Learn from the pool, afresh at each call."""

    def forward(self, embedded: Outputs, scores: Tensor) -> Tensor:
        raise NotImplementedError
