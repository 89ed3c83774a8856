"""Class means that go on learning after the fit, from labelled and from unlabelled rows."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from zoo_blend import pool
from zoo_core.interfaces.additions import Additions
from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.fitting import class_sums
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Choice, FinalClassifier

SETTLED = 1e6  # the rows behind a stored mean that does not say
POOL_ROWS = 2.5  # that are worth one labelled row


class GrowingMeans(FinalClassifier):
    """mean_c = (k_c expected_c + the sum of the rows that c has gathered) / (k_c + their number n).

    k is the rows' variance within a class over the error of a predicted mean, and a seen class adds its training rows
    to it. What an unseen class gains for having no rows, by its doubt and by the calibration, fades as k / (k + n).
    """

    adapts = True
    per_class: ClassVar[tuple[str, ...]] = ("gathered",)

    means: Tensor  # of the seen classes
    counts: Tensor
    gathered: Tensor  # each class's sum of rows, and their number in one more column
    growth: Tensor  # k, and the calibration in cosines

    def __init__(self, options: Settings, parts: Parts) -> None:
        super().__init__(options, parts)
        sizes, width = parts.sizes, parts.embedder.widths["embedding"]
        self.register_buffer("means", torch.zeros(sizes.seen, width))
        self.register_buffer("counts", torch.full((sizes.seen,), SETTLED))
        self.register_buffer("gathered", torch.zeros(sizes.classes, width + 1))
        self.register_buffer("growth", torch.tensor([1.0, 0.0]))

    def unit_rows(self, embedded: Outputs) -> Tensor:
        raise NotImplementedError

    def expected(self, class_vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each class's mean and its doubt before it has gathered any row; and each seen one's prediction from the others."""
        raise NotImplementedError

    @property
    def cosine_weight(self) -> float:
        """That of the whitened cosine in a score."""
        return 1.0

    def grown(self, means: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The means with what they have gathered, the rows that each is worth, and the share of its bonus that is left."""
        unseen = torch.arange(len(means), device=means.device) >= len(self.counts)
        before = self.growth[0] + F.pad(self.counts, (0, len(means) - len(self.counts)))
        after = before + self.gathered[:, -1]
        moved = means + (self.gathered[:, :-1] - self.gathered[:, -1:] * means) / after[:, None]
        return moved, after, torch.where(unseen, before / after, 1)

    def adaptations(self, unlabelled: bool) -> list[Choice]:
        """`strength` multiplies k, and `pool` is how far a mean may follow the pool."""
        if unlabelled:
            return [{"strength": strength, "pool": share} for strength in (1, 2) for share in (0.8, 0.5)]
        return [{"strength": strength} for strength in (1, 2, 4, 8)]

    def adapt(self, additions: Additions, choice: Choice) -> None:
        means, doubts, left_out = self.expected(additions.class_vectors)
        within = (1 - self.means.square().sum(1).mean()).clamp(0.05, 0.95)
        if not self.gathered.any():
            error = (self.means - left_out).square().sum(1).mean() - within * self.counts.reciprocal().mean()
            self.growth[0] = choice["strength"] * (within / error.clamp(min=1e-3)).clamp(1, 16)
            self.growth[1] = additions.offsets[: len(self.means)].median() / self.cosine_weight
        for embedded, labels in additions.labelled:
            self.gathered += torch.cat(class_sums(self.unit_rows(embedded), labels, len(means)), 1)
        if not additions.unlabelled:
            return
        means, worth, left = self.grown(means)
        seen, rows = len(self.means), POOL_ROWS * worth
        bonuses = F.pad(((doubts + self.growth[1]) * left)[seen:], (seen, 0))
        agreement = F.cosine_similarity(self.means, left_out)
        prior = pool.Prior(means, rows, bonuses, seen, (1 - within).sqrt().item(), agreement)
        side, temperature = (
            self.class_side(additions.class_vectors),
            additions.temperature / self.cosine_weight,
        )
        chunks = [
            pool.Chunk(
                self.unit_rows(each),
                (self(each, side) - additions.offsets) / self.cosine_weight,
                temperature,
                prior,
            )
            for each in additions.unlabelled
        ]
        sums, counts, belief = pool.gathered_from(chunks, prior, temperature, additions.scored)
        # As many labelled rows as move a mean this share of the way to that of its pool rows.
        share = choice["pool"] * belief * counts / (counts + rows)
        weights = worth * share / (1 - share)
        self.gathered += weights[:, None] * F.pad(sums / counts.clamp(min=1e-6)[:, None], (0, 1), value=1)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        for name in ("counts", "gathered", "growth", "settled", "trust"):  # format 1 may lack them
            state.setdefault(f"{prefix}{name}", getattr(self, name))
        super()._load_from_state_dict(state, prefix, *arguments)
