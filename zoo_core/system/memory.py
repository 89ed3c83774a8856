"""Keeping the memory that tensors free, and telling when there is none left."""

import ctypes
import gc
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
MADV_HUGEPAGE, HUGE_PAGE = 14, 1 << 21  # from Linux's mman-common.h; bytes
LARGEST_KEPT, MOST_KEPT = 1 << 28, 1 << 29  # bytes: of one tensor, and spare at the heap's end
MOST_DISCARDED = 1 << 26  # bytes


@cache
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


def ask_for_huge_pages(address: int, size: int) -> None:
    """For a block that is about to be filled, which then takes a fraction of the page faults. NumPy asks the same."""
    start, end = -(-address // HUGE_PAGE) * HUGE_PAGE, (address + size) // HUGE_PAGE * HUGE_PAGE
    if end > start and (libc := _glibc()):
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), MADV_HUGEPAGE)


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


class Discarded:
    """Counts the bytes of objects that end in reference cycles, and collects once there may be `MOST_DISCARDED` of them.

    Python's collector goes by the number of objects, and so leaves many large ones lying.
    """

    def __init__(self) -> None:
        self._bytes = 0

    def add(self, count: int) -> None:
        self._bytes += count

    def collect(self) -> None:
        if self._bytes > MOST_DISCARDED:
            self._bytes = 0
            gc.collect()


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch raises a plain RuntimeError for most allocators: in these words on Linux, on Windows and on GPUs."""
    words = ("can't allocate memory", "not enough memory", "out of memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(each in str(error) for each in words)
    )
