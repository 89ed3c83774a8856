"""Keeping the memory that tensors free, and telling when there is none left."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
LARGEST_KEPT, MOST_KEPT = 1 << 28, 1 << 29  # bytes: of one tensor, and spare at the heap's end


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks straight back to the system, and each new one is then faulted in page by page.

    For a layer's gradient that takes longer than the product which fills it. The setting is the process's,
    so only the `zoo` command and its workers make it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        if libc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT):
            libc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch raises a plain RuntimeError for most allocators: in these words on Linux, on Windows and on GPUs."""
    words = ("can't allocate memory", "not enough memory", "out of memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(each in str(error) for each in words)
    )
