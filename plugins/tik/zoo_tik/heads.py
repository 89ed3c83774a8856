"""The two heads that TIK puts on whatever it fine-tunes."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.starts import mirrored

SHIFT = 4.0  # in deviations


class BatchNorm(nn.BatchNorm1d):
    """A single row has no statistics of its own, so it is normalised by the running ones."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or len(input) > 1:
            return super().forward(input)
        return F.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias)


class Heads(nn.Module):
    """[batch, positions, channels] -> the visual embedding v and the query q.

    v = mean over positions of relu(BN(W f)), a 1x1 convolution. q branches from f, not from v.
    With `warm`, the ReLU's threshold starts far below the mean, and v is taken from there: it is nearly linear in f.
    """

    def __init__(self, channels: int, width: int, projection: int, warm: bool = False) -> None:
        super().__init__()
        self.shift = SHIFT if warm else 0.0
        self.widths = {"embedding": width, "projection": projection, "pooled": channels}
        self.visual = nn.Sequential(nn.Linear(channels, width, bias=False), BatchNorm(width), nn.ReLU())
        nn.init.kaiming_normal_(next(self.visual.parameters()), mode="fan_out", nonlinearity="relu")
        self.query = nn.Sequential(
            nn.Linear(channels, width), BatchNorm(width), nn.ReLU(), nn.Linear(width, projection)
        )

    def start_from(self, positions: Tensor, axes: Tensor) -> None:
        """Make v hold f's components along `axes`, with the batch norm set for this sample of positions."""
        layer, norm = cast(nn.Linear, self.visual[0]), cast(BatchNorm, self.visual[1])
        layer.weight.copy_(mirrored(axes, layer.out_features))
        norm.bias.fill_(self.shift)
        norm.running_var, norm.running_mean = torch.var_mean(layer(positions), dim=0, correction=0)

    def forward(self, positions: Tensor) -> Outputs:
        pooled = positions.mean(1)
        visual = self.visual(positions.flatten(0, 1)).unflatten(0, positions.shape[:2]).mean(1)
        return {
            "embedding": wide(visual) - self.shift if self.shift else visual,
            "projection": F.normalize(wide(self.query(pooled)), dim=1),
            "pooled": pooled,
        }
