"""Gaussian discriminant analysis beside zero-shot."""

from itertools import product

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import Grid, class_sums, embeddings_of, gram
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Choice
from zoo_vlm.zero_shot import SCALE, SharedSpaceClassifier, unit_rows


class GDA(SharedSpaceClassifier):
    """score(x, c) = 100 x.t_c + alpha_c ((x - m)'P (mu_c - m) - (mu_c - m)'P (mu_c - m) / 2), with m the rows' mean.

    P = d (S + tr(S) / (n - 1) I)^-1, where S is the within-class scatter. An unseen class's mu_c is the mean of the
    `neighbours` training rows that are nearest to t_c, and of t_c counted a quarter as often.

    Shapes: embedding [batch, width], [classes, width] -> [batch, classes].
    Source: Wang et al., ICLR 2024.
    """

    refits = True

    class Options(Settings):
        alpha: Grid = Field(default=[0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 3])
        unseen_alpha: list[NonNegativeFloat] = Field(
            default=[0, 0.3, 1], min_length=1, description="as shares of alpha"
        )
        neighbours: PositiveInt = 64

    options: Options

    discriminants: Tensor
    alphas: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.register_buffer("discriminants", torch.zeros(parts.sizes.classes, parts.sizes.attributes + 1))
        self.register_buffer("alphas", torch.zeros(parts.sizes.classes, 1))

    def fit(self, data: TrainingData) -> None:
        rows, texts = (
            embeddings_of(self.parts, data, unit=True),
            F.normalize(data.class_vectors[data.seen :], dim=1),
        )
        sums, counts = class_sums(rows, data.labels, data.seen)
        scatter, width = gram(rows - (sums / counts)[data.labels]), rows.shape[1]
        ridge = (scatter.trace() / max(len(rows) - 1, 1)).clamp(min=1e-3)  # one row a class has no scatter
        count = min(self.options.neighbours, len(rows))
        near = [F.embedding_bag((each @ rows.T).topk(count).indices, rows) for each in texts.split(256)]
        means = torch.cat([sums / counts, 0.8 * torch.cat(near) + 0.2 * texts]) - rows.mean(0)
        weights = width * torch.linalg.solve(scatter + ridge * torch.eye(width), means.T.cpu().double()).T.to(
            means
        )
        biases = -(weights * (means / 2 + rows.mean(0))).sum(1, keepdim=True)
        self.discriminants.copy_(torch.cat([weights, biases], 1))

    def choices(self) -> list[Choice]:
        grid = product(self.options.alpha, self.options.unseen_alpha)
        return [{"alpha": alpha, "unseen_alpha": share} for alpha, share in grid]

    def choose(self, choice: Choice) -> None:
        self.alphas.fill_(choice["alpha"])[self.parts.sizes.seen :] *= choice["unseen_alpha"]

    def class_side(self, class_vectors: Tensor) -> Tensor:
        """Each class's weights, and its bias in one more column."""
        return F.pad(SCALE * F.normalize(class_vectors, dim=1), (0, 1)) + self.alphas * self.discriminants

    def forward(self, embedded: Outputs, class_side: Tensor) -> Tensor:
        return F.linear(unit_rows(embedded), class_side[:, :-1], class_side[:, -1])
