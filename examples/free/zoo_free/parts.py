"""What FREE adds to f-VAEGAN. Its cycle-consistency loss is the zoo's `descriptor_error`."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.options import Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Embedder, Loss


class Refined(Embedder):
    """FR: x -> h -> a Gaussian code -> a class vector a. The embedding is [x; h; a].

    The code is sampled in training. In evaluation it is the Gaussian's mean.
    """

    class Options(Settings):
        hidden: Width = 4096
        end: Literal["sigmoid", "unit"] = Field("sigmoid", description="signed class vectors need unit")

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["code_mean", "descriptor"]

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        features, attributes = parts.sizes.features, parts.sizes.attributes
        self.hidden = nn.Linear(features, options.hidden)
        self.gaussian = nn.Linear(options.hidden, 2 * attributes)
        for layer in (self.hidden, self.gaussian):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
        self.widths = {
            "embedding": features + options.hidden + attributes,
            "code_mean": attributes,
            "descriptor": attributes,
        }

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        hidden = F.leaky_relu(self.hidden(inputs), 0.2)
        mean, spread = self.gaussian(hidden).chunk(2, dim=1)
        code = mean + spread.sigmoid() * torch.randn_like(mean) if self.training else mean
        descriptor = code.sigmoid() if self.options.end == "sigmoid" else F.normalize(code, dim=1)
        return {
            "embedding": torch.cat([inputs, hidden, descriptor], dim=1),
            "code_mean": mean,
            "descriptor": descriptor,
        }


class MarginCentre(Loss):
    """SAMC: the mean of max(0, margin + pull * own - (1 - pull) * rival) over real rows.

    `own` and `rival` are squared distances from the code's mean to two learned class centres.
    """

    class Options(Settings):
        margin: float = Field(200.0, ge=0)
        pull: float = Field(0.8, ge=0, le=1, description="the own centre's share; the rival has the rest")
        rival: Literal["random", "nearest"] = Field("random", description="random, or nearest other centre")

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder.code_mean"]

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.centres = nn.Parameter(torch.randn(parts.sizes.seen, parts.embedder.widths["code_mean"]))

    def forward(self, batch: Batch) -> Tensor:
        means, labels = batch.embedded("real")["code_mean"].float(), batch.labels
        own, rival = (
            (means - self.centres.index_select(0, classes)).square().sum(dim=1)
            for classes in (labels, self.rivals(means, labels))
        )
        return F.relu(self.options.margin + self.options.pull * own - (1 - self.options.pull) * rival).mean()

    @torch.no_grad()
    def rivals(self, means: Tensor, labels: Tensor) -> Tensor:
        """A seen class for each row, other than its own."""
        if self.options.rival == "nearest":
            scores = -torch.cdist(means, self.centres)
        else:
            scores = torch.rand(len(means), len(self.centres), device=means.device)
        return scores.scatter(1, labels[:, None], -torch.inf).argmax(dim=1)
