"""Drawing detections on a picture, through OpenCV."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from .detections import Detections

_GOLDEN_TURN = 0.381966


def class_colour(class_id: int) -> tuple[int, int, int]:
    """Return a bright BGR colour that differs from those of nearby ids."""
    red, green, blue = colorsys.hsv_to_rgb((0.33 + class_id * _GOLDEN_TURN) % 1, 0.7, 1)
    return round(blue * 255), round(green * 255), round(red * 255)


def draw_detections(
    image: NDArray[np.uint8], found: Detections, classes: Sequence[str], captions: Sequence[str] | None = None
) -> NDArray[np.uint8]:
    """Return a BGR copy of `image` with each box, its parts and its caption (by default, label and confidence)."""
    pixels = np.atleast_3d(image)
    canvas = np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else np.array(pixels[..., :3], order="C")
    return draw_onto(canvas, found, classes, captions)


def draw_onto(
    canvas: NDArray[np.uint8], found: Detections, classes: Sequence[str], captions: Sequence[str] | None = None
) -> NDArray[np.uint8]:
    """Do as `draw_detections`, on this contiguous BGR picture itself."""
    weight = max(1, round(max(canvas.shape) / 700))
    font_scale = 0.45 * weight
    for row in reversed(range(len(found))):  # the best is drawn last, on top
        class_id = int(found.class_id[row])
        colour = class_colour(class_id)
        for part in found.data["parts"][row] if "parts" in found.data else ():
            if np.isfinite(part).all():
                left, top, right, bottom = np.rint(part).astype(int).tolist()
                cv2.rectangle(canvas, (left, top), (right - 1, bottom - 1), (255, 255, 255), weight)
        left, top, right, bottom = np.rint(found.xyxy[row]).astype(int).tolist()
        cv2.rectangle(canvas, (left, top), (right - 1, bottom - 1), colour, 2 * weight)
        caption = f"{classes[class_id]} {found.confidence[row]:.2f}" if captions is None else captions[row]
        (width, height), descent = cv2.getTextSize(caption, cv2.FONT_HERSHEY_SIMPLEX, font_scale, weight)
        left, top = max(0, min(left, canvas.shape[1] - width)), max(0, top - height - descent)
        cv2.rectangle(canvas, (left, top), (left + width, top + height + descent), colour, cv2.FILLED)
        origin = (left, top + height + descent // 2)
        cv2.putText(canvas, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, (0, 0, 0), weight, cv2.LINE_AA)
    return canvas
