"""Large matrices of rows, filled with few passes over memory."""

from collections.abc import Callable, Iterable

from torch import Tensor

from zoo_core.system.memory import ask_for_huge_pages

CHUNK = 2048


def empty_rows(like: Tensor, rows: int, width: int) -> Tensor:
    """`like.new_empty`, for a matrix that may be large."""
    found = like.new_empty(rows, width)
    if found.is_cpu:
        ask_for_huge_pages(found.data_ptr(), found.nbytes)
    return found


def joined(chunks: Iterable[Tensor], rows: int) -> Tensor:
    """`torch.cat` of chunks that have this many rows in all. Only one of them is held at a time."""
    found, done = None, 0
    for chunk in chunks:
        found = empty_rows(chunk, rows, chunk.shape[1]) if found is None else found
        found[done : (done := done + len(chunk))] = chunk
    assert found is not None and done == rows
    return found


def by_chunks(
    function: Callable[[Tensor], Tensor], rows: Tensor, index: Tensor | slice = slice(None)
) -> Tensor:
    """`function(rows[index])`, for one that takes each row alone. What it works on then stays in the cache."""
    if isinstance(index, slice):
        return joined(map(function, rows[index].split(CHUNK)), len(rows[index]))
    return joined((function(rows[some]) for some in index.split(CHUNK)), len(index))
