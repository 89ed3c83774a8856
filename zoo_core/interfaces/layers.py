"""Layers that the parts of several plugins are made of."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FEW_ROWS, LARGE_WEIGHT = 256, 1 << 20


def times_transposed(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight.T`. For few rows and a large weight, MKL is a third quicker with the two swapped."""
    return (weight @ rows.T).T.contiguous() if _better_swapped(rows, weight) else rows @ weight.T


def _better_swapped(rows: Tensor, weight: Tensor) -> bool:
    if torch.compiler.is_compiling():  # a graph serves batches of any size
        return False
    large = weight.numel() >= LARGE_WEIGHT and rows.ndim == 2 and len(rows) <= FEW_ROWS
    return large and rows.is_cpu and product_dtype(rows) == torch.float32


class Linear(nn.Linear):
    """`nn.Linear`, through `times_transposed` where that is quicker."""

    def forward(self, input: Tensor) -> Tensor:
        if not _better_swapped(input, self.weight):
            return F.linear(input, self.weight, self.bias)
        product = times_transposed(input, self.weight)
        return product if self.bias is None else product.add_(self.bias)


class Dropout(nn.Dropout):
    """On a CPU it draws 16 bits for each entry, four entries at a time, which is several times quicker than torch's."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        drawn = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(1 << 63), None)
        bits = drawn.view(torch.int16)[: input.numel()].view(input.shape)
        kept = torch.ge(bits, round(self.p * 65535) - 32768, out=torch.empty_like(bits)).to(input.dtype)
        return input * kept.div_(1 - self.p)


def normal_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """A linear layer started as the feature-generating papers do: N(0, 0.02^2), zero bias."""
    layer = Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=0.02)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def bilinear(rows: Tensor, weight: Tensor, others: Tensor) -> Tensor:
    """`rows @ weight @ others.T`, in the cheaper order; in a graph, which serves any batch, from the left."""
    return (
        rows @ weight @ others.T
        if torch.compiler.is_compiling()
        else torch.linalg.multi_dot([rows, weight, others.T])
    )


def per_row(table: Tensor, labels: Tensor) -> Tensor:
    """`table[labels]`, with a backward pass that is quick and repeats exactly on a CPU."""
    return F.embedding(labels, table)


def product_dtype(like: Tensor) -> torch.dtype:
    """The type in which matrix products run just now. Hand-written gradients must follow autocast."""
    device = like.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else like.dtype


def wide(values: Tensor) -> Tensor:
    """At least float32, as sums and exponentials need."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def class_side(layer: nn.Module, class_vectors: Tensor, labels: Tensor) -> Tensor:
    """`layer(class_vectors[labels])`, computed once per class when there are fewer classes than rows."""
    if len(class_vectors) > len(labels):
        return layer(class_vectors[labels])
    return per_row(layer(class_vectors), labels)


def descriptor_error(residuals: Tensor) -> Tensor:
    """The mean over rows of sum |r|^3 / |r|_2, and 0 where r is."""
    return (residuals.abs().pow(3).sum(1) / residuals.square().sum(1).clamp(min=1e-24).sqrt()).mean()
