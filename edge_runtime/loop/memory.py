"""Keeping resident memory level under glibc, which holds on to the room that a burst of frames once took."""

import ctypes
import sys

_M_ARENA_MAX = -8  # from <malloc.h>

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_glibc = _libc if hasattr(_libc, "malloc_trim") else None


def use_one_heap() -> None:
    """Stop giving threads heaps of their own, each of which would keep a few frames' worth. For the whole process."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Hand freed memory back to the system."""
    if _glibc:
        _glibc.malloc_trim(ctypes.c_size_t(0))
