"""Keeps the memory that tensors free, for the next ones to use."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
LARGEST_KEPT, MOST_KEPT = 1 << 28, 1 << 29  # bytes: of one tensor, and spare at the heap's end


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks straight back to the system, and each new one is then faulted in page by page.

    For a layer's gradient that takes longer than the product which fills it. The setting is the process's.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        if libc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT):
            libc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
