"""The base of an embedder that trains a timm backbone on photos."""

from functools import partial
from math import isqrt
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from zoo_core.interfaces.backbones import make_backbone, patches, pixels, weights_key
from zoo_core.interfaces.cut import front, last_stage, takes_crops
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.photos import Photos, View, stored
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Embedder
from zoo_core.interfaces.sources import PhotoRows, StoredMaps

CENTRE = 448 / 480  # the share of the shorter side that a test view keeps


class TunedBackbone(Embedder):
    """A subclass puts its heads on `final_map`, which has `channels`.

    With `trained = "last"`, what comes before the last stage is run once for each photo and stored.
    """

    class Options(Settings):
        model: str = Field(default="resnet18.a1_in1k", description="any timm name")
        weights: str = Field(
            default="pretrained", description="or 'random', or the path of a file of weights"
        )
        size: int = Field(default=224, ge=32, description="in pixels")
        trained: Literal["all", "last"] = Field(
            default="last", description="the whole backbone, or its last stage"
        )
        last_stride_one: bool = Field(default=False, description="doubles the side of a ResNet's final map")

        def small(self, repeats: int) -> dict[str, Any]:
            return super().small(repeats) | {"model": "test_resnet", "weights": "random", "size": 64}

    options: Options
    view: View

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.backbone, self.view = self._make("random"), View(options.size, options.size, CENTRE)
        blank = torch.zeros(1, 3, options.size, options.size)
        self._last: list[str] = []
        if options.trained == "last":
            self._last = last_stage(self.backbone, torch.rand_like(blank)) or []
            if not self._last:
                raise ZooError(
                    f"{options.model} cannot be cut before its last stage. "
                    "Train all of it: `--set embedder.trained=all --use batches=photo_views`."
                )
            self._crops = takes_crops(self.backbone, self._tail(), blank)
            self.backbone.requires_grad_(False)
            self._tail().requires_grad_()
        with torch.no_grad():
            self.positions, self.channels = patches(
                self.backbone.forward_features(blank), self.backbone
            ).shape[1:]

    @property
    def is_resnet(self) -> bool:
        """Of timm's families, only this one is known to be capturable."""
        return type(self.backbone).__name__ == "ResNet"

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["images"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["backbone", "photos" if options.trained == "all" else "stored maps"]

    def _make(self, weights: str) -> Any:
        model = make_backbone(self.options.model, weights if weights == "random" else "random")
        sized = {"img_size": self.options.size} if model.pretrained_cfg.get("fixed_input_size") else {}
        if sized or weights != "random":
            model = make_backbone(self.options.model, weights, **sized)
        if self.options.last_stride_one and hasattr(model, "layer4"):
            for module in model.layer4.modules():
                if isinstance(module, nn.Conv2d | nn.AvgPool2d) and module.stride in (2, (2, 2)):
                    module.stride = (1, 1)
                    if isinstance(module, nn.AvgPool2d):
                        module.kernel_size = (1, 1)
        return model

    def load_pretrained(self) -> None:
        if self.options.weights != "random":
            self.backbone.load_state_dict(self._make(self.options.weights).state_dict())

    def _tail(self) -> nn.Sequential:
        return nn.Sequential(*(self.backbone.get_submodule(name) for name in self._last))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self._last:
            self.backbone.eval()
            self._tail().train(mode)
        return self

    def prepare(self, inputs: Photos, progress: Progress, training: bool) -> PhotoRows | StoredMaps:
        size, device = self.options.size, next(self.parameters()).device
        if inputs.once or not self._last:
            return PhotoRows(inputs, self.view, device)
        own = tuple(f"{name}." for name in self._last)
        frozen = [value for name, value in self.backbone.state_dict().items() if not name.startswith(own)]

        def maps(views: np.ndarray, mirrored: bool) -> np.ndarray:
            batch = torch.from_numpy(views).to(device)
            found = front(
                self.backbone, self._tail()[0], pixels(self.backbone, batch.flip(2) if mirrored else batch)
            )
            return found.half().contiguous().cpu().numpy()

        copies, code = (
            [],
            [Path(__file__).with_name(f"{name}.py").read_bytes() for name in ("tuned", "cut", "sources")],
        )
        for mirrored in (False, True) if training else (False,):
            key = weights_key(frozen, self.options.model, self._last, size, mirrored, code)
            label = "storing mirrored maps" if mirrored else "storing maps"
            copies.append(stored(inputs, key, self.view, partial(maps, mirrored=mirrored), progress, label))
        return StoredMaps(copies, device, grid=self._crops)

    def final_map(self, inputs: Tensor) -> Tensor:
        """[batch, channels, height, width], from photos in uint8 or from what `prepare` stored."""
        found = (
            self._tail()(inputs)
            if self._last and inputs.is_floating_point()
            else self.backbone.forward_features(pixels(self.backbone, inputs))
        )
        found = patches(found, self.backbone)
        return found.unflatten(1, (isqrt(found.shape[1]), -1)).permute(0, 3, 1, 2)
