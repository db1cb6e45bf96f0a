"""Checks that a model's classes run on themselves, so that no kernel meets an index out of range."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import ModelError


def require(holds: Any, problem: str) -> None:
    """Raise ModelError(problem) unless `holds`."""
    if not holds:
        raise ModelError(problem)


def check_number(name: str, value: Any, low: float, high: float) -> None:
    """Require a number from `low` to `high`, which must be whole if both limits are."""
    kinds = int if isinstance(low, int) and isinstance(high, int) else (int, float)
    if not isinstance(value, kinds) or isinstance(value, bool) or not low <= value <= high:
        raise ModelError(f"{name} is {value!r:.60}, not {'a whole' if kinds is int else 'a'} number in {low}..{high}")


def check_array(
    name: str, array: Any, dtype: type, shape: tuple[int | None, ...], low: Any = None, high: Any = None
) -> None:
    """Require a contiguous, finite array within the limits, and make it read-only. None in `shape` is any length."""
    require(isinstance(array, np.ndarray) and array.dtype == dtype, f"{name} must be an array of {dtype.__name__}")
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    require(fits, f"{name} has shape {array.shape}, not {shape}")
    require(array.flags.c_contiguous, f"{name} must be contiguous")
    require(array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} holds a value that is not finite")
    require(low is None or (array >= low).all(), f"{name} holds a value below {low}")
    require(high is None or (array <= high).all(), f"{name} holds a value above {high}")
    array.flags.writeable = False
