"""TIK's image encoder: a timm backbone under the two heads."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.fitting import principal_axes
from zoo_core.interfaces.options import Warm, Width
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.tuned import TunedBackbone
from zoo_tik.heads import Heads


class Backbone(TunedBackbone):
    """v = mean relu(BN(W f)) and q = unit(MLP(mean f)), over the positions of a timm backbone's map f.

    With `trained = "last"`, what comes before the last stage is run once for each photo and stored.

    Shapes: uint8 [batch, size, size, 3], or stored maps -> embedding v, projection q, pooled and map f.
    Source: Wang et al., AAAI 2021.
    """

    class Options(TunedBackbone.Options):
        width: Width = 2048
        projection: Width = 256
        warm: Annotated[bool, Warm()] = Field(
            default=False, description="start v from the pooled maps' whitened components"
        )

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.heads = Heads(self.channels, options.width, options.projection, options.warm)
        self.widths = self.heads.widths | {"map": self.channels}
        self.capturable = type(self) is Backbone and self.is_resnet

    @classmethod
    def offers(cls, options: TunedBackbone.Options) -> list[str]:
        return ["projection", "pooled", "map", *super().offers(options)]

    def warm_start(self, data: TrainingData) -> None:
        if not self.options.warm:
            return
        pooled, sample = [], []
        for batch in data.inputs.split(64):
            positions = self.final_map(batch).flatten(2).transpose(1, 2)
            pooled.append(positions.mean(1))
            sample.append(
                positions[torch.arange(len(batch)), torch.randint(positions.shape[1], (len(batch),))]
            )
        rows = torch.cat(pooled)
        variance, axes = principal_axes(rows - rows.mean(0), rows.shape[1])
        self.heads.start_from(torch.cat(sample), axes / (variance + variance.mean()).sqrt())

    def forward(self, inputs: Tensor) -> Outputs:
        found = self.final_map(inputs)
        return self.heads(found.flatten(2).transpose(1, 2)) | {"map": found}
