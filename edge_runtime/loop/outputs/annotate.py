"""Drawing a result: boxes with their ids, zones, masks, lines and counts."""

import cv2
import numpy as np

from ...draw import draw_onto
from ...frames import to_bgr
from ..results import FrameResult

_ZONE, _MASK, _LINE = (255, 200, 0), (128, 128, 128), (0, 220, 255)


def annotate(result: FrameResult) -> np.ndarray:
    """Return an annotated BGR copy of the frame."""
    image = to_bgr(result.frame.image)
    counts, found = result.counts, result.detections
    for mask in result.shapes.masks:
        _outline(image, mask.outline, _MASK, "mask")
    for zone in result.shapes.zones:
        text = f"{zone.name}: {counts['occupancy'][zone.name]} now, {counts['zones'][zone.name]} in all"
        _outline(image, zone.outline, _ZONE, text)
    for line in result.shapes.lines:
        totals = counts["lines"][line.name]
        text = f"{line.name}: +{totals['forward']} -{totals['backward']}"
        _outline(image, np.array(line.points), _LINE, text)
    assert found.tracker_id is not None
    captions = [
        result.classes[class_id] + (f" #{track}" if track > 0 else "")
        for class_id, track in zip(found.class_id, found.tracker_id, strict=True)
    ]
    return draw_onto(image, found, result.classes, captions)


def _outline(image: np.ndarray, points: np.ndarray, colour: tuple[int, ...], text: str) -> None:
    height, width = image.shape[:2]
    pixels = np.round(points * (width - 1, height - 1)).astype(np.int32)
    cv2.polylines(image, [pixels], True, colour, 2)
    (across, up), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
    x = max(min(int(pixels[0, 0]), width - across - 6), 0)
    y = max(min(int(pixels[0, 1]), height - up - 8), 0)
    cv2.rectangle(image, (x, y), (x + across + 6, y + up + 8), colour, cv2.FILLED)
    origin = (x + 3, y + up + 2)
    cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
