"""What the three embedders of stored maps share."""

from typing import Annotated, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_attention.regions import UnitRegions, WhitenedRegions
from zoo_attention.words import WordOptions, Words
from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.layers import product_dtype, wide
from zoo_core.interfaces.maps import grid_of, pooled
from zoo_core.interfaces.options import Settings, Warm, Width
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.roles import Embedder
from zoo_core.interfaces.starts import class_means, regression


class Attended(NamedTuple):
    evidence: Tensor  # [batch, attributes]
    attention: Tensor  # [batch, attributes, positions], which sums to 1 over the positions
    further: Outputs = {}  # noqa: RUF012 (never changed)


def outputs(found: Attended) -> Outputs:
    evidence = wide(found.evidence)
    return {"embedding": evidence, "projection": F.normalize(evidence, dim=1), **found.further}


class Attentive(Embedder):
    """The embedding e has an entry for each attribute: the evidence for it in the regions that it attends to.

    With `warm`, M mean_r f_r is added, where M'a predicts a class's mean, and the network's own evidence starts at 0.
    For a method behind it, `attended` is the map's mean under the attributes' mean attention, and `peak` its maximum.
    """

    class Options(WordOptions):
        components: Width | None = Field(
            default=None,
            description="whitened principal components of each region; default: regions of unit length",
        )
        warm: Annotated[NonNegativeFloat, Warm()] = Field(
            default=0.0, description="start from the regression of the class means, with this ridge"
        )

    options: Options
    start: Tensor | None

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        channels, attributes = parts.sizes.features, parts.sizes.attributes
        self.regions = (
            WhitenedRegions(channels, options.components) if options.components else UnitRegions(channels)
        )
        self.words = Words(options, attributes)
        self.widths = {
            "embedding": attributes,
            "projection": attributes,
            "attended": channels,
            "peak": channels,
        }
        self.register_buffer("start", torch.zeros(attributes, self.regions.width) if options.warm else None)

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["maps"]

    @classmethod
    def offers(cls, options: Settings) -> list[str]:
        return ["evidence", "projection"]

    def warm_start(self, data: TrainingData) -> None:
        self.named = self.words.start(data)
        self.regions.fit(data)
        if self.start is not None:
            rows = torch.cat([self.regions.centre(maps) for maps in data.inputs.split(64)])
            vectors, means = data.class_vectors[: data.seen], class_means(rows, data.labels, data.seen)
            weight, _ = regression(vectors, F.normalize(means - means.mean(0), dim=1), self.options.warm)
            self.start.copy_(weight.T)

    def attend(self, regions: Tensor) -> Attended:
        raise NotImplementedError

    def locate(self, inputs: Tensor) -> Tensor:
        """The attention; with `warm`, each region's share of the evidence, where that is positive."""
        regions = self.regions(inputs)
        found = self.attend(regions)
        if self.start is None:
            return found.attention
        return (
            found.attention * found.evidence[..., None] + self.start @ regions.mT / regions.shape[1]
        ).relu()

    def forward(self, inputs: Tensor) -> Outputs:
        if product_dtype(self.words.vectors) == torch.float32:
            inputs = inputs.float()  # once, for all that reads the half-precision maps
        regions = self.regions(inputs)
        found = self.attend(regions)
        if self.start is not None:
            found = found._replace(evidence=found.evidence + F.linear(regions.mean(1), self.start))
        if self.training:
            return outputs(found)
        grid, weights = grid_of(inputs).to(found.attention.dtype), found.attention.mean(1, keepdim=True)
        attended = pooled(inputs) + ((weights - 1 / grid.shape[1]) @ grid)[:, 0]
        attended = torch.where(
            grid.amin((1, 2))[:, None] < 0, attended, attended.relu()
        )  # rounding must add no sign
        return outputs(found) | {
            "attended": F.normalize(attended, dim=1),
            "peak": F.normalize(wide(grid.amax(1)), dim=1),
        }
