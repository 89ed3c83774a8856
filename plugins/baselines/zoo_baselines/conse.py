"""ConSE (Norouzi et al., 2014): a seen-class softmax, and a mix of its likeliest classes' vectors."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from zoo_baselines.softmax import SoftmaxSettings, train_softmax
from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import Grid, embeddings_of
from zoo_core.interfaces.layers import normal_linear
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.roles import Choice, FinalClassifier


class ConSE(FinalClassifier):
    """e = the sum of p(c|x) a_c over the `top` likeliest seen classes; the score is cos(e, a).

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Norouzi et al., ICLR 2014.
    """

    class Options(SoftmaxSettings):
        batch: PositiveInt = 256
        top: Grid = [10]  # noqa: RUF012 (pydantic copies defaults)
        temperature: Grid = [1]  # noqa: RUF012

    options: Options

    chosen: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.seen = normal_linear(parts.embedder.widths["embedding"], parts.sizes.seen)
        self.register_buffer("chosen", torch.ones(2))
        self._most = max(1, min(int(max(options.top)), parts.sizes.seen))

    def fit(self, data: TrainingData) -> None:
        train_softmax(
            self.seen,
            embeddings_of(self.parts, data),
            data.labels,
            self.options,
            self.options.batch,
            self.options.epochs,
        )

    def choices(self) -> list[Choice]:
        return [
            {"top": top, "temperature": each} for top in self.options.top for each in self.options.temperature
        ]

    def choose(self, choice: Choice) -> None:
        self.chosen.copy_(torch.tensor([choice["top"], choice["temperature"]]))

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        top, temperature = self.chosen.unbind()
        chances, classes = (self.seen(embedded["embedding"]) / temperature).softmax(1).topk(self._most, dim=1)
        kept = chances * (torch.arange(self._most, device=top.device) < top.floor().clamp(min=1))
        seen = class_vectors[: self.parts.sizes.seen]
        mixed = kept.new_zeros(kept.shape[0], self.parts.sizes.seen).scatter(1, classes, kept) @ seen
        return F.normalize(mixed, dim=1) @ F.normalize(class_vectors, dim=1).T
