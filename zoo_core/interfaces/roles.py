"""The roles that a part can play.

A role takes `(class_vectors, labels)` and not a vector for each row, so that a part can do its
class-side work once per class.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor

from zoo_core.interfaces.batch import Batch, Outputs, TrainingData
from zoo_core.interfaces.part import Part, Parts
from zoo_core.interfaces.progress import Progress

Choice = dict[str, float]


class Scaler(Part):
    """A fixed map of features or class vectors, fitted on training rows or seen classes.

    `width` is what it gives, and must be known once it is built. What it fits goes in buffers.
    """

    def __init__(self, options: Any, parts: Parts, width: int) -> None:
        super().__init__(options, parts)
        self.width = width

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        """Learn from the rows and their classes, if there is anything to learn."""

    def forward(self, rows: Tensor) -> Tensor:
        raise NotImplementedError


class Embedder(Part):
    """Inputs -> named outputs. There is always an "embedding"; `offers` names any others."""

    widths: dict[str, int]

    def load_pretrained(self) -> None:
        """Take on weights from elsewhere. Called before training, and never when a saved model is opened."""

    def prepare(self, inputs: Any, progress: Progress, training: bool) -> Any:
        """Turn `Photos` into something that gives batches as a tensor does: by `split` and `index_select`."""
        return inputs

    def forward(self, inputs: Tensor) -> Outputs:
        raise NotImplementedError


class Generator(Part):
    """[classes, attributes], [batch] -> [batch, features], with fresh noise at each call."""

    def forward(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def imitate(self, batch: Batch) -> Tensor:
        """A training batch's synthetic rows, where those depend on its real ones."""
        return self(batch.class_vectors, batch.labels)

    def synthesise(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        """Rows for a final classifier, where those are made otherwise than in training."""
        return self(class_vectors, labels)


class Critic(Part):
    """[batch, features], [classes, attributes], [batch] -> realness, [batch]."""

    def forward(self, features: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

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
    """[batch, embedding], [classes, attributes] -> a score for every pair, [batch, classes]."""

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        raise NotImplementedError


class Loss(Part):
    """A batch -> a scalar. Weights of its own are trained by the steps that list it.

    The first of its `needs` is the part that it is there to train.
    """

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    @classmethod
    def passes_no_gradient_to(cls, options: Any) -> list[str]:
        """Those of the slots that it needs which it only reads."""
        return []

    def factor(self) -> Tensor | float:
        """Multiplies the recipe's weight, for a loss that adapts its own."""
        return 1.0


class FinalClassifier(Part):
    """The embedder's outputs, [classes, attributes] -> scores, [batch, classes]."""

    refits: ClassVar[bool] = False  # True if a class that is added later needs another `fit`

    def fit(self, data: TrainingData) -> None:
        """Learn from the trained parts, afresh at each call and without changing them."""

    def choices(self) -> list[Choice]:
        """Settings for validation to choose among, all served by one `fit`. Without it, the middle one is used."""
        return [{}]

    def choose(self, choice: Choice) -> None:
        """Take on one of `choices`. Called after `fit`, and before any scoring."""

    def class_side(self, class_vectors: Tensor) -> Tensor:
        """Work that is the same for every chunk of rows. What it returns is passed in place of the vectors."""
        return class_vectors

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        raise NotImplementedError

    def unseen_scores(self, embedded: Outputs, class_vectors: Tensor) -> Tensor | None:
        """[batch, unseen classes], from a classifier that has a scorer of its own for conventional ZSL."""
        return None
