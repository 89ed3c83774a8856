"""DAZLE (Huynh and Elhamifar, 2020): dense attention, one map of it for each attribute."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_attention.attentive import Attended, Attentive
from zoo_core.interfaces.part import Parts


class DenseAttention(Attentive, capturable=True):
    """e_i = sigmoid(v_i' W3 h_i) v_i' W1 h_i, where h_i = sum_r softmax_r(v_i' W2 f_r) f_r.

    h is never formed: both of its products are weighted sums of the same products with each f_r.

    Shapes: maps [batch, positions, channels] -> embedding and projection [batch, attributes],
    attended and peak [batch, channels].
    Source: Huynh and Elhamifar, CVPR 2020.
    """

    class Options(Attentive.Options):
        gate: bool = Field(default=True, description="False: every attribute counts in full")
        unit_words: bool = Field(
            default=False, description="rescale each word vector to unit length at each use"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.matrices = nn.Parameter(
            torch.zeros(2 + options.gate, options.words, self.regions.width)
        )  # W1, W2, W3
        if not options.warm:
            nn.init.normal_(self.matrices[0])

    def attend(self, regions: Tensor) -> Attended:
        keys = self.words(self.options.unit_words) @ self.matrices
        values, logits, *gates = (
            F.linear(regions, each) for each in keys
        )  # each [batch, positions, attributes]
        attention = logits.softmax(1)
        evidence = torch.linalg.vecdot(attention, values, dim=1)
        for gate in gates:
            evidence = evidence * torch.linalg.vecdot(attention, gate, dim=1).sigmoid()
        return Attended(evidence, attention.mT)
