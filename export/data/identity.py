"""Eight bytes a picture, by which `eval` knows the pictures that a model trained on."""

from __future__ import annotations

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.data.thumbnails import spectrum

# The high 40 bits are the signs of coarse cosine coefficients, which survive resizing and recompression.
# The low 24 are a checksum of the exact content, which tells a fixed camera's frames apart.
_LOOK_BITS = 40
_CONTENT_BITS = np.uint64(64 - _LOOK_BITS)
_SIDE = 7
_SAME_FILE_BITS = 6  # decoders differ a little between versions
_SAME_LOOK_BITS = 2
_MOST_TWINS = 0.08  # varied photographs have 0.04 at most
_TWIN_SAMPLE = 1000
_ROWS_PER_STEP = 256


def fingerprints(dataset: Dataset) -> NDArray[np.uint64]:
    """Return the (pictures,) fingerprints."""
    if not dataset.samples:
        return np.empty(0, np.uint64)
    grey = spectrum(np.stack([sample.thumbnail for sample in dataset.samples]), _SIDE).sum(axis=1)
    coarsest = np.argsort(np.add.outer(np.arange(_SIDE), np.arange(_SIDE)), axis=None, kind="stable")
    signs = grey.reshape(len(grey), -1)[:, coarsest[1 : _LOOK_BITS + 1]] > 0.5
    looks = (signs.astype(np.uint64) << np.arange(_LOOK_BITS, dtype=np.uint64)).sum(axis=1, dtype=np.uint64)
    contents = np.array([_checksum(sample) for sample in dataset.samples], np.uint64)
    return looks << _CONTENT_BITS | contents >> np.uint64(_LOOK_BITS - 32)


def _checksum(sample: Sample) -> int:
    source = sample.source
    return zlib.crc32(source.read_bytes() if isinstance(source, Path) else np.ascontiguousarray(source).data)


def seen_before(candidates: NDArray[np.uint64], trained_on: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return which candidates are training pictures: the same file, or a resized or re-saved copy.

    A look alone counts only if it is distinctive. Where training pictures share theirs, as from a fixed
    camera or on a plain background, a new picture with such a look is a fair test.
    """
    known = np.unique(trained_on)
    known_bits = _look_bits(known)
    twins = _differences(known[:: len(known) // _TWIN_SAMPLE + 1], known_bits) <= _SAME_LOOK_BITS
    looks_tell = np.mean(twins.sum(axis=1) > 1) <= _MOST_TWINS
    seen = np.zeros(len(candidates), bool)
    for start in range(0, len(candidates), _ROWS_PER_STEP):
        rows = slice(start, start + _ROWS_PER_STEP)
        differences = _differences(candidates[rows], known_bits)
        same_content = candidates[rows, None] << np.uint64(_LOOK_BITS) == known << np.uint64(_LOOK_BITS)
        seen[rows] = (same_content & (differences <= _SAME_FILE_BITS)).any(axis=1)
        seen[rows] |= looks_tell & ((differences <= _SAME_LOOK_BITS).sum(axis=1) == 1)
    return seen


def _look_bits(prints: NDArray[np.uint64]) -> NDArray[np.float32]:
    """Return the (n, 40) looks as -1 and 1."""
    return 2 * (prints[:, None] >> np.arange(_CONTENT_BITS, 64, dtype=np.uint64) & np.uint64(1)).astype(np.float32) - 1


def _differences(prints: NDArray[np.uint64], known_bits: NDArray[np.float32]) -> NDArray[np.floating]:
    """Return the (n, m) numbers of bits in which looks differ."""
    return (_LOOK_BITS - _look_bits(prints) @ known_bits.T) / 2
