"""Keeping the memory that tensors free, and telling when there is none left."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
LARGEST_KEPT, MOST_KEPT = 1 << 28, 1 << 29  # bytes: of one tensor, and spare at the heap's end


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks straight back to the system, and each new one is then faulted in page by page.

    For a layer's gradient that takes longer than the product which fills it. The setting is the process's,
    so only the `zoo` command and its workers make it.
    """
    if (libc := _glibc()) and libc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT):
        libc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)


class Streamed:
    """Counts the bytes that pass through memory, and hands the heap's free pages back after each `MOST_KEPT` of them.

    A small result that is kept from each large batch splits the block which that batch freed. The next batch then
    fits nowhere, and glibc's heap would grow with the data.
    """

    def __init__(self) -> None:
        self._bytes = 0

    def add(self, count: int) -> None:
        self._bytes += count
        if self._bytes > MOST_KEPT:
            self._bytes = 0
            if libc := _glibc():
                libc.malloc_trim(0)


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch raises a plain RuntimeError for most allocators: in these words on Linux, on Windows and on GPUs."""
    words = ("can't allocate memory", "not enough memory", "out of memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(each in str(error) for each in words)
    )
