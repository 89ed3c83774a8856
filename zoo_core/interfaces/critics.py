"""WGAN-GP in closed form, for any critic of the form w . lrelu(W x + side) + c."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from zoo_core.interfaces.layers import product_dtype, times_transposed, wide

SLOPE = 0.2


def gaps_and_penalty(
    first: Tensor, side: Tensor, last: Tensor, real: Tensor, fake: Tensor, mix: Tensor
) -> tuple[Tensor, Tensor]:
    """Each row's D(fake) - D(real), and the mean penalty at `mix` real + (1 - `mix`) fake.

    `first` is W, `last` is w, and `side` is [batch, hidden]. No gradient reaches the rows.
    """
    return _WGANTerms.apply(first, side, last, real.detach(), fake.detach(), mix)


class _WGANTerms(torch.autograd.Function):
    """Both terms and their gradients in six batch x features x hidden products; autograd takes ten.

    With m the units' slopes (1 or 0.2) at a row, D = (m w) . (W x + side) and dD/dx = (m w) W. The first
    layer is linear, so the mixed rows' units are a mix of the real and fake ones. m is locally constant,
    which makes both terms linear in w_k W_k, and one product Q = M' X then gives dW = w Q, dw = sum(W Q).
    """

    @staticmethod
    def forward(
        ctx: Any, first: Tensor, side: Tensor, last: Tensor, real: Tensor, fake: Tensor, mix: Tensor
    ) -> tuple[Tensor, Tensor]:
        batch, dtype = len(real), product_dtype(first)
        with torch.autocast(first.device.type, enabled=False):
            weight = first.to(dtype)
            rows = weight.new_empty(3, batch, first.shape[1])  # fake, real, and dD/dx at the mixed rows
            units = weight.new_empty(3, batch, len(first))  # fake, real, mixed
            rows[0], rows[1] = fake, real
            torch.add(
                times_transposed(rows[:2].flatten(0, 1), weight).unflatten(0, (2, -1)), side, out=units[:2]
            )
            torch.lerp(units[0], units[1], mix.to(dtype), out=units[2])
            F.leaky_relu_(units[:2], SLOPE)
            gaps = wide(torch.sub(units[0], units[1])) @ last
            slopes = units.gt_(0).clamp_(min=SLOPE)
            torch.mm(slopes[2] * last.to(dtype), weight, out=rows[2])
            norms = torch.linalg.vector_norm(rows[2], dim=1, dtype=last.dtype)
        ctx.save_for_backward(first, side, last, rows, slopes, norms)
        return gaps, (norms - 1).square().mean()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, each: Tensor, by_penalty: Tensor) -> tuple[Tensor | None, ...]:
        first, side, last, rows, slopes, norms = ctx.saved_tensors
        along_slope = 2 * by_penalty / len(norms) * (norms - 1) / norms.clamp(min=1e-12)
        factors = torch.stack([each, -each, along_slope])[..., None].to(rows.dtype)
        product = wide(slopes.flatten(0, 1).T @ (rows * factors).flatten(0, 1))
        difference = wide(slopes[0] - slopes[1]).mul_(each[:, None])
        to_last = torch.linalg.vecdot(product, first) + torch.linalg.vecdot(difference, wide(side), dim=0)
        to_side = difference.mul_(last).to(side.dtype)
        return product.mul_(last[:, None]), to_side, to_last, None, None, None
