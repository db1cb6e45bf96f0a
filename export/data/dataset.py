"""Labelled pictures, as every reader returns them and every trainer takes them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_export.data.notes import Notes
from edge_export.data.pictures import picture_source
from edge_export.data.thumbnails import THUMBNAIL_SIDE, make_thumbnail
from edge_runtime.images import ImageError, read_image


@dataclass(frozen=True, eq=False)
class Sample:
    """One picture and its boxes: 0-based, half-open, in the upright picture's `width` x `height` pixels."""

    source: Path | NDArray[np.uint8]
    width: int
    height: int
    xyxy: NDArray[np.float32]  # (n, 4)
    class_id: NDArray[np.int64]  # (n,), into Dataset.classes
    difficult: NDArray[np.bool_]  # (n,), neither learned from nor scored; crowds are difficult too
    crowd: NDArray[np.bool_]  # (n,), a region that holds many objects
    truncated: NDArray[np.bool_]  # (n,)
    pose: tuple[str, ...]  # (n,), lower case, "" where unknown
    # The classes that this picture's own set labels; None for all. It is a background for no other.
    labelled: frozenset[int] | None = None
    splits: frozenset[str] = frozenset()

    def read(self, longest_side: int | None = None) -> NDArray[np.uint8]:
        """Return BGR pixels. With `longest_side` they may come reduced, but not to below that size.

        Boxes in a reduced picture are `xyxy * (pixels.shape[1] / width)`.
        """
        if not isinstance(self.source, Path):
            return self.source
        reduction = max(self.width, self.height) / longest_side if longest_side else 1
        return read_image(picture_source(self.source), reduction)

    def is_readable(self) -> bool:
        """Decode the picture once, and warn if it is damaged in a way that its header did not show."""
        try:
            return self.thumbnail is not None
        except ImageError as error:
            warnings.warn(f"left out {error}", stacklevel=2)
            return False

    def labels(self, class_id: int) -> bool:
        """Whether every object of this class in the picture is meant to have a box."""
        return self.labelled is None or class_id in self.labelled

    @cached_property
    def thumbnail(self) -> NDArray[np.uint8]:
        """(32, 32, 3) pixels, decoded once, by which copies and near-duplicates are found."""
        return make_thumbnail(self.read(4 * THUMBNAIL_SIDE))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Pictures that share one list of class names."""

    classes: tuple[str, ...]
    samples: tuple[Sample, ...]
    split: str | None = None  # the split that was chosen; None for a whole set
    notes: Notes = field(default_factory=Notes)  # what was read, skipped and repaired

    def subset(self, indices: Iterable[int]) -> Dataset:
        """Return the pictures at `indices`, with the same classes."""
        return replace(self, samples=tuple(self.samples[index] for index in indices))

    def model_labelled(self) -> int:
        """Return how many of the pictures have labels that a model made and nobody has corrected."""
        return sum(isinstance(s.source, Path) and s.source.as_posix() in self.notes.drafts for s in self.samples)

    def box_counts(self) -> NDArray[np.int64]:
        """Return (classes,) counts of the boxes that are learned from and scored."""
        ids = [sample.class_id[~sample.difficult] for sample in self.samples]
        return np.bincount(np.concatenate([np.empty(0, np.int64), *ids]), minlength=len(self.classes))
