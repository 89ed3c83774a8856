"""GenZSL (Chen et al., 2025) turns rows of similar seen classes into rows of the class that is wanted."""

from typing import cast

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.fitting import ranks_in_class
from zoo_core.interfaces.layers import normal_linear, wide
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Generator, Loss, Scaler
from zoo_core.interfaces.stage import Session, Stage, Term


class LessFirst(Scaler):
    """u = t - (t.v) v, where t is a unit row and v the first right singular vector of those that it is fitted on.

    Shapes: [rows, width] -> the same.
    Source: Chen et al., ICML 2025.
    """

    first: Tensor

    def __init__(self, options: Settings, parts: Parts, width: int) -> None:
        super().__init__(options, parts, width)
        self.register_buffer("first", torch.zeros(width))

    def fit(self, rows: Tensor, labels: Tensor) -> None:
        self.first.copy_(torch.linalg.svd(F.normalize(rows, dim=1).cpu(), full_matrices=False).Vh[0])

    def forward(self, rows: Tensor) -> Tensor:
        rows = F.normalize(rows, dim=1)
        return rows - (rows @ self.first)[:, None] * self.first


class Induction(Generator):
    """G(z, u_c) at unit length, with z ~ E(0.8 x1 + 0.2 x2, u_c).

    x1 and x2 are random rows of the class's referents: the two other seen classes that are nearest in cosine of u.

    Shapes: [classes, attributes], labels [batch] -> [batch, features].
    Source: Chen et al., ICML 2025.
    """

    class Options(Settings):
        hidden: Width = 2048
        code: Width = 512
        rows: Width = Field(default=64, description="the most that are kept of each seen class")

    options: Options

    bank: Tensor
    counts: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        sizes, hidden, code = parts.sizes, options.hidden, options.code
        self.encoder = nn.Sequential(
            normal_linear(sizes.features + sizes.attributes, hidden),
            nn.ReLU(),
            normal_linear(hidden, 2 * code),
        )
        self.decoder = nn.Sequential(
            normal_linear(code + sizes.attributes, hidden), nn.ReLU(), normal_linear(hidden, sizes.features)
        )
        self.register_buffer("bank", torch.zeros(sizes.seen, options.rows, sizes.features))
        self.register_buffer("counts", torch.ones(sizes.seen))

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features", "referents.rows"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["induction"]

    def referent_rows(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        seen, vectors = len(self.bank), F.normalize(class_vectors, dim=1)
        own = labels[:, None] == torch.arange(seen, device=labels.device)
        nearest = (vectors[labels] @ vectors[:seen].T).masked_fill(own, -2).topk(min(2, seen)).indices
        rows = self.bank[
            nearest, (torch.rand(nearest.shape, device=labels.device) * self.counts[nearest]).long()
        ]
        return 0.8 * rows[:, 0] + 0.2 * rows[:, -1]

    def induce(self, class_vectors: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The rows, and the mean and log variance of their codes."""
        targets, inputs = class_vectors[labels], self.referent_rows(class_vectors, labels)
        mean, log_variance = wide(self.encoder(torch.cat([inputs, targets], 1))).chunk(2, dim=1)
        code = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        return F.normalize(wide(self.decoder(torch.cat([code, targets], 1))), dim=1), mean, log_variance

    def induced(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        return batch.shared("induction", lambda: self.induce(batch.class_vectors, batch.labels))

    def forward(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        return self.induce(class_vectors, labels)[0]

    def imitate(self, batch: Batch) -> Tensor:
        return self.induced(batch)[0]


class Referents(Stage):
    """Copies the first rows of each seen class into the generator, where they stay for classes that are added later.

    Shapes: [rows, features] -> [seen, the generator's `rows`, features].
    Source: this project, for Chen et al., ICML 2025.
    """

    @classmethod
    def needs(cls, options: Stage.Options) -> list[str]:
        return ["generator.induction"]

    @classmethod
    def offers(cls, options: Stage.Options) -> list[str]:
        return ["rows"]

    def iterate(self, session: Session) -> list[Term]:
        generator, labels = cast(Induction, self.parts.generator), session.data.labels
        ranks = ranks_in_class(labels)
        kept = ranks < generator.options.rows
        generator.bank[labels[kept], ranks[kept]] = session.data.features[kept]
        generator.counts.copy_(labels[kept].bincount())
        return []


class InductionError(Loss):
    """mean over rows of |xf - x|^2 + KL(N(mean, v) || N(0, I)), where xf is induced for the class of the real row x.

    Shapes: [batch, features] -> a scalar.
    Source: Chen et al., ICML 2025.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["generator.induction"]

    def forward(self, batch: Batch) -> Tensor:
        made, mean, log_variance = cast(Induction, self.parts.generator).induced(batch)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
        return ((made - batch.features("real")).square().sum(1) + divergence).mean()


class TargetContrast(Loss):
    """The mean of the row-wise and the column-wise cross-entropy of xf_i.u_j / temperature, with i = j as targets.

    Shapes: [batch, width], [classes, width] -> a scalar.
    Source: Chen et al., ICML 2025.
    """

    class Options(Settings):
        temperature: PositiveFloat = 0.07

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["generator", "shared space"]

    def forward(self, batch: Batch) -> Tensor:
        logits = (
            wide(batch.features("synthetic") @ batch.class_vectors[batch.labels].T) / self.options.temperature
        )
        return -(logits.log_softmax(1).diagonal() + logits.log_softmax(0).diagonal()).mean() / 2
