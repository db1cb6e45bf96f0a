"""Motion gating: detecting again only where the picture has changed."""

from collections.abc import Sequence

import numpy as np

from ..detections import Detections
from ..detector import Detector
from ..frames import Frame, Yuv420
from ..native import kernels
from .settings import Settings
from .shapes import Zone

FULL_SCAN_EVERY = 50  # frames: fewer find a very faint object sooner, and save less on a still scene
# Weak boxes have at least this fraction of the threshold's odds. Lower bridges deeper dips, and follows more clutter.
_WEAK_ODDS = 0.2
_WEAKEST = 0.1  # below this lie the second boxes of one object, which `detect` demotes
# While every frame needs a full scan, changes are sought less often: a frame's pause for each few such frames in a row.
_BUSY_FRAMES_PER_PAUSE = 8
_LONGEST_PAUSE = 16
_UNKNOWN_SMALLEST = 24.0  # pixels


class MotionGate:
    """Gives the boxes of each frame of one size, reusing those that nothing has touched.

    Attributes:
        size_range: The smallest and largest findable object in pixels; None if the detector cannot tell.
        strong: How many of the last boxes reach their threshold. They come first.
    """

    def __init__(self, detector: Detector, settings: Settings, masks: Sequence[Zone], width: int, height: int) -> None:
        self._detector, self._size = detector, (width, height)
        self._masks = [mask.polygon(width, height) for mask in masks]
        asked = "all" if settings.stages == ("all",) else settings.stages
        stages = detector.stages if asked is None else detector.choose_stages(asked)
        self._options = settings.min_size, settings.effort, asked
        self._max_size = settings.max_size
        self._thresholds = detector.thresholds(settings.threshold, settings.classes).tolist()
        self._lowest = [_weak_threshold(threshold) for threshold in self._thresholds]
        self._lowest_of_all = min(*self._lowest, 1)
        self._is_filtered = bool(masks) or len(set(self._lowest)) > 1
        # Only the cascades skip what lies outside the regions, and context weighs all objects of a frame together.
        needs_all = "network" in stages or ("context" in stages and len(detector.classes) > 1)
        self._scans_regions = detector.supports_regions and "boost" in stages and not needs_all
        self.size_range: tuple[float, float] | None = None
        if stages[0] != "parts":
            smallest, largest = detector.size_range(width, height, settings.effort, settings.min_size, asked)
            if largest or "boost" in stages:  # the cascades always know, so their (0, 0) means that nothing fits
                self.size_range = smallest, min(largest, settings.max_size or largest)
        self._motion = kernels("motion")
        self._in_regions = int(self._motion.Change.IN_REGIONS)
        smallest = (self.size_range and self.size_range[0]) or settings.min_size or _UNKNOWN_SMALLEST
        self._changes = None if settings.full_scan else self._motion.ChangeMap(width, height, smallest)
        if self._changes and masks:
            ignored, cell = self._changes.ignored, self._changes.cell
            for row, column in np.ndindex(ignored.shape):
                ignored[row, column] = self._is_masked((column + 0.5) * cell, (row + 0.5) * cell)
        self._known, self.strong = Detections.empty(), 0
        self._until_full = self._busy = self._pause = 0

    def detect(self, image: Frame, again: Sequence[int] = ()) -> Detections:
        """Return the frame's strong and weak boxes: the very same object as before if nothing changed.

        Args:
            again: Rows of the last result that must be detected anew in any case.
        """
        changes = self._changes
        if changes is None:
            return self._remember(self._scan(image))
        if self._pause:
            self._pause -= 1
            self._busy += 1
            return self._remember(self._scan(image))
        if isinstance(image, Yuv420):
            changes.sample_yuv(image.y, image.u, image.v, image.full_range)
        else:
            changes.sample(image if image.ndim == 3 else image[..., None])
        self._until_full -= 1
        if self._until_full >= 0:
            change = changes.compare(again)
            if not change:
                self._busy = 0
                return self._known
            if change == self._in_regions and self._scans_regions:
                self._busy //= 2
                return self._remember(self._merge(changes.untouched(), self._scan(image, changes.regions())))
            self._pause = min(self._busy // _BUSY_FRAMES_PER_PAUSE, _LONGEST_PAUSE)
            self._busy += 1
        changes.accept_all()
        self._until_full = 0 if self._pause else FULL_SCAN_EVERY - 1  # a pause leaves the reference behind
        return self._remember(self._scan(image))

    def _merge(self, kept: list[int], new: Detections) -> Detections:
        if not kept:
            return new
        if not len(new) and len(kept) == len(self._known):
            return self._known
        xyxy, confidence, class_id, rows, may_repeat = self._motion.combine(
            self._known, kept, new, self._detector.overlap
        )
        data = Detections.merge([self._known, new])[rows].data if self._known.data else {}
        both = Detections(xyxy, confidence, class_id, None, data, new.classes)
        return self._detector.suppress(both, *self._size) if may_repeat else both

    def _remember(self, known: Detections) -> Detections:
        if known is not self._known:
            is_strong = _reach(known, self._thresholds)
            self.strong = sum(is_strong)
            if not all(is_strong[: self.strong]):
                known = known[np.argsort(np.logical_not(is_strong), kind="stable")]
            if self._changes:
                self._changes.remember(known.xyxy, self.strong)
            self._known = known
        return known

    def _scan(self, image: Frame, regions: np.ndarray | None = None) -> Detections:
        found = self._detector.detect(
            image, self._lowest_of_all, *self._options, regions=regions, max_size=self._max_size
        )
        if not self._is_filtered:
            return found
        wanted = [
            reaches and not self._is_masked((x0 + x1) / 2, (y0 + y1) / 2)
            for reaches, (x0, y0, x1, y1) in zip(_reach(found, self._lowest), found.xyxy.tolist(), strict=True)
        ]
        return found if all(wanted) else found[np.array(wanted)]

    def _is_masked(self, x: float, y: float) -> bool:
        return any(mask.depth(x, y) >= 0 for mask in self._masks)


def _weak_threshold(threshold: float) -> float:
    if not _WEAKEST < threshold < 1:
        return threshold
    return max(_WEAK_ODDS * threshold / (1 - threshold + _WEAK_ODDS * threshold), _WEAKEST)


def _reach(found: Detections, thresholds: list[float]) -> list[bool]:
    """For a frame's few boxes, lists are faster than NumPy."""
    pairs = zip(found.confidence.tolist(), found.class_id.tolist(), strict=True)
    return [confidence >= thresholds[class_id] for confidence, class_id in pairs]
