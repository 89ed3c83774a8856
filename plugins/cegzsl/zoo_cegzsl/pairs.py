"""s[i, c] = sum_k w[k] lrelu(u[i, k] + v[c, k]), without a batch x classes x width tensor."""

from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from zoo_core.interfaces.hardware import fast_cuda

SLOPE = 0.2
VALUES_AT_ONCE = 1 << 27


def pair_scores(u: Tensor, v: Tensor, w: Tensor) -> Tensor:
    """[batch, width], [classes, width], [width] -> [batch, classes]."""
    if torch.compiler.is_compiling():  # a graph that is exported holds standard operations alone
        return plain_pair_scores(u, v, w)
    with torch.autocast(u.device.type, enabled=False):
        if u.dtype == torch.float32 and (u.is_cpu or fast_cuda(u.device)):
            return _Fused.apply(u, v, w)
        chunks = u.split(max(1, VALUES_AT_ONCE // v.numel()))
        return torch.cat([checkpoint(plain_pair_scores, rows, v, w, use_reentrant=False) for rows in chunks])


def plain_pair_scores(u: Tensor, v: Tensor, w: Tensor) -> Tensor:
    return F.leaky_relu(u[:, None] + v, SLOPE) @ w


def _kernels(like: Tensor) -> ModuleType:
    """Loaded on first use: numba takes half a second, and not every system has Triton."""
    return import_module("zoo_cegzsl.kernels" if like.is_cpu else "zoo_cegzsl.gpu_kernels")


# As operators the kernels are seen by whatever records a step. `custom_op` would import the compiler.
_OPERATORS = torch.library.Library("zoo_cegzsl", "DEF")
_OPERATORS.define("weighted_maxima(Tensor u, Tensor t, Tensor w) -> Tensor")
_OPERATORS.define("sums_where_greater(Tensor u, Tensor t, Tensor g) -> (Tensor, Tensor)")
for _device in ("CPU", "CUDA"):
    _OPERATORS.impl("weighted_maxima", lambda u, t, w: _kernels(u).weighted_maxima(u, t, w), _device)
    _OPERATORS.impl("sums_where_greater", lambda u, t, g: _kernels(u).sums_where_greater(u, t, g), _device)


class _Fused(torch.autograd.Function):
    """lrelu(u + v) = 0.2 u + v + 0.8 max(u, -v), so only the last term needs a kernel.

    lrelu(x) is x times its own slope, so the gradient of w follows from those of u and v.
    """

    @staticmethod
    def forward(ctx: Any, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        ctx.save_for_backward(u, v, w)
        maxima = torch.ops.zoo_cegzsl.weighted_maxima(u, -v, (1 - SLOPE) * w)
        return maxima.add_(SLOPE * (u @ w)[:, None]).add_(v @ w)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        u, v, w = ctx.saved_tensors
        by_row, by_class = torch.ops.zoo_cegzsl.sums_where_greater(u, -v, grad)
        by_row.mul_(1 - SLOPE).add_(grad.sum(1, keepdim=True), alpha=SLOPE)
        by_class.mul_(1 - SLOPE).add_(grad.sum(0)[:, None], alpha=SLOPE)
        to_w = torch.linalg.vecdot(by_row, u, dim=0) + torch.linalg.vecdot(by_class, v, dim=0)
        return by_row.mul_(w), by_class.mul_(w), to_w
