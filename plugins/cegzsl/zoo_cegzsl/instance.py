"""The instance-level contrastive loss, as the paper writes it and as its authors' code computes it."""

from typing import Any, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, Source, needs_for
from zoo_core.interfaces.layers import per_row, product_dtype, wide
from zoo_core.interfaces.part import Settings
from zoo_core.interfaces.roles import Loss

MASKED = -1e30  # finite, so that a row with nothing to compare with gives zeros and not NaN
VALUES_AT_ONCE = 1 << 19


def all_positives_loss(z: Tensor, labels: Tensor, classes: int, temperature: float) -> Tensor:
    """The code's form: every other row of the anchor's class is a positive, and in the denominator too.

    A row with no positive is no anchor. A batch with no anchor gives 0.
    """
    class_sums = z.new_zeros(classes, z.shape[1]).index_add(0, labels, z)
    positives = z.new_zeros(classes).index_add(0, labels, z.new_ones(len(z)))[labels] - 1
    anchors = positives > 0
    pull = (z * (per_row(class_sums, labels) - z)).sum(1) / (temperature * positives.clamp(min=1))
    push = _LogSumExpOfOthers.apply(z / temperature**0.5)
    return torch.where(anchors, push - pull, 0).sum() / anchors.sum().clamp(min=1)


def one_positive_loss(z: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """The paper's (K+1)-way form: one positive against the batch's K rows of other classes.

    It is averaged over the choice of positive, which is what drawing one gives in the long run.
    """
    logits = wide(z @ z.T) / temperature
    same = labels[:, None] == labels
    negatives = logits.masked_fill(same, MASKED).logsumexp(1, keepdim=True)
    positives = same & ~torch.eye(len(z), dtype=torch.bool, device=z.device)
    counts = positives.sum(1)
    per_anchor = (F.softplus(negatives - logits) * positives).sum(1) / counts.clamp(min=1)
    return per_anchor.sum() / (counts > 0).sum().clamp(min=1)


class _LogSumExpOfOthers(torch.autograd.Function):
    """log sum_{j != i} exp(z_i . z_j). The logits are symmetric, so the gradient is one product, not two."""

    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        z = z.to(product_dtype(z))
        logits = (z @ z.T).fill_diagonal_(MASKED)
        totals = torch.cat([wide(rows).logsumexp(1) for rows in logits.split(_block(z))])
        ctx.save_for_backward(z, logits, totals)
        return totals

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        z, logits, totals = ctx.saved_tensors
        size, blocks = _block(z), []
        for rows, own_total, own_grad in zip(
            logits.split(size), totals.split(size), grad.split(size), strict=True
        ):
            as_anchor = (rows - own_total[:, None]).exp_().mul_(own_grad[:, None])
            blocks.append(as_anchor.addcmul_((rows - totals).exp_(), grad).to(z.dtype) @ z)
        return torch.cat(blocks).to(grad.dtype)


def _block(z: Tensor) -> int:
    """Rows to take at once: on a CPU, few enough that their exponentials stay in cache."""
    return max(256, VALUES_AT_ONCE // len(z)) if z.device.type == "cpu" else len(z)


class InstanceContrast(Loss, capturable=True):
    """-log(exp(z.z+ / t) / sum_j exp(z.z_j / t)), averaged over each row's positives z+, which share its class.

    On synthetic rows, the batch's real rows join in as fixed anchors, positives and negatives.

    Shapes: projection [batch, width], labels [batch] -> a scalar.
    Source: Han et al., CVPR 2021.
    """

    class Options(Settings):
        on: Source = "real"
        temperature: PositiveFloat = 0.1
        form: Literal["code", "paper"] = Field(
            default="code", description="all positives at once, or (K+1)-way"
        )

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return needs_for(options.on, "embedder.projection")

    def forward(self, batch: Batch) -> Tensor:
        z, labels = batch.embedded(self.options.on)["projection"], batch.labels
        if self.options.on == "synthetic":
            z, labels = torch.cat([z, batch.embedded("real")["projection"].detach()]), labels.repeat(2)
        if self.options.form == "paper":
            return one_positive_loss(wide(z), labels, self.options.temperature)
        return all_positives_loss(wide(z), labels, len(batch.class_vectors), self.options.temperature)
