"""PSVMA (Liu et al., 2023): attribute tokens and patch tokens, each adapted to the other."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo_attention.attentive import Attended, Attentive
from zoo_core.interfaces.batch import TrainingData
from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.maps import grid_cells
from zoo_core.interfaces.options import Settings, Width
from zoo_core.interfaces.part import Parts


class BlockOptions(Settings):
    groups: Width = Field(default=11, description="r, the hidden width of the gate across attributes")
    mixer: Width = Field(default=512, description="the hidden width of the layers across patches")


def mlp(*widths: int) -> Sequence[nn.Module]:
    """Linear layers with GELU between them."""
    return [each for inputs, outputs in pairwise(widths) for each in (nn.GELU(), nn.Linear(inputs, outputs))][
        1:
    ]


def largest(values: Tensor) -> Tensor:
    """Along the last axis. Only a gradient needs the places, which `max` also finds."""
    return values.max(-1).values if values.requires_grad else values.amax(-1)


class Attention(nn.Module):
    """Att(q, y): an output layer on softmax(M) V, where M = relu(Q K') / sqrt(width)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width)) for _ in range(3)
        )
        self.out, self.scale = nn.Linear(width, width), width**-0.5

    def memory(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """K and V, with the scale and the output layer applied already: the softmax's weights sum to 1."""
        return self.key(tokens).mT * self.scale, self.out(self.value(tokens))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The output, M and its softmax."""
        affinities = (self.query(queries) @ keys).relu_()
        weights = affinities.softmax(-1)
        return weights @ values, affinities, weights


class Block(nn.Module):
    """Refines the attribute tokens twice by the patches, and then the patches by them."""

    def __init__(self, options: BlockOptions, width: int, attributes: int, positions: int) -> None:
        super().__init__()
        self.to_patches, self.to_attributes = Attention(width), Attention(width)
        self.gate = nn.Sequential(*mlp(attributes, options.groups, attributes), nn.Sigmoid())
        self.attribute_end = nn.Sequential(nn.LayerNorm(width), *mlp(width, width, width))
        self.mixer_norm = nn.LayerNorm(width)
        self.mixer = nn.Sequential(*mlp(positions, options.mixer, options.mixer, positions))
        self.patch_end = nn.Sequential(nn.LayerNorm(width), *mlp(width, 4 * width, width))

    def refine(self, tokens: Tensor, memory: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens, each one's largest affinity to a patch, and their attention."""
        found, affinities, attention = self.to_patches(tokens, *memory)
        first = tokens + found
        second = (1 + self.gate(largest(first)))[..., None] * first
        return first + second + self.attribute_end(second), largest(affinities), attention

    def forward(self, tokens: Tensor, patches: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
        """The patches, the affinities of both refinements, and the attention of the second."""
        memory = self.to_patches.memory(patches)
        once, first, _ = self.refine(tokens, memory)
        twice, second, attention = self.refine(tokens + once, memory)
        patches = patches + self.to_attributes(patches, *self.to_attributes.memory(twice))[0]
        patches = patches + self.mixer(self.mixer_norm(patches).mT).mT
        return patches + self.patch_end(patches), [first, second], attention


class Head(nn.Module):
    """The block, a layer, and the same block again; then the patches' mean, mapped to the attributes."""

    def __init__(
        self, options: BlockOptions, words: int, width: int, attributes: int, positions: int
    ) -> None:
        super().__init__()
        self.block = Block(options, width, attributes, positions)
        self.from_words, self.out = (
            nn.Linear(words, width, bias=False),
            nn.Linear(width, attributes, bias=False),
        )
        for layer in (self.from_words, self.out):
            nn.init.trunc_normal_(layer.weight, std=0.01)

    def forward(self, words: Tensor, patches: Tensor, layer: Callable[[Tensor], Tensor]) -> Attended:
        tokens = self.from_words(words)
        patches, early, _ = self.block(tokens, patches)
        patches, late, attention = self.block(tokens, layer(patches))
        return Attended(
            self.out(patches.mean(1)), attention, {"affinities": wide(torch.cat(early + late, 1))}
        )


class MutualAdaption(Attentive, capturable=True):
    """e = W mean(Block(layer(Block(X)))), where X is a linear map of the stored tokens and `layer` a new transformer layer.

    Shapes: maps [batch, positions, channels] -> embedding and projection [batch, attributes],
    attended and peak [batch, channels], affinities [batch, 4 attributes].
    Source: this project, after Liu et al., CVPR 2023.
    """

    class Options(Attentive.Options, BlockOptions):
        width: Width = 768

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        sizes, width = parts.sizes, options.width
        self.widths["affinities"] = 4 * sizes.attributes
        self.from_regions = nn.Linear(self.regions.width, width)
        self.layer = nn.TransformerEncoderLayer(
            width, 1, 4 * width, 0, "gelu", batch_first=True, norm_first=True
        )
        self.head = Head(options, options.words, width, sizes.attributes, grid_cells(sizes.positions))
        if options.warm:
            nn.init.zeros_(self.head.out.weight)

    @classmethod
    def offers(cls, options: Settings) -> list[str]:
        return [*super().offers(options), "affinities"]

    def warm_start(self, data: TrainingData) -> None:
        super().warm_start(data)
        self.words.requires_grad_(not self.named)

    def attend(self, regions: Tensor) -> Attended:
        return self.head(self.words(), self.from_regions(regions), self.layer)
