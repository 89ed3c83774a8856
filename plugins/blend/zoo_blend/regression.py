"""Kernel ridge regression from class vectors, which predicts something of every class from the seen ones."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

MOST_EXACT, LANDMARKS = 3072, 1536  # seen classes


def centred(class_vectors: Tensor, seen: int) -> Tensor:
    """Unit vectors, centred and with attributes brought half-way to one scale by the seen classes alone.

    In float64, since a wide kernel's entries differ only in their later digits.
    """
    vectors = F.normalize(class_vectors.cpu().double(), dim=1)
    spread, mean = torch.std_mean(vectors[:seen], dim=0)
    return F.normalize((vectors - mean) / (spread + 0.3 * spread.mean() + 1e-12).sqrt(), dim=1)


def kernel(vectors: Tensor, others: Tensor, width: float) -> Tensor:
    return (vectors @ others.T).sub_(1).div_(width).exp_()


@dataclass(frozen=True)
class Regression:
    """The product of `factors` is K (K_seen + ridge I)^-1, [classes, seen].

    `variance` is each unseen class's predictive variance, less what a seen class's would be if it were left out.
    """

    factors: tuple[Tensor, ...]
    variance: Tensor
    leverage: Tensor  # each seen class's weight in its own prediction

    def __call__(self, targets: Tensor) -> Tensor:
        """[seen, width] -> [classes, width]."""
        for factor in reversed(self.factors):
            targets = factor.to(targets) @ targets
        return targets

    @classmethod
    def of(cls, class_vectors: Tensor, seen: int, width: float, ridge: float) -> Self:
        return (cls.exact if seen <= MOST_EXACT else cls.sketched)(
            centred(class_vectors, seen), seen, width, ridge
        )

    @classmethod
    def exact(cls, vectors: Tensor, seen: int, width: float, ridge: float) -> Self:
        whole, identity = kernel(vectors, vectors[:seen], width), torch.eye(seen, dtype=vectors.dtype)
        inverse = torch.linalg.inv(whole[:seen] + ridge * identity)
        unseen = whole[seen:] @ inverse
        variance = 1 - (unseen * whole[seen:]).sum(1) - (1 / inverse.diagonal() - ridge).mean()
        # K (K + rI)^-1 = I - r (K + rI)^-1
        return cls(
            (torch.cat([(identity - ridge * inverse).float(), unseen.float()]),),
            variance,
            1 - ridge * inverse.diagonal(),
        )

    @classmethod
    def sketched(cls, vectors: Tensor, seen: int, width: float, ridge: float, count: int = LANDMARKS) -> Self:
        """With K = LL', from evenly spaced seen classes (Williams and Seeger, 2001). Its cost is linear in the classes."""
        marks = vectors[torch.linspace(0, seen - 1, count).round().long()]
        identity = torch.eye(count, dtype=vectors.dtype)
        root = torch.linalg.cholesky(kernel(marks, marks, width) + 1e-9 * identity)
        left = torch.linalg.solve_triangular(root.T, kernel(vectors, marks, width), upper=True, left=False)
        solved = left @ torch.linalg.inv(left[:seen].T @ left[:seen] + ridge * identity)
        leverage, missed = (solved * left).sum(1), 1 - left.square().sum(1)
        left_out = missed[:seen] + ridge * leverage[:seen] / (1 - leverage[:seen])
        variance = missed[seen:] + ridge * leverage[seen:] - left_out.mean()
        return cls((solved.float(), left[:seen].T.float()), variance, leverage[:seen])
