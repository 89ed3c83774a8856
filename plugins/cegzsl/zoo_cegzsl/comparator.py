"""The comparator F and the class-level contrastive loss."""

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_cegzsl.pairs import pair_scores
from zoo_core.interfaces.batch import Batch, Source, needs_for
from zoo_core.interfaces.layers import normal_linear, wide
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Comparator, Loss


class Relation(Comparator, capturable=True):
    """F(h, a) = w . lrelu(U h + V a + b). The paper's last bias is left out: it cancels in every use.

    Shapes: [batch, embedding], [classes, attributes] -> [batch, classes].
    Source: Han et al., CVPR 2021.
    """

    class Options(Settings):
        hidden: Width = 1024

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.from_embedding = normal_linear(parts.embedder.widths["embedding"], options.hidden, bias=False)
        self.from_class = normal_linear(parts.sizes.attributes, options.hidden)
        self.out = normal_linear(options.hidden, 1, bias=False)

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        rows, classes = self.from_embedding(embeddings), self.from_class(class_vectors)
        return pair_scores(wide(rows), wide(classes), self.out.weight[0])


class ClassContrast(Loss, capturable=True):
    """-mean log softmax(F(h, a) / temperature)_y, over every seen class, in the batch or not.

    Shapes: scores [batch, seen], labels [batch] -> a scalar.
    Source: Han et al., CVPR 2021.
    """

    class Options(Settings):
        on: Source = "real"
        temperature: PositiveFloat = 0.1

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return needs_for(options.on, "embedder", "comparator")

    def forward(self, batch: Batch) -> Tensor:
        return F.cross_entropy(batch.scores(self.options.on) / self.options.temperature, batch.labels)
