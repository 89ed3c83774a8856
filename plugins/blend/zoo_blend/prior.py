"""`blend`'s classifier for features and class vectors that may come from one vision-language model."""

from itertools import product

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from zoo_blend.means import FEWEST_SEEN, KernelMeans
from zoo_blend.regression import Regression
from zoo_core.interfaces.additions import Additions
from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import Grid
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.roles import Choice

# Pairs of prior and seen_prior, where rows are few. Under SURE, plain zero-shot alone says "seen or not".
SURE = 512
CAUTIOUS = ((SURE, 64), (SURE, 8), (SURE, 2), (SURE, 0), (32, 8), (32, 2), (12, 3))
TAUGHT_PRIOR = 8
LEARNT_WEIGHT = 6  # the prior at which zero-shot's margins are about those of the whitened cosine


class PriorMeans(KernelMeans):
    """score(x, c) = (cos(whitened x, mean_c) + doubt_c + prior cos(x, t_c)) / (1 + prior), where t_c is the class's vector.

    1. Take each t_c for a row of features: scale it, and centre it on the seen classes.
    2. Fit one slope so that the seen classes' means are near slope t_c, and regress only what is left of them.
    3. Among themselves the seen classes have rows to go by. So they are ranked with the lower `seen_prior`, and then
       shifted together, so that their best has the best of their scores above.

    Where the training rows do not show a shared space, validation sets this against `kernel_means`, whose prior is 0.
    That is all there is where class vectors and features differ in width.

    Shapes: embedding [batch, width], unscaled [batch, attributes], [classes, attributes] -> [batch, classes].
    Source: this project.
    """

    class Options(KernelMeans.Options):
        prior: Grid = Field(default=[2, 4, 8, 16], description="the weight of plain zero-shot's cosine")
        seen_prior: Grid = Field(
            default=[0.25, 0.5], description="that among seen classes, as shares of the prior"
        )
        prior_ridge: Grid = Field(default=[1, 4], description="the ridge that goes with a prior")

    options: Options

    per_class = ("gathered", "taught")
    prior: Tensor
    shared: Tensor
    taught: Tensor  # the classes that were given labelled rows after the fit

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.reads_unscaled = parts.unscaled_sizes.features == parts.sizes.attributes
        self.register_buffer("taught", torch.zeros(parts.sizes.classes, dtype=torch.bool))
        if self.reads_unscaled:
            self.register_buffer("prior", torch.zeros(2))
            self.register_buffer("shared", torch.tensor(False))

    def fit(self, data: TrainingData) -> None:
        super().fit(data)
        if self.reads_unscaled:
            self.shared.fill_(data.classes.shared_space)

    def _with_prior(self, ridge: float, prior: float, seen_prior: float) -> Choice:
        settings = {
            "shrinkage": max(self.options.shrinkage),
            "width": self._middle()["width"],
            "ridge": ridge,
        }
        return settings | {"prior": prior, "seen_prior": seen_prior}

    def _plain(self, choices: list[Choice]) -> list[Choice]:
        return (
            [each | {"prior": 0.0, "seen_prior": 0.0} for each in choices] if self.reads_unscaled else choices
        )

    def choices(self) -> list[Choice]:
        plain, options = self._plain(super().choices()), self.options
        if not self.reads_unscaled:
            return plain
        grid = product(options.prior_ridge, options.prior, options.seen_prior)
        priors = [self._with_prior(ridge, prior, prior * share) for ridge, prior, share in grid]
        if self.shared:
            return [plain[len(plain) // 2], *priors, *self._cautious()]
        half = len(priors) // 2  # on either side, so that the middle choice assumes no shared space
        return [*priors[:half], *plain, *priors[half : 2 * half]]

    def _cautious(self) -> list[Choice]:
        enough = self.parts.sizes.seen >= FEWEST_SEEN
        return [
            self._with_prior(max(self.options.prior_ridge), *each)
            for each in CAUTIOUS
            if enough or each[0] == SURE
        ]

    def favours_seen(self, choice: Choice) -> bool:
        return choice.get("prior", 0) < SURE

    def few_choices(self) -> list[Choice]:
        return self._cautious() if self.reads_unscaled and self.shared else self._plain(super().few_choices())

    def choose(self, choice: Choice) -> None:
        super().choose(choice)
        if self.reads_unscaled:
            self.prior.copy_(torch.tensor([choice["prior"], choice["seen_prior"]]))

    @property
    def cosine_weight(self) -> float:
        return 1 / (1 + self.prior[0].item()) if self.reads_unscaled else 1.0

    def adapt(self, additions: Additions, choice: Choice) -> None:
        """Under SURE, rows count only in the ranking of the seen classes. So a class that is given some joins that."""
        if self.reads_unscaled and self.prior[0] >= SURE and additions.labelled:
            self.prior[1].clamp_(max=TAUGHT_PRIOR)
            self.taught[torch.cat([labels for _, labels in additions.labelled])] = True
        super().adapt(additions, choice)

    def _predicted(self, regression: Regression, class_vectors: Tensor) -> Tensor:
        if not (self.reads_unscaled and self.prior[0]):
            return super()._predicted(regression, class_vectors)
        rows = (
            self.parts["feature_scaler"](class_vectors) if "feature_scaler" in self.parts else class_vectors
        )
        rows, seen = self.parts.embed(rows)["embedding"], len(self.means)
        rows = rows - rows[:seen].mean(0)
        slope = (rows[:seen] * self.means).sum() / rows[:seen].square().sum().clamp(min=1e-12)
        expected = slope.clamp(min=0) * rows
        return expected + regression(self.means - expected[:seen])

    def class_side(self, class_vectors: Tensor) -> Tensor:
        """The columns of `kernel_means`, and then each class's unit vector."""
        side = super().class_side(class_vectors)
        return torch.cat([side, F.normalize(class_vectors, dim=1)], 1) if self.reads_unscaled else side

    def forward(self, embedded: Outputs, class_side: Tensor) -> Tensor:
        if not self.reads_unscaled:
            return super().forward(embedded, class_side)
        rows, seen = F.normalize(embedded["unscaled"], dim=1), len(self.means)
        side, vectors = class_side.tensor_split([-rows.shape[1]], dim=1)
        learnt, cosines = super().forward(embedded, side), F.linear(rows, vectors)
        scores = torch.addcmul(learnt, cosines, self.prior[0])
        stretch = (self.prior[0] + LEARNT_WEIGHT) / (
            self.prior[1] + LEARNT_WEIGHT
        )  # so that one temperature suits all
        ranked = torch.addcmul(learnt, cosines, self.prior[1]) * stretch
        others = ~self.taught & (torch.arange(len(side), device=side.device) >= seen)
        best, ranked_best = (
            each.masked_fill(others, -torch.inf).amax(1, keepdim=True) for each in (scores, ranked)
        )
        return torch.where(others, scores, ranked + (best - ranked_best)) / (1 + self.prior[0])
