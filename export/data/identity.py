"""Eight bytes a picture, by which `eval` knows the pictures that a model trained on."""

from __future__ import annotations

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.data.looks import spectrum

# The high 40 bits are the signs of coarse cosine coefficients, which survive resizing and recompression.
# The low 24 are a checksum of the exact content, which tells a fixed camera's frames apart.
_LOOK_BITS = 40
_CONTENT_BITS = np.uint64(64 - _LOOK_BITS)
_SIDE = 7
_SAME_FILE_BITS = 6  # decoders differ a little between versions
_DISTINCT_BITS = 4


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

    A look alone counts only if it is distinctive. Where several training pictures share one, as from
    a fixed camera, a new picture with that look is a fair test.
    """
    known = np.unique(trained_on)
    looks, contents = known >> _CONTENT_BITS, known << np.uint64(_LOOK_BITS)
    seen = np.zeros(len(candidates), bool)
    same_content = np.isin(candidates << np.uint64(_LOOK_BITS), contents)
    one_bit = np.append(np.uint64(0), np.uint64(1) << np.arange(_LOOK_BITS, dtype=np.uint64))
    same_look = np.isin((candidates >> _CONTENT_BITS)[:, None] ^ one_bit, looks).any(axis=1)
    for index in np.flatnonzero(same_content | same_look):
        differences = looks ^ (candidates[index] >> _CONTENT_BITS)
        distance = np.unpackbits(differences.view(np.uint8)).reshape(-1, 64).sum(axis=1)
        is_file = (contents == candidates[index] << np.uint64(_LOOK_BITS)) & (distance <= _SAME_FILE_BITS)
        seen[index] = is_file.any() or (same_look[index] and np.count_nonzero(distance <= _DISTINCT_BITS) == 1)
    return seen
