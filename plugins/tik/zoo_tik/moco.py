"""The visual contrastive module: MoCo (He et al., 2020) on the embedder's projection."""

from copy import deepcopy
from typing import Any

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Loss


def instance_loss(queries: Tensor, keys: Tensor, queue: Tensor, temperature: float) -> Tensor:
    """L_id: each query picks its own key from among the queue's. Labels play no part."""
    logits = torch.cat([(queries * keys).sum(1, keepdim=True), wide(queries @ queue.T)], 1) / temperature
    return (logits.logsumexp(1) - logits[:, 0]).mean()


class MoCo(Loss, capturable=True):
    """The key encoder and the queue change after the update, so a forward pass changes neither's weights."""

    class Options(Settings):
        temperature: PositiveFloat = 0.07
        momentum: float = Field(
            default=0.999, ge=0, le=1, description="0: both branches have the same weights"
        )
        queue: PositiveInt = Field(default=2800, description="keep it well below the number of training rows")

    queue: Tensor

    def __init__(self, options: Any, parts: Parts) -> None:
        super().__init__(options, parts)
        self.key_encoder = deepcopy(parts.embedder).requires_grad_(False)
        noise = torch.randn(options.queue, parts.embedder.widths["projection"])
        self.register_buffer("queue", F.normalize(noise, dim=1))

    @classmethod
    def needs(cls, options: Any) -> list[str]:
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
