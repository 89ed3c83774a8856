"""ZeroDiff's critics: two of representations for its first stage, and three of features for its second."""

from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, Source
from zoo_core.interfaces.critics import SLOPE, gaps_and_penalty
from zoo_core.interfaces.layers import normal_linear, wide
from zoo_core.interfaces.options import Settings, Width
from zoo_core.interfaces.part import Part, Parts
from zoo_core.interfaces.roles import Critic
from zoo_zerodiff.conditions import Conditions, Told
from zoo_zerodiff.diffusion import Diffusion, Half

if TYPE_CHECKING:
    from zoo_zerodiff.generator import DiffusionGenerator


class Judge(nn.Module):
    """w . lrelu(W x + conditions) + c. One that is told the step judges x_t, and is also given x_(t+1)."""

    def __init__(self, told: Told, width: int, attributes: int, representation: int, hidden: int) -> None:
        super().__init__()
        self.first, self.out = normal_linear(width, hidden, bias=False), normal_linear(hidden, 1)
        self.from_next = normal_linear(width, hidden, bias=False) if "step" in told else None
        self.conditions = Conditions(told, attributes, representation, hidden)

    def forward(self, rows: Tensor, side: Tensor) -> Tensor:
        return wide(self.out(F.leaky_relu_(self.first(rows).add_(side), SLOPE))[:, 0])


class Panel(nn.Module):
    """Several judges of one half of the rows."""

    def __init__(self, half: Half, told: list[Told], parts: Parts, hidden: int) -> None:
        super().__init__()
        self.diffusion = Diffusion(parts.sizes)
        self.half_name: Half = half
        sizes = self.diffusion.widths[half], parts.sizes.attributes, self.diffusion.widths["r"], hidden
        self.judges = nn.ModuleList(Judge(each, *sizes) for each in told)

    def _cases(self, batch: Batch, made: Tensor) -> list[tuple[Judge, Tensor, Tensor, Tensor]]:
        """Each judge with its side, and the real and the generated rows as it gets them."""
        real, found = self.diffusion.noised(batch, self.half_name), []
        told = (
            batch.class_vectors,
            batch.labels,
            real.step,
            self.diffusion.half_of(batch.features("real"), "r"),
        )
        for judge in cast(list[Judge], self.judges):
            side = judge.conditions(*told)
            if judge.from_next:
                found.append(
                    (judge, side + judge.from_next(real.next), real.now, self.diffusion.posterior(made, real))
                )
            else:
                found.append((judge, side, real.clean, made))
        return found

    def forward(self, batch: Batch, made: Tensor) -> Tensor:
        """The sum of their scores for generated rows, [batch]."""
        return torch.stack([judge(fake, side) for judge, side, _, fake in self._cases(batch, made)]).sum(0)

    def terms(self, batch: Batch, made: Tensor) -> tuple[Tensor, Tensor]:
        """Each judge's D(generated) - D(real), [judges, batch], and the sum of their penalties."""
        found = [
            gaps_and_penalty(
                judge.first.weight, side, judge.out.weight[0], real, fake, torch.rand_like(real[:, :1])
            )
            for judge, side, real, fake in self._cases(batch, made.detach())
        ]
        gaps, penalties = map(torch.stack, zip(*found, strict=True))
        return gaps, penalties.sum()


class RepresentationCritics(Part, capturable=True):
    """D(r, a) + D(r_t, r_(t+1), a, t), of what R makes of each real row's noisy r.

    Shapes: a `Batch` -> [batch].
    Source: Ye et al., ICLR 2025.
    """

    class Options(Settings):
        hidden: Width = 4096

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.panel = Panel("r", [("class",), ("class", "step")], parts, options.hidden)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["generator.diffusion"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["representations"]

    def _made(self, batch: Batch) -> Tensor:
        return cast("DiffusionGenerator", self.parts.generator).represent(batch)

    def forward(self, batch: Batch) -> Tensor:
        return self.panel(batch, self._made(batch))

    def terms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch.shared(("terms", id(self)), lambda: self.panel.terms(batch, self._made(batch)))


class MutualCritics(Critic, capturable=True):
    """D1(x, a) + D2(x_t, x_(t+1), a, r, t) + D3(x, r), where r is the real row's. Outside a batch, D1 alone.

    Shapes: [batch, features], [classes, attributes], labels [batch] -> [batch].
    Source: Ye et al., ICLR 2025.
    """

    class Options(Settings):
        hidden: Width = 4096

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        told: list[Told] = [("class",), ("class", "step", "representation"), ("representation",)]
        self.panel = Panel("x", told, parts, options.hidden)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features", "generator.diffusion"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["three judges"]

    def forward(self, features: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        judge = cast(Judge, self.panel.judges[0])
        return judge(
            self.panel.diffusion.half_of(features, "x"), judge.conditions(class_vectors, labels, None, None)
        )

    def judge(self, batch: Batch, on: Source) -> Tensor:
        return self.panel(batch, self.panel.diffusion.half_of(batch.features(on), "x"))

    def terms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        made = self.panel.diffusion.half_of(batch.features("synthetic"), "x")
        return batch.shared(("terms", id(self)), lambda: self.panel.terms(batch, made))

    def batch_terms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        gaps, penalty = self.terms(batch)
        return gaps.mean(1).sum(), penalty
