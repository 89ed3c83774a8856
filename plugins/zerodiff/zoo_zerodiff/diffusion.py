"""How a row divides into x and r, and the four steps in which either is made noisy."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.layers import wide
from zoo_core.interfaces.part import Sizes

BETAS = (0.4783, 0.8492, 0.9564, 0.9874)
Half = Literal["x", "r"]


class Noised(NamedTuple):
    clean: Tensor
    step: Tensor  # t, from 0 to 3
    now: Tensor  # x_t
    next: Tensor  # x_(t+1)


class Diffusion(nn.Module):
    """Of two sets of features, x is the first and r the second. Of one set, r is the first quarter and x the rest."""

    betas: Tensor
    kept: Tensor  # A_t, from A_0 = 1

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        if sizes.features < 2:
            raise ZooError(
                "ZeroDiff divides each row in two, so it needs two features or more. Use another method."
            )
        self.r_first = not sizes.sets
        cut = max(1, sizes.features // 4) if self.r_first else sizes.sets[0]
        first, second = slice(0, cut), slice(cut, sizes.features)
        self.columns = {"r": first, "x": second} if self.r_first else {"x": first, "r": second}
        self.widths = {half: each.stop - each.start for half, each in self.columns.items()}
        betas = torch.tensor(BETAS)
        self.register_buffer("betas", betas, persistent=False)
        self.register_buffer("kept", torch.cat([torch.ones(1), (1 - betas).cumprod(0)]), persistent=False)

    def half_of(self, rows: Tensor, half: Half) -> Tensor:
        return rows[:, self.columns[half]]

    def joined(self, x: Tensor, r: Tensor) -> Tensor:
        return torch.cat([wide(r), wide(x)] if self.r_first else [wide(x), wide(r)], 1)

    def noised(self, batch: Batch, half: Half) -> Noised:
        """The real rows, each at a step of its own. A batch's parts all get the same draw."""

        def draw() -> Noised:
            clean = self.half_of(batch.features("real"), half)
            step = torch.randint(len(BETAS), batch.labels.shape, device=clean.device)
            now = _mixed(clean, self.kept[step, None])
            return Noised(clean, step, now, _mixed(now, 1 - self.betas[step, None]))

        return batch.shared(("noised", half), draw)

    def posterior(self, made: Tensor, noised: Noised) -> Tensor:
        """A draw of x_t, given a generated clean row and the real x_(t+1)."""
        beta, kept, left = (
            self.betas[noised.step, None],
            self.kept[noised.step, None],
            1 - self.kept[noised.step + 1, None],
        )
        mean = (beta * kept.sqrt() / left * made).addcmul_((1 - kept) * (1 - beta).sqrt() / left, noised.next)
        return mean.addcmul_((beta * (1 - kept) / left).sqrt(), torch.randn_like(noised.next))


def _mixed(rows: Tensor, share: Tensor) -> Tensor:
    """sqrt(share) rows + sqrt(1 - share) noise."""
    return torch.randn_like(rows).mul_((1 - share).sqrt()).addcmul_(rows, share.sqrt())
