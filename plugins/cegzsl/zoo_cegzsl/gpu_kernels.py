"""The Triton kernels behind `pair_scores`. They compute what those in `kernels.py` do.

Each program keeps one tile of the output in registers and walks along the axis that is summed, so there are
no atomic additions and results repeat exactly.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = {"DOWN": 32, "ACROSS": 64, "STRIDE": 8}  # the last: steps of the walk whose loads are issued together


def weighted_maxima(u: Tensor, t: Tensor, w: Tensor) -> Tensor:
    """out[i, c] = sum_k w[k] max(u[i, k], t[c, k])."""
    out = u.new_empty(len(u), len(t))
    _maxima[_tiles(out)](u.T.contiguous(), t.T.contiguous(), w.contiguous(), out, *out.shape, len(w), **TILE)
    return out


def sums_where_greater(u: Tensor, t: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    """The sums of g[i, c] [u[i, k] > t[c, k]] over c, [rows, width], and over i, [classes, width]."""
    return _sums_over_others(u, t, g.T), _sums_over_others(-t, -u, g)


def _sums_over_others(own: Tensor, others: Tensor, g: Tensor) -> Tensor:
    """out[i, k] = sum_j g[j, i] [own[i, k] > others[j, k]]."""
    out = torch.empty_like(own, memory_format=torch.contiguous_format)
    _sums[_tiles(out)](own.contiguous(), others.contiguous(), g.contiguous(), out, *out.shape, len(g), **TILE)
    return out


def _tiles(out: Tensor) -> tuple[int, int]:
    return triton.cdiv(len(out), TILE["DOWN"]), triton.cdiv(out.shape[1], TILE["ACROSS"])


@triton.jit
def _maxima(
    u: tl.tensor,
    t: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    rows: tl.int32,
    classes: tl.int32,
    width: tl.int32,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
    STRIDE: tl.constexpr,
) -> None:
    """`u` and `t` come transposed, so that neighbouring threads read neighbouring values."""
    i = tl.program_id(0) * DOWN + tl.arange(0, DOWN)[:, None]
    c = tl.program_id(1) * ACROSS + tl.arange(0, ACROSS)[None, :]
    total = tl.zeros((DOWN, ACROSS), tl.float32)
    for start in range(0, width, STRIDE):
        for step in tl.static_range(STRIDE):
            k = start + step
            of_rows = tl.load(u + k * rows + i, (i < rows) & (k < width), 0.0)
            of_classes = tl.load(t + k * classes + c, (c < classes) & (k < width), 0.0)
            total += tl.load(w + k, k < width, 0.0) * tl.maximum(of_rows, of_classes)
    tl.store(out + i * classes + c, total, (i < rows) & (c < classes))


@triton.jit
def _sums(
    own: tl.tensor,
    others: tl.tensor,
    g: tl.tensor,
    out: tl.tensor,
    rows: tl.int32,
    width: tl.int32,
    count: tl.int32,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
    STRIDE: tl.constexpr,
) -> None:
    i = tl.program_id(0) * DOWN + tl.arange(0, DOWN)[:, None]
    k = tl.program_id(1) * ACROSS + tl.arange(0, ACROSS)[None, :]
    inside = (i < rows) & (k < width)
    mine = tl.load(own + i * width + k, inside, 0.0)
    total = tl.zeros((DOWN, ACROSS), tl.float32)
    for start in range(0, count, STRIDE):
        for step in tl.static_range(STRIDE):
            j = start + step
            theirs = tl.load(others + j * width + k, (k < width) & (j < count), 0.0)
            total += tl.where(mine > theirs, tl.load(g + j * rows + i, (i < rows) & (j < count), 0.0), 0.0)
    tl.store(out + i * width + k, total, inside)
