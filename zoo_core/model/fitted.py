"""A trained model, from inputs to calibrated scores."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import torch
from torch import Tensor, nn

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.data import Inputs
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.part import left_unchanged
from zoo_core.interfaces.progress import Progress
from zoo_core.model.network import Model

NO_PROBABILITIES = "This model was stored without probabilities. A new run with `--select val` gives them."


class FittedModel(nn.Module):
    """score(x, c) = classifier(embedder(scale(x)), c) - calibration [c is seen] (Chao et al., 2016).

    A seen class with few rows bears only a share of the calibration, and any refiner comes just before it.

    Shapes: [batch, features], or what an image embedder takes -> [batch, classes], with the seen classes first.
    `forward` reads no tensor's values in Python, so `torch.export` takes it. It holds the classifier as it was
    fitted: after further training, make another.
    """

    class_side: Any
    offsets: Tensor

    def __init__(self, model: Model, class_side: Any, calibration: float, temperature: float | None) -> None:
        super().__init__()
        self.temperature = temperature
        self.model, self.calibration, self.seen = model, calibration, len(model.shares)
        if isinstance(class_side, Tensor):
            self.register_buffer("class_side", class_side)
        else:
            self.class_side = class_side
        shares = torch.tensor(model.shares + [0.0] * (model.sizes.classes - self.seen), device=model.device)
        self.register_buffer("offsets", calibration * shares)
        self.eval()

    @classmethod
    @torch.no_grad()
    def of(cls, model: Model, calibration: float = 0.0, temperature: float | None = None) -> Self:
        """With the work on the class vectors done once."""
        classifier, vectors = model.eval().final_classifier, model.scaled_class_vectors()
        with left_unchanged(classifier.label, vectors):
            return cls(model, classifier.class_side(vectors), calibration, temperature)

    @property
    def class_vectors(self) -> Tensor:
        """As they were given, before any scaling."""
        return self.model.class_vectors

    def forward(self, inputs: Tensor, zsl: bool = False) -> Any:
        """With `zsl`, a pair: also the scores with which the unseen classes compete alone, [batch, unseen]."""
        return self._classify(self.model(inputs), zsl)

    def probabilities(self, scores: Tensor) -> Tensor:
        """From what `forward` gives."""
        return (scores / self._temperature()).softmax(1)

    def expecting(self, unseen_share: float, calibration: float) -> Self:
        """For inputs of which this share is of unseen classes. `calibration` is for a half, as H weighs them."""
        if not 0 <= unseen_share <= 1:
            raise ZooError(f"The unseen share is {unseen_share}, and must be from 0 to 1.")
        odds = max(unseen_share, 1e-30) / max(1 - unseen_share, 1e-30)
        shifted = type(self)(self.model, self.class_side, calibration, self.temperature)
        shifted.offsets[: self.seen] += self._temperature() * math.log(odds)  # of classes with few rows too
        return shifted

    def _temperature(self) -> float:
        if self.temperature is None:
            raise ZooError(NO_PROBABILITIES)
        return self.temperature

    def _classify(self, embedded: Outputs, zsl: bool) -> Any:
        classifier, shape = (
            self.model.final_classifier,
            (embedded["embedding"].shape[0], self.offsets.shape[0]),
        )
        scores, refiner = (
            self.model.parts.checked("classifier", classifier(embedded, self.class_side), shape),
            self.model.refiner,
        )
        if refiner:
            scores = self.model.parts.checked("refiner", refiner(embedded, scores - refiner.offsets), shape)
        scores = scores - self.offsets
        if not zsl:
            return scores
        if refiner or self.seen < self.model.sizes.seen:
            return scores, scores[:, self.seen :]
        with left_unchanged(classifier.label, embedded, self.class_side):
            unseen = classifier.unseen_scores(embedded, self.class_side)
        return scores, scores[:, self.seen :] if unseen is None else unseen

    @torch.no_grad()
    def scores(self, inputs: Inputs, progress: Progress, zsl: bool = False) -> Iterator[Any]:
        """`forward`, on batch after batch of any number of rows or photos."""
        yield from (self.finite(self(batch, zsl)) for batch in self.model.batches(inputs, progress))

    @torch.no_grad()
    def scores_of_embedded(self, batches: Iterable[Outputs]) -> Iterator[tuple[Tensor, Tensor]]:
        """The second half of `forward`, for validation, which tries many classifiers on the same embeddings."""
        yield from (self.finite(self._classify(embedded, zsl=True)) for embedded in batches)

    def finite(self, output: Any) -> Any:
        """What `forward` gave, if its scores are."""
        if not (output if isinstance(output, Tensor) else output[0]).sum().isfinite():
            raise ZooError(
                f"The {self.model.final_classifier.label} gave NaN or infinity. "
                "Lower the learning rate, or check the scale of the inputs."
            )
        return output
