"""Detecting again only where the picture has changed."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..boxes import intersection, iou
from ..detections import Detections
from ..frames import Yuv420
from ..native import kernels
from .picture import Image
from .settings import Settings

if TYPE_CHECKING:
    from ..detector import Detector

FULL_SCAN_EVERY = 50  # frames
_CELLS_PER_OBJECT = 4
_CELL_RANGE = (4, 32)  # pixels
_BUSY_SHARE = 0.6  # of the frame: beyond it a partial scan saves nothing
_LONGEST_PAUSE = 16  # frames


class Scanner:
    """Gives the detections of each frame of one size, reusing those that nothing has touched."""

    def __init__(self, detector: "Detector", settings: Settings, width: int, height: int) -> None:
        self._detect = partial(
            detector.detect,
            threshold=settings.threshold,
            min_size=settings.min_size,
            effort=settings.effort,
            stages=settings.stages,
        )
        self._masks, self._size = settings.masks, (width, height)
        self._takes_regions = detector.supports_regions
        self.size_range = detector.size_range(width, height, effort=settings.effort, min_size=settings.min_size)
        self._changes = None if settings.full_scan else self._make_change_map()
        self._found = Detections.empty()
        self._until_full = 0
        self._pause = self._next_pause = 0

    def scan(self, image: Image) -> Detections:
        """Return the frame's detections: the very same object as before if nothing changed."""
        changes = self._changes
        if changes is None:
            return self._detect_unmasked(image)
        if self._pause:
            self._pause -= 1
            return self._detect_unmasked(image)
        if isinstance(image, Yuv420):
            changes.sample_yuv(image.y, image.u, image.v)
        else:
            changes.sample(image)
        self._until_full -= 1
        if self._until_full >= 0:
            regions = changes.compare()
            if regions is None:
                self._next_pause = 0
                return self._found
            if not self._is_busy(regions) and self._takes_regions:
                self._found = self._rescan(image, regions)
                return self._found
        changes.accept_all()
        self._until_full = 0 if self._pause else FULL_SCAN_EVERY - 1
        self._found = self._detect_unmasked(image)
        return self._found

    def _is_busy(self, regions: np.ndarray) -> bool:
        """Tell a frame that changed all over. While they keep coming, look for changes less often."""
        changed = sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in regions.tolist())
        if changed < _BUSY_SHARE * self._size[0] * self._size[1]:
            self._next_pause = 0
            return False
        self._pause = self._next_pause
        self._next_pause = min(2 * self._next_pause + 1, _LONGEST_PAUSE)
        return True

    def _rescan(self, image: Image, regions: np.ndarray) -> Detections:
        old = self._found
        if not len(old):
            return self._detect_unmasked(image, regions)
        stale = intersection(old.xyxy, regions).any(axis=1)
        # A change at an object's rim need not reach its best window; its centre does.
        centres = (old.xyxy[stale, :2] + old.xyxy[stale, 2:]) / 2
        new = self._detect_unmasked(image, np.vstack([regions, np.hstack([centres, centres + 1])]))
        if stale.all():
            return new
        kept = old[~stale]
        # Windows at the edge of a region also catch the untouched objects next to it, badly.
        same_class = new.class_id[:, None] == kept.class_id
        repeated = ((iou(new.xyxy, kept.xyxy) > 0.4) & same_class).any(axis=1)
        both = Detections.merge([kept, new[~repeated]])
        return both[np.argsort(-both.confidence, kind="stable")]

    def _detect_unmasked(self, image: Image, regions: np.ndarray | None = None) -> Detections:
        found = self._detect(image) if regions is None else self._detect(image, regions=regions)
        if not self._masks or not len(found):
            return found
        centres = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2
        return found[~np.array([self._is_masked(x, y) for x, y in centres.tolist()])]

    def _is_masked(self, x: float, y: float) -> bool:
        return any(mask.contains(x / self._size[0], y / self._size[1]) for mask in self._masks)

    def _make_change_map(self) -> Any:
        cell = int(np.clip(self.size_range[0] / _CELLS_PER_OBJECT, *_CELL_RANGE))
        changes = kernels("motion").ChangeMap(*self._size, cell)
        if self._masks:
            for row, column in np.ndindex(changes.rows, changes.columns):
                x, y = (column + 0.5) * cell, (row + 0.5) * cell
                changes.ignored[row, column] = self._is_masked(x, y)
        return changes
