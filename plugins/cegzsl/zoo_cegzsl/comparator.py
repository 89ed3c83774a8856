"""The comparator F and the class-level contrastive loss."""

from typing import Any

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from zoo_cegzsl.pairs import pair_scores
from zoo_core.interfaces.batch import Batch, Source, needs_for
from zoo_core.interfaces.layers import normal_linear, wide
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Comparator, Loss


class Relation(Comparator, capturable=True):
    """F(h, a) = w . lrelu(U h + V a + b). The paper's last bias is left out: it cancels in every use."""

    class Options(Settings):
        hidden: PositiveInt = 1024

    def __init__(self, options: Any, parts: Parts) -> None:
        super().__init__(options, parts)
        self.from_embedding = normal_linear(parts.embedder.widths["embedding"], options.hidden, bias=False)
        self.from_class = normal_linear(parts.sizes.attributes, options.hidden)
        self.out = normal_linear(options.hidden, 1, bias=False)

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        rows, classes = self.from_embedding(embeddings), self.from_class(class_vectors)
        return pair_scores(wide(rows), wide(classes), self.out.weight[0])


class ClassContrast(Loss, capturable=True):
    """Cross-entropy over every seen class, in the batch or not."""

    class Options(Settings):
        on: Source = "real"
        temperature: PositiveFloat = 0.1

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return needs_for(options.on, "embedder", "comparator")

    def forward(self, batch: Batch) -> Tensor:
        return F.cross_entropy(batch.scores(self.options.on) / self.options.temperature, batch.labels)
