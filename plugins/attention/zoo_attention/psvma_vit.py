"""PSVMA as published: inside a ViT, all of which is trained."""

from math import isqrt
from typing import Any, Literal

from pydantic import Field
from torch import Tensor

from zoo_attention.attentive import Attended, outputs
from zoo_attention.psvma import BlockOptions, Head
from zoo_attention.words import WordOptions, Words
from zoo_core.interfaces.backbones import pixels
from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.tuned import TunedBackbone


class MutualViT(TunedBackbone):
    """e = W mean(Block(last layer(Block(X)))), where X are the patch tokens that a ViT's last layer would get.

    That layer gets the initial class token in front, and the position embeddings once more.

    Shapes: uint8 [batch, size, size, 3] -> embedding and projection [batch, attributes], affinities [batch, 4 attributes].
    Source: Liu et al., CVPR 2023.
    """

    class Options(TunedBackbone.Options, WordOptions, BlockOptions):
        model: str = Field(
            default="vit_base_patch16_224.augreg2_in21k_ft_in1k", description="any of timm's ViTs"
        )
        trained: Literal["all"] = "all"

        def small(self, repeats: int) -> dict[str, Any]:
            return super().small(repeats) | {"model": "test_vit"}

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        if type(self.backbone).__name__ != "VisionTransformer":
            raise ZooError(
                f"{options.model} is no plain ViT. Name one, or train on its maps with `--input maps`."
            )
        attributes = parts.sizes.attributes
        self.words = Words(options, attributes)
        self.head = Head(options, options.words, self.channels, attributes, self.positions)
        self.widths = {"embedding": attributes, "projection": attributes, "affinities": 4 * attributes}

    @classmethod
    def offers(cls, options: TunedBackbone.Options) -> list[str]:
        return ["evidence", "projection", "affinities", *super().offers(options)]

    def warm_start(self, data: TrainingData) -> None:
        self.words.requires_grad_(not self.words.start(data))

    def _last_layer(self, patches: Tensor) -> Tensor:
        vit = self.backbone
        patches = patches.unflatten(1, (isqrt(self.positions), -1)) if vit.dynamic_img_size else patches
        return vit.blocks[-1](vit._pos_embed(patches))[:, -self.positions :]

    def _attend(self, inputs: Tensor) -> Attended:
        vit = self.backbone
        tokens = vit.norm_pre(vit._pos_embed(vit.patch_embed(pixels(vit, inputs))))
        for layer in vit.blocks[:-1]:
            tokens = layer(tokens)
        return self.head(self.words(), tokens[:, -self.positions :], self._last_layer)

    def locate(self, inputs: Tensor) -> Tensor:
        return self._attend(inputs).attention

    def forward(self, inputs: Tensor) -> Outputs:
        return outputs(self._attend(inputs))
