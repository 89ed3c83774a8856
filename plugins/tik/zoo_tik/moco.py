"""The visual contrastive module: MoCo (He et al., 2020) on the embedder's projection."""

from copy import deepcopy

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Loss


def instance_loss(queries: Tensor, keys: Tensor, queue: Tensor, temperature: float) -> Tensor:
    """L_id: each query picks its own key from among the queue's. Labels play no part."""
    logits = torch.cat([(queries * keys).sum(1, keepdim=True), wide(queries @ queue.T)], 1) / temperature
    return (logits.logsumexp(1) - logits[:, 0]).mean()


class MoCo(Loss, capturable=True):
    """L_id = -mean log(exp(q.k / t) / (exp(q.k / t) + sum_j exp(q.k_j / t))), where k is the second view's key and k_j
    the queue's.

    The key encoder and the queue change after the update, so a forward pass changes neither's weights.

    Shapes: projections of two views [batch, projection] -> a scalar.
    Source: He et al., CVPR 2020; Wang et al., AAAI 2021.
    """

    class Options(Settings):
        temperature: PositiveFloat = 0.07
        momentum: float = Field(
            default=0.999, ge=0, le=1, description="0: both branches have the same weights"
        )
        queue: Width = Field(default=2800, description="keep it well below the number of training rows")

    options: Options

    queue: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        frozen = {id(each): each for each in parts.embedder.parameters() if not each.requires_grad}
        self.key_encoder = deepcopy(parts.embedder, frozen).requires_grad_(False)  # which shares those
        noise = torch.randn(options.queue, parts.embedder.widths["projection"])
        self.register_buffer("queue", F.normalize(noise, dim=1))

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder.projection", "batches.second view"]

    def begin_stage(self) -> None:
        self.key_encoder.load_state_dict(self.parts.embedder.state_dict())

    @torch.no_grad()
    def _keys(self, batch: Batch) -> Tensor:
        return batch.shared(
            ("keys", id(self)), lambda: self.key_encoder(batch.rows.second_view)["projection"]
        )

    def forward(self, batch: Batch) -> Tensor:
        queries = batch.embedded("real")["projection"]
        return instance_loss(queries, self._keys(batch), self.queue, self.options.temperature)

    def after_update(self, batch: Batch) -> None:
        self.queue.copy_(torch.cat([self.queue, self._keys(batch)])[-len(self.queue) :])
        for key, query in zip(self.key_encoder.parameters(), self.parts.embedder.parameters(), strict=True):
            if query.requires_grad:
                key.lerp_(query, 1 - self.options.momentum)
