"""s[i, c] = sum_k w[k] lrelu(u[i, k] + v[c, k]), without a batch x classes x width tensor."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

SLOPE = 0.2
VALUES_AT_ONCE = 1 << 27


def pair_scores(u: Tensor, v: Tensor, w: Tensor) -> Tensor:
    """[batch, width], [classes, width], [width] -> [batch, classes]."""
    with torch.autocast(u.device.type, enabled=False):
        if u.device.type == "cpu" and u.dtype == torch.float32:
            return _Fused.apply(u, v, w)
        chunks = u.split(max(1, VALUES_AT_ONCE // v.numel()))
        return torch.cat([checkpoint(plain_pair_scores, rows, v, w, use_reentrant=False) for rows in chunks])


def plain_pair_scores(u: Tensor, v: Tensor, w: Tensor) -> Tensor:
    return F.leaky_relu(u[:, None] + v, SLOPE) @ w


class _Fused(torch.autograd.Function):
    """lrelu(u + v) = 0.2 u + v + 0.8 max(u, -v), so only the last term needs a kernel.

    lrelu(x) is x times its own slope, so the gradient of w follows from those of u and v.
    """

    @staticmethod
    def forward(ctx: Any, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        from zoo_cegzsl.kernels import weighted_maxima  # numba takes half a second to load

        ctx.save_for_backward(u, v, w)
        return weighted_maxima(u, -v, (1 - SLOPE) * w).add_(SLOPE * (u @ w)[:, None]).add_(v @ w)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        from zoo_cegzsl.kernels import sums_where_greater

        u, v, w = ctx.saved_tensors
        by_row, by_class = sums_where_greater(u, -v, grad)
        by_row.mul_(1 - SLOPE).add_(grad.sum(1, keepdim=True), alpha=SLOPE)
        by_class.mul_(1 - SLOPE).add_(grad.sum(0)[:, None], alpha=SLOPE)
        to_w = torch.linalg.vecdot(by_row, u, dim=0) + torch.linalg.vecdot(by_class, v, dim=0)
        return by_row.mul_(w), by_class.mul_(w), to_w
