"""Keeping resident memory level under glibc."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from <malloc.h>
_LARGEST_POOLED = 8 << 20  # bytes: a 1080p frame
_SMALL_BLOCKS = 256 << 10  # bytes: less than a 640x480 frame


def pool_frames(large_blocks: bool = True) -> None:
    """Make all threads of the process reuse one heap, which then stays at the size that its fullest queues took.

    Otherwise each thread that ever handles a picture gets a heap of its own, and each keeps a few frames' worth.

    Args:
        large_blocks: Whether frames are pooled too, which saves their page faults. Turn it off for a camera that is
            recorded: each file's codec would leave holes in the heap.
    """
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc and hasattr(libc, "gnu_get_libc_version"):
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_POOLED if large_blocks else _SMALL_BLOCKS)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * _LARGEST_POOLED)
