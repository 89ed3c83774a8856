"""The conditional WGAN critic with one hidden layer, and its gradient penalty in closed form."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from zoo_core.interfaces.layers import class_side, normal_linear, product_dtype, times_transposed, wide
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Critic

SLOPE = 0.2


class MLPCritic(Critic, capturable=True):
    """D(x, a) = w . lrelu(W x + V a + b) + c.

    Shapes: [batch, features], [classes, attributes], labels [batch] -> [batch].
    Source: Xian et al., CVPR 2018.
    """

    class Options(Settings):
        hidden: Width = 4096

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.from_features = normal_linear(parts.sizes.features, options.hidden, bias=False)
        self.from_class = normal_linear(parts.sizes.attributes, options.hidden)
        self.out = normal_linear(options.hidden, 1)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    def forward(self, features: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        hidden = self.from_features(features).add_(class_side(self.from_class, class_vectors, labels))
        return self.out(F.leaky_relu_(hidden, SLOPE))[:, 0]

    def wgan_terms(
        self, real: Tensor, fake: Tensor, class_vectors: Tensor, labels: Tensor, mix: Tensor
    ) -> tuple[Tensor, Tensor]:
        side = class_side(self.from_class, class_vectors, labels)
        return _WGANTerms.apply(
            self.from_features.weight, side, self.out.weight[0], real.detach(), fake.detach(), mix
        )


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
            distance = wide(torch.sub(units[0], units[1]).mean(0)) @ last
            slopes = units.gt_(0).clamp_(min=SLOPE)
            torch.mm(slopes[2] * last.to(dtype), weight, out=rows[2])
            norms = torch.linalg.vector_norm(rows[2], dim=1, dtype=last.dtype)
        ctx.save_for_backward(first, side, last, rows, slopes, norms)
        return distance, (norms - 1).square().mean()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_distance: Tensor, by_penalty: Tensor) -> tuple[Tensor | None, ...]:
        first, side, last, rows, slopes, norms = ctx.saved_tensors
        each = (by_distance / len(norms)).expand_as(norms)
        along_slope = 2 * by_penalty / len(norms) * (norms - 1) / norms.clamp(min=1e-12)
        factors = torch.stack([each, -each, along_slope])[..., None].to(rows.dtype)
        product = wide(slopes.flatten(0, 1).T @ (rows * factors).flatten(0, 1))
        difference = slopes[0] - slopes[1]
        to_last = torch.linalg.vecdot(product, first) + each[0] * wide(
            torch.linalg.vecdot(difference, side, dim=0)
        )
        to_side = difference.mul_((each[0] * last).to(rows.dtype))
        return product.mul_(last[:, None]), to_side, to_last, None, None, None
