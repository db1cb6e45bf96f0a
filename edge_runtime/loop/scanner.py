"""Detecting again only where the picture has changed."""

from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ..detections import Detections
from ..frames import Frame, Yuv420
from ..native import kernels
from ..stages import parse_stages
from .settings import Settings

if TYPE_CHECKING:
    from ..detector import Detector

FULL_SCAN_EVERY = 50  # frames
_NEAR_MISS_ODDS = 0.2  # of the threshold's
# While every frame needs a full scan, changes are sought less often: a frame's pause for each few such frames in a row.
_BUSY_FRAMES_PER_PAUSE = 8
_LONGEST_PAUSE = 16
_UNKNOWN_SMALLEST = 24.0  # pixels


class Scanner:
    """Gives the detections of each frame of one size, reusing those that nothing has touched.

    Attributes:
        size_range: The smallest and largest findable object in pixels; None if the detector cannot tell.
    """

    def __init__(self, detector: "Detector", settings: Settings, width: int, height: int) -> None:
        self._detect, self._masks, self._size = detector.detect, settings.masks, (width, height)
        asked = "all" if settings.stages == ("all",) else settings.stages
        self._options = settings.min_size, settings.effort, asked
        threshold = detector.threshold if settings.threshold is None else settings.threshold
        self._threshold = float(np.float32(threshold))  # as the kernels compare it
        self._near_threshold = _NEAR_MISS_ODDS * threshold / (1 - threshold + _NEAR_MISS_ODDS * threshold)
        self._overlap: float | None = None  # of suppression; None if scans cannot be partial
        has_windows = True
        if detector.supports_regions:
            model = detector.model
            stages = set(parse_stages(asked or model.stages)) & set(model.trained_stages)
            has_windows = "boost" in stages
            # Context weighs all objects of a frame together.
            if has_windows and ("context" not in stages or len(model.classes) == 1):
                self._overlap = model.overlap
        self.size_range = (
            detector.size_range(width, height, effort=settings.effort, min_size=settings.min_size)
            if has_windows
            else None
        )
        self._motion = kernels("motion")
        self._in_regions = int(self._motion.Change.IN_REGIONS)
        self._changes: Any = None if settings.full_scan else self._make_change_map(settings)
        self._found = self._known = Detections.empty()  # the second has the near misses too
        self._until_full = self._busy = self._pause = 0

    def scan(self, image: Frame) -> Detections:
        """Return the frame's detections: the very same object as before if nothing changed."""
        changes = self._changes
        if changes is None:
            return self._detect_unmasked(image, self._threshold)
        if self._pause:
            self._pause -= 1
            self._busy += 1
            return self._detect_unmasked(image, self._threshold)
        if isinstance(image, Yuv420):
            changes.sample_yuv(image.y, image.u, image.v)
        else:
            changes.sample(image if image.ndim == 3 else image[..., None])
        self._until_full -= 1
        if self._until_full < 0:
            changes.accept_all()
            return self._scan_all(image)
        change = changes.compare()
        if not change:
            self._busy = 0
            return self._found
        if change == self._in_regions and self._overlap is not None:
            self._busy //= 2
            return self._remember(self._rescan(image, changes))
        changes.accept_all()
        self._pause = min(self._busy // _BUSY_FRAMES_PER_PAUSE, _LONGEST_PAUSE)
        self._busy += 1
        return self._scan_all(image)

    def _scan_all(self, image: Frame) -> Detections:
        self._until_full = 0 if self._pause else FULL_SCAN_EVERY - 1  # a pause leaves the reference behind
        return self._remember(self._detect_unmasked(image, self._near_threshold))

    def _rescan(self, image: Frame, changes: Any) -> Detections:
        new = self._detect_unmasked(image, self._near_threshold, changes.regions())
        kept = changes.untouched()
        if not kept:
            return new
        if not len(new) and len(kept) == len(self._known):
            return self._known
        both = Detections.merge([self._known, new])
        return both[
            self._motion.combine(both.xyxy, both.confidence, both.class_id, kept, len(self._known), self._overlap)
        ]

    def _remember(self, known: Detections) -> Detections:
        if known is not self._known:
            confidence = known.confidence.tolist()  # falling
            sure = len(confidence)
            while sure and confidence[sure - 1] < self._threshold:
                sure -= 1
            self._changes.remember(known.xyxy, sure)
            self._known, self._found = known, known if sure == len(confidence) else known[:sure]
        return self._found

    def _detect_unmasked(self, image: Frame, threshold: float, regions: np.ndarray | None = None) -> Detections:
        if regions is None:
            found = self._detect(image, threshold, *self._options)
        else:
            found = self._detect(image, threshold, *self._options, regions=regions)
        if not self._masks:
            return found
        width, height = self._size
        centres = [((x0 + x1) / 2 / width, (y0 + y1) / 2 / height) for x0, y0, x1, y1 in found.xyxy.tolist()]
        masked = [any(mask.contains(*centre) for mask in self._masks) for centre in centres]
        return found[np.logical_not(masked)] if any(masked) else found

    def _make_change_map(self, settings: Settings) -> Any:
        smallest = self.size_range[0] if self.size_range else settings.min_size or _UNKNOWN_SMALLEST
        changes = self._motion.ChangeMap(*self._size, smallest)
        for mask in self._masks:
            corners = mask.outline * self._size / changes.cell - 0.5
            cv2.fillPoly(changes.ignored, [np.rint(corners).astype(np.int32)], 1)
        return changes
