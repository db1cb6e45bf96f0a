"""Checks on the settings that callers pass to a detector."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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


def parse_threshold(text: str) -> float | dict[str, float]:
    """Read `--threshold`: "0.4", or by class, "a=0.3,b=0.5"."""
    try:
        if "=" not in text:
            return float(text)
        return {name.strip(): float(value) for name, value in (item.rsplit("=", 1) for item in text.split(","))}
    except ValueError:
        from argparse import ArgumentTypeError  # only the command line needs it

        raise ArgumentTypeError(f"{text!r} is neither a number nor a list such as cat=0.3,dog=0.5") from None


def class_ids(names: str | Iterable[str], classes: Sequence[str]) -> list[int]:
    """Return the indices of some names, or of "a,b", among a model's classes."""
    if isinstance(names, str):
        names = (
            [names] if names in classes else [name if name in classes else name.strip() for name in names.split(",")]
        )
    names = list(names)
    if unknown := [name for name in names if name not in classes]:
        raise EdgeError(f"the model has no class {unknown[0]!r}; its classes are {', '.join(classes)}")
    return [classes.index(name) for name in names]


def check_size_range(min_size: Any, max_size: Any) -> None:
    """Require a largest size that some object could have."""
    least = max(check_min_size(min_size), 1)
    if not isinstance(max_size, Real) or not float(max_size) >= least:
        raise EdgeError(f"max_size must be a number of pixels, {least:g} or more, not {max_size!r}")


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
