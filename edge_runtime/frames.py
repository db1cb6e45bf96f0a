"""The forms in which a frame may arrive."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .errors import EdgeError

if TYPE_CHECKING:
    from numpy.typing import NDArray

MOST_PIXELS = 256_000_000
LONGEST_SIDE = 32_000


@dataclass(frozen=True, eq=False)
class Yuv420:
    """A camera's planes, with any strides: `y` is (h, w); `u` and `v` are half that, rounded up."""

    y: NDArray[np.uint8]
    u: NDArray[np.uint8]
    v: NDArray[np.uint8]
    full_range: bool = True  # False where black is 16 and white 235, as in most video
    bt709: bool = False  # the colour matrix of most HD video; otherwise BT.601

    def __post_init__(self) -> None:
        for plane in (self.y, self.u, self.v):
            if not isinstance(plane, np.ndarray) or plane.dtype != np.uint8 or plane.ndim != 2:
                raise EdgeError("each YUV420 plane must be a two-dimensional uint8 array")
        half = tuple((side + 1) // 2 for side in self.y.shape)
        if self.u.shape != half or self.v.shape != half:
            raise EdgeError(f"Y of shape {self.y.shape} needs U and V of {half}, not {self.u.shape} and {self.v.shape}")

    @property
    def shape(self) -> tuple[int, ...]:
        """(height, width), as for a grey array."""
        return self.y.shape


Frame: TypeAlias = "NDArray[np.uint8] | Yuv420"


def frame_size(frame: Frame) -> tuple[int, int]:
    """Return (width, height), or raise EdgeError if the kernels cannot take `frame`."""
    if isinstance(frame, np.ndarray):
        if frame.dtype != np.uint8:
            raise EdgeError(f"a frame must be uint8, not {frame.dtype}: scale it to 0-255 and convert it")
        if frame.ndim != 2 and (frame.ndim != 3 or frame.shape[2] not in (1, 3, 4)):
            raise EdgeError(f"a frame must be HxW (grey), HxWx1, HxWx3 (BGR) or HxWx4 (BGRA), not {frame.shape}")
    elif not isinstance(frame, Yuv420):
        hint = " (cv2.imread gives None for a file that it cannot read)" if frame is None else ""
        raise EdgeError(f"a frame must be a NumPy array or Yuv420, not {type(frame).__name__}{hint}")
    height, width = frame.shape[:2]
    if width > LONGEST_SIDE or height > LONGEST_SIDE or width * height > MOST_PIXELS:
        raise EdgeError(
            f"a frame of {width}x{height} is past the limit of {LONGEST_SIDE} pixels a side "
            f"and {MOST_PIXELS // 10**6} megapixels"
        )
    return width, height


def to_bgr(image: Frame) -> np.ndarray:
    """Return a new (h, w, 3) BGR array, for drawing and saving."""
    if not isinstance(image, Yuv420):
        return image.copy()
    import cv2  # detecting alone does not need it

    width, height = frame_size(image)
    if not (image.full_range or image.bt709 or width % 2 or height % 2):  # all that OpenCV's quick code takes
        return cv2.cvtColorTwoPlane(
            np.ascontiguousarray(image.y), cv2.merge([image.u, image.v]), cv2.COLOR_YUV2BGR_NV12
        )
    # Interleaving a plane with itself doubles its width several times as fast as cv2.resize.
    u, v = (cv2.merge([plane, plane]).reshape(len(plane), -1).repeat(2, axis=0) for plane in (image.u, image.v))
    return cv2.transform(cv2.merge([image.y, u[:height, :width], v[:height, :width]]), bgr_matrix(image))


def bgr_matrix(image: Yuv420) -> NDArray[np.float64]:
    """Return the (3, 4) matrix that takes this frame's (Y, U, V, 1) to (B, G, R)."""
    red, blue = (0.2126, 0.0722) if image.bt709 else (0.299, 0.114)
    cb, cr, green = 2 * (1 - blue), 2 * (1 - red), 1 - red - blue
    matrix = np.array([[1, cb, 0], [1, -cb * blue / green, -cr * red / green], [1, 0, cr]])
    matrix *= 1 if image.full_range else 255 / np.array([219, 224, 224])
    offset = -(matrix * (0 if image.full_range else 16, 128, 128)).sum(axis=1)
    return np.column_stack([matrix, offset])


def as_bgr(frame: Frame) -> NDArray[np.uint8]:
    """Return any frame as contiguous (h, w, 3) BGR, which may be its own memory."""
    if isinstance(frame, Yuv420):
        return to_bgr(frame)
    return np.ascontiguousarray(np.broadcast_to(np.atleast_3d(frame)[:, :, :3], (*frame.shape[:2], 3)))
