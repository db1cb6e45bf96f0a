"""Checks on the settings that callers pass to a detector."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

from .errors import EdgeError
from .stages import EFFORTS

MOST_THREADS = 64


def check_threads(threads: Any) -> int:
    """Return a usable thread count."""
    if not isinstance(threads, Integral) or not 1 <= int(threads) <= MOST_THREADS:
        raise EdgeError(f"threads must be a whole number from 1 to {MOST_THREADS}, not {threads!r}")
    return int(threads)


def check_threshold(threshold: Any) -> float:
    """Return a probability."""
    if not isinstance(threshold, (float, Real)) or not 0 <= float(threshold) <= 1:
        raise EdgeError(f"threshold must be a probability from 0 to 1, not {threshold!r}")
    return float(threshold)


def check_min_size(min_size: Any) -> float:
    """Return a size in pixels, or 0 for the model's default."""
    if min_size is None:
        return 0.0
    if not isinstance(min_size, (int, float, Real)) or not float(min_size) >= 1:
        raise EdgeError(f"min_size must be a number of pixels, 1 or more, not {min_size!r}")
    return float(min_size)


def check_effort(effort: Any) -> int:
    """Return the effort's index in EFFORTS."""
    if effort not in EFFORTS:
        raise EdgeError(f"effort must be one of {', '.join(EFFORTS)}, not {effort!r}")
    return EFFORTS.index(effort)
