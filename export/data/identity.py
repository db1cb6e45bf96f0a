"""The fingerprints by which `eval` knows the pictures that a model trained on."""

from __future__ import annotations

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.data.thumbnails import spectrum

# The high 40 bits are the signs of coarse cosine coefficients, a perceptual hash that survives resizing and
# recompression. The low 24 are a checksum of the exact content, which tells a fixed camera's frames apart.
_HASH_BITS = 40
_CONTENT_BITS = np.uint64(64 - _HASH_BITS)
_SIDE = 7
_SAME_FILE_BITS = 6  # decoders differ a little between versions
_SAME_HASH_BITS = 2  # more finds more copies, and takes more look-alikes for copies
_ALIKE_BITS = 5
_MOST_TWINS = 0.08  # of the training pictures, past which hashes tell nothing; varied photographs have 0.04 at most
_TWIN_SAMPLE = 1000
_ROWS_PER_STEP = 256
_BOX_FIELDS = np.array([20, 15, 10, 5, 0], np.uint64)  # the bits of the count, and of the mean corners in 31sts


def training_record(dataset: Dataset) -> NDArray[np.uint64]:
    """Return `Model.trained_on`: each picture's fingerprint, and a digest of its boxes under the inverted hash."""
    prints = fingerprints(dataset)
    digests = (_box_digests(dataset) << _BOX_FIELDS).sum(axis=1, dtype=np.uint64)
    return np.union1d(prints, ~prints >> _CONTENT_BITS << _CONTENT_BITS | digests)


def fingerprints(dataset: Dataset) -> NDArray[np.uint64]:
    """Return the (pictures,) fingerprints."""
    if not dataset.samples:
        return np.empty(0, np.uint64)
    grey = spectrum(np.stack([sample.thumbnail for sample in dataset.samples]), _SIDE).sum(axis=1)
    coarsest = np.argsort(np.add.outer(np.arange(_SIDE), np.arange(_SIDE)), axis=None, kind="stable")
    signs = grey.reshape(len(grey), -1)[:, coarsest[1 : _HASH_BITS + 1]] > 0.5
    hashes = (signs.astype(np.uint64) << np.arange(_HASH_BITS, dtype=np.uint64)).sum(axis=1, dtype=np.uint64)
    contents = np.array([_checksum(sample) for sample in dataset.samples], np.uint64)
    return hashes << _CONTENT_BITS | contents >> np.uint64(_HASH_BITS - 32)


def _checksum(sample: Sample) -> int:
    source = sample.source
    return zlib.crc32(source.read_bytes() if isinstance(source, Path) else np.ascontiguousarray(source).data)


def _box_digests(dataset: Dataset) -> NDArray[np.uint64]:
    """Return (pictures, 5): how many boxes each has, up to 15, and their mean corners from 0 to 31."""
    rows = [
        [min(len(s.xyxy), 15), *(31 * s.xyxy.sum(axis=0) / max(len(s.xyxy), 1) / ((s.width, s.height) * 2))]
        for s in dataset.samples
    ]
    return np.rint(rows).clip(0, 31).astype(np.uint64).reshape(-1, 5)


def seen_before(dataset: Dataset, trained_on: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return which pictures are training pictures: the same file, or a resized or re-saved copy.

    Two circuit boards may share a hash, so a copy must also have boxes, in the same places. A model of format 1
    records no boxes: there hashes count only if exact matches outnumber loose ones.
    """
    prints, known = fingerprints(dataset), np.unique(trained_on)
    known_bits = _hash_bits(known)
    twins = _differences(known[:: len(known) // _TWIN_SAMPLE + 1], known_bits) <= _SAME_HASH_BITS
    same_file, is_unique = np.zeros((2, len(prints)), bool)
    nearest, distance = np.zeros((2, len(prints)), np.int64)
    for start in range(0, len(prints), _ROWS_PER_STEP):
        rows = slice(start, start + _ROWS_PER_STEP)
        differences = _differences(prints[rows], known_bits)
        same_content = prints[rows, None] << np.uint64(_HASH_BITS) == known << np.uint64(_HASH_BITS)
        same_file[rows] = (same_content & (differences <= _SAME_FILE_BITS)).any(axis=1)
        is_unique[rows] = (differences <= _SAME_HASH_BITS).sum(axis=1) == 1
        nearest[rows], distance[rows] = differences.argmin(axis=1), differences.min(axis=1)
    if np.mean(twins.sum(axis=1) > 1) > _MOST_TWINS:
        return same_file

    inverted = ~known[nearest] >> _CONTENT_BITS
    recorded = known[np.searchsorted(known >> _CONTENT_BITS, inverted) % len(known)]
    digests = _box_digests(dataset).astype(np.int64)
    recorded_digests = (recorded[:, None] >> _BOX_FIELDS & np.array([15, 31, 31, 31, 31], np.uint64)).astype(np.int64)
    same_boxes = (np.abs(digests - recorded_digests) <= [0, 1, 1, 1, 1]).all(axis=1)
    loose = np.count_nonzero((distance > _SAME_HASH_BITS) & (distance <= _ALIKE_BITS) & ~same_file)
    is_confirmed = np.where(recorded >> _CONTENT_BITS == inverted, same_boxes, is_unique.sum() > loose)
    return same_file | (is_unique & is_confirmed & (digests[:, 0] > 0))


def _hash_bits(prints: NDArray[np.uint64]) -> NDArray[np.float32]:
    """Return the (n, 40) hashes as -1 and 1."""
    return 2 * (prints[:, None] >> np.arange(_CONTENT_BITS, 64, dtype=np.uint64) & np.uint64(1)).astype(np.float32) - 1


def _differences(prints: NDArray[np.uint64], known_bits: NDArray[np.float32]) -> NDArray[np.floating]:
    """Return the (n, m) numbers of bits in which hashes differ."""
    return (_HASH_BITS - _hash_bits(prints) @ known_bits.T) / 2
