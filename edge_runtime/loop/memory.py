"""Keeping resident memory level under glibc."""

import ctypes
import sys
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from <malloc.h>
_LARGEST_POOLED = 8 << 20  # bytes: a 1080p frame


def pool_frames() -> None:
    """Make all threads of the process reuse one heap.

    Otherwise each thread that ever handles a picture gets a heap of its own, and each keeps a few frames' worth.
    """
    if libc := _glibc():
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_POOLED)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * _LARGEST_POOLED)


def return_free_memory() -> None:
    """Give the system the heap's unused pages, such as a closed encoder or connection leaves between used ones."""
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    return libc if hasattr(libc, "gnu_get_libc_version") else None
