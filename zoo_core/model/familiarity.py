"""Whether an input is like any that the model knows, whatever class it scores highest."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.fitting import CHUNK, class_sums

MOST_ROWS = 4096  # that are held out


class Familiarity(nn.Module):
    """How near a row lies to the nearest class's mean, set against training rows that were held out in turn.

    `seen` has that nearness for rows that were left out of their class's mean. `unseen` has it for rows whose whole
    class was left out, since rows of unseen classes are known too. Where class vectors share the rows' space,
    `unseen` has the cosine to the nearest of those instead, which also knows a class that is unlike any seen one.

    Shapes: [batch, width], [classes, attributes] -> [batch], True for a row that is below both thresholds.
    """

    means: Tensor
    seen: Tensor
    unseen: Tensor

    def __init__(self, means: Tensor, seen: Tensor, unseen: Tensor, kind: Tensor) -> None:
        """`kind` says whether rows count by their direction alone, and whether they share the class vectors' space."""
        super().__init__()
        self.by_direction, self.shared = kind.tolist()
        for name, value in {"means": means, "seen": seen, "unseen": unseen, "kind": kind}.items():
            self.register_buffer(name, value)

    @classmethod
    def of(cls, rows: Tensor, labels: Tensor, by_direction: bool, vectors: Tensor | None) -> Self:
        """`vectors` are the seen classes', if they share the rows' space."""
        none = rows.new_zeros(0)
        found = cls(rows[:0], none, none, torch.tensor([by_direction, vectors is not None]))
        labels = labels.unique(return_inverse=True)[1]
        sums, counts = found._sums(rows, labels)
        found.means = found._placed(sums / counts)
        step = -(-len(rows) // MOST_ROWS)
        rows, labels = found._placed(rows[::step]), labels[::step]
        others = torch.cat(
            [
                found._nearness(some).scatter_(1, own[:, None], -torch.inf).amax(1)
                for some, own in zip(rows.split(CHUNK), labels.split(CHUNK), strict=True)
            ]
        )
        rest = found._placed((sums[labels] - rows) / (counts[labels] - 1).clamp(min=1))
        seen = torch.where(counts[labels, 0] > 1, (rows - rest).square().sum(1).neg().maximum(others), others)
        unseen = others if vectors is None else _nearest_vector(rows, vectors)
        found.seen, found.unseen = seen.sort().values, unseen.sort().values
        return found

    def _sums(self, rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        classes = int(labels.max()) + 1
        sums = rows.new_zeros(classes, rows.shape[1])
        for some, own in zip(rows.split(CHUNK), labels.split(CHUNK), strict=True):
            sums += class_sums(self._placed(some), own, classes)[0]
        return sums, labels.bincount()[:, None]

    def add(self, rows: Tensor, labels: Tensor) -> None:
        """Know further examples, by a mean for each of their classes. The thresholds stay."""
        sums, counts = self._sums(rows, labels.unique(return_inverse=True)[1])
        self.means = torch.cat([self.means, self._placed(sums / counts)])

    def _placed(self, rows: Tensor) -> Tensor:
        return F.normalize(rows, dim=1) if self.by_direction else rows

    def _nearness(self, rows: Tensor) -> Tensor:
        """Minus the squared distance to each mean. Taken from their centre, large offsets lose no digits."""
        centre = self.means.mean(0)
        rows, means = rows - centre, self.means - centre
        return 2 * rows @ means.T - means.square().sum(1) - rows.square().sum(1, keepdim=True)

    def thresholds(self, share: float, has_unseen: bool) -> tuple[float, float]:
        """Below each lies this share of the held-out rows."""
        seen, unseen = (each[int(share * len(each))].item() for each in (self.seen, self.unseen))
        return seen, unseen if has_unseen else torch.inf

    def forward(self, rows: Tensor, class_vectors: Tensor, thresholds: tuple[float, float]) -> Tensor:
        near = self._nearness(self._placed(rows)).amax(1)
        as_unseen = _nearest_vector(rows, class_vectors) if self.shared else near
        return (near < thresholds[0]) & (as_unseen < thresholds[1])


def check_reject(share: float, familiarity: Familiarity | None) -> None:
    if not 0 <= share < 1:
        raise ZooError(f"The share to reject is {share}, and must be from 0 to below 1, such as 0.05.")
    if not familiarity:
        raise ZooError(
            "This model was stored without what known inputs look like, so it cannot reject any. "
            "A new run on examples of two classes or more stores that."
        )


def _nearest_vector(rows: Tensor, class_vectors: Tensor) -> Tensor:
    return (F.normalize(rows, dim=1) @ F.normalize(class_vectors, dim=1).T).amax(1)
