"""TransZero (Chen et al., 2022): a transformer whose queries are the attributes."""

from math import isqrt

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_attention.attentive import Attended, Attentive
from zoo_core.interfaces.layers import Dropout
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts


def geometry(side: int) -> Tensor:
    """[positions, positions, 64]: sines and cosines of how far apart two cells of the grid are."""
    cells = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1)
    apart = ((cells[:, None] - cells).abs() / (side + 1)).clamp(min=1e-3).log()
    angles = (F.pad(apart, (0, 2))[..., None] * 100 * 1000 ** -(torch.arange(8) / 8)).flatten(2)
    return torch.cat([angles.sin(), angles.cos()], 2)


class Attention(nn.Module):
    """One head: an output layer on softmax(Q K' / sqrt(width) - bias) V. It also returns the softmax."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = layers = [nn.Linear(width, width) for _ in range(4)]
        for layer in layers:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.drop, self.scale = Dropout(dropout), width**-0.5

    def forward(self, queries: Tensor, memory: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        logits = (self.query(queries) * self.scale) @ self.key(memory).mT
        weights = (logits if bias is None else logits - bias).softmax(-1)
        # The output layer is linear, so it can come before the sum, where there are fewer positions than queries.
        return self.drop(weights) @ F.linear(self.value(memory), self.out.weight) + self.out.bias.to(
            logits
        ), weights


def feed_forward(width: int, hidden: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), Dropout(dropout), nn.Linear(hidden, width))


class AttributeTransformer(Attentive, capturable=True):
    """e_i = v_i' W o_i, where o = decoder(projected v, encoder(projected f)), each of one layer with one head.

    The encoder's attention is lowered by a learnt function of the distance between two regions.

    Shapes: maps [batch, positions, channels] -> embedding and projection [batch, attributes],
    attended and peak [batch, channels].
    Source: Chen et al., AAAI 2022.
    """

    class Options(Attentive.Options):
        width: Width = Field(default=300, description="m")
        hidden: Width = Field(default=512, description="of the feed-forward layers")
        dropout: float = Field(default=0.4, ge=0, lt=1)
        self_attention: bool = Field(default=True, description="among the attributes, in the decoder")
        unit_words: bool = Field(
            default=False, description="rescale each word vector to unit length at each use"
        )

    options: Options
    distances: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        width, dropout = options.width, options.dropout
        self.register_buffer("distances", geometry(isqrt(parts.sizes.positions)), persistent=False)
        self.from_regions, self.from_words = (
            nn.Linear(self.regions.width, width),
            nn.Linear(options.words, width),
        )
        self.from_distances = nn.Linear(64, 1)
        self.among_regions, self.to_regions = Attention(width, min(dropout, 0.1)), Attention(width, dropout)
        self.among_words = Attention(width, dropout) if options.self_attention else None
        self.encoder_end, self.decoder_end = (feed_forward(width, options.hidden, dropout) for _ in range(2))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(5 + options.self_attention))
        self.drop = Dropout(dropout)
        self.matrix = nn.Parameter(torch.randn(options.words, width))  # W
        if options.warm:
            nn.init.zeros_(self.matrix)

    def _added(self, norm: int, kept: Tensor, change: Tensor) -> Tensor:
        return self.norms[norm](kept + self.drop(change))

    def encode(self, regions: Tensor) -> Tensor:
        given, bias = self.from_regions(regions), self.from_distances(self.distances)[..., 0].relu()
        once = self._added(0, given, self.among_regions(given, given, bias)[0])
        twice = self._added(1, given, once)  # the authors' code adds the input again
        return self._added(2, twice, self.encoder_end(twice))

    def attend(self, regions: Tensor) -> Attended:
        words = self.words(self.options.unit_words)
        queries = self.from_words(words)  # the same for every photo, until they meet its regions
        if self.among_words:
            queries = self._added(5, queries, self.among_words(queries, queries)[0])
        found, attention = self.to_regions(queries, self.encode(regions))
        found = self._added(3, queries, found)
        found = self._added(4, found, self.decoder_end(found))
        return Attended(torch.linalg.vecdot(found, words @ self.matrix), attention)
