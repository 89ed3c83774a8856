"""The CPU kernels behind `pair_scores`.

Numba's own threads clash with torch's, so the kernels are serial and share a pool of torch's size. Work is
cut into blocks by the input's size alone, so results do not depend on the number of threads.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional as F

TILE = 4  # rows that share each load of a class's values
BLOCK_ROWS = 128
WORTH_A_THREAD = 1 << 23  # multiply-adds


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compiled once, or once in each process where numba finds no folder that it may write to."""
    try:
        return njit(nogil=True, cache=True, fastmath=True)(function)
    except RuntimeError:
        return njit(nogil=True, fastmath=True)(function)


def weighted_maxima(u: Tensor, t: Tensor, w: Tensor) -> Tensor:
    """out[i, c] = sum_k w[k] max(u[i, k], t[c, k])."""
    rows, classes = _padded(u), _padded(t)
    out = np.empty((len(rows), len(classes)), dtype=np.float32)
    weights = w.detach().contiguous().numpy()

    def block(start: int) -> None:
        _maxima(rows[start : start + BLOCK_ROWS], classes, weights, out[start : start + BLOCK_ROWS])

    _spread(block, range(0, len(rows), BLOCK_ROWS), len(u) * t.numel())
    return torch.from_numpy(out)[: len(u), : len(t)].contiguous()


def sums_where_greater(u: Tensor, t: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    """The sums of g[i, c] [u[i, k] > t[c, k]] over c, [rows, width], and over i, [classes, width]."""
    width = u.shape[1]
    # Rows that lie a multiple of 4 KB apart share cache sets, and the kernel streams ten of them at once.
    rows, classes = (_padded(each, columns=0 if width % 1024 else 32) for each in (u, t))
    grad = F.pad(g, (0, len(classes) - len(t), 0, len(rows) - len(u))).contiguous().numpy()
    starts = range(0, len(rows), BLOCK_ROWS * max(1, len(rows) // (8 * BLOCK_ROWS)))
    by_row, by_class = np.zeros_like(rows), np.zeros((len(starts), *classes.shape), dtype=np.float32)

    def block(start: int) -> None:
        mine = slice(start, start + starts.step)
        _sums(rows[mine], classes, grad[mine], by_row[mine], by_class[start // starts.step])

    _spread(block, starts, len(u) * t.numel())
    return torch.from_numpy(by_row)[: len(u), :width], torch.from_numpy(by_class)[:, : len(t), :width].sum(0)


def _padded(matrix: Tensor, columns: int = 0) -> np.ndarray:
    rows = -len(matrix) % TILE
    return (F.pad(matrix, (0, columns, 0, rows)) if rows or columns else matrix).detach().contiguous().numpy()


def _spread(block: Callable[[int], None], starts: range, work: int) -> None:
    threads = max(1, min(torch.get_num_threads(), len(starts), work // WORTH_A_THREAD))
    waiting = iter(starts)

    def take_blocks() -> None:
        for start in waiting:
            block(start)

    helpers = [_pool(os.getpid()).submit(take_blocks) for _ in range(threads - 1)]
    take_blocks()
    for helper in helpers:
        helper.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count())


@kernel
def _maxima(u: np.ndarray, t: np.ndarray, w: np.ndarray, out: np.ndarray) -> None:
    for c in range(0, len(t), 2):
        for i in range(0, len(u), TILE):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = np.float32(0)
            for k in range(len(w)):
                u0, u1, u2, u3, a, b = u[i, k], u[i + 1, k], u[i + 2, k], u[i + 3, k], t[c, k], t[c + 1, k]
                a0 += w[k] * (u0 if u0 > a else a)
                a1 += w[k] * (u1 if u1 > a else a)
                a2 += w[k] * (u2 if u2 > a else a)
                a3 += w[k] * (u3 if u3 > a else a)
                b0 += w[k] * (u0 if u0 > b else b)
                b1 += w[k] * (u1 if u1 > b else b)
                b2 += w[k] * (u2 if u2 > b else b)
                b3 += w[k] * (u3 if u3 > b else b)
            out[i, c], out[i + 1, c], out[i + 2, c], out[i + 3, c] = a0, a1, a2, a3
            out[i, c + 1], out[i + 1, c + 1], out[i + 2, c + 1], out[i + 3, c + 1] = b0, b1, b2, b3


@kernel
def _sums(u: np.ndarray, t: np.ndarray, g: np.ndarray, by_row: np.ndarray, by_class: np.ndarray) -> None:
    zero = np.float32(0)
    for c in range(0, len(t), TILE):
        t0, t1, t2, t3 = t[c], t[c + 1], t[c + 2], t[c + 3]
        s0, s1, s2, s3 = by_class[c], by_class[c + 1], by_class[c + 2], by_class[c + 3]
        for i in range(len(u)):
            row, total = u[i], by_row[i]
            g0, g1, g2, g3 = g[i, c], g[i, c + 1], g[i, c + 2], g[i, c + 3]
            for k in range(len(row)):
                p0 = g0 if row[k] > t0[k] else zero
                p1 = g1 if row[k] > t1[k] else zero
                p2 = g2 if row[k] > t2[k] else zero
                p3 = g3 if row[k] > t3[k] else zero
                total[k] += (p0 + p1) + (p2 + p3)
                s0[k] += p0
                s1[k] += p1
                s2[k] += p2
                s3[k] += p3
