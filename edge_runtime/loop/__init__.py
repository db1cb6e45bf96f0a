"""The camera loop: frames -> changed regions -> detections -> tracks -> events -> outputs."""

from .camera_loop import CameraLoop
from .object_counter import ObjectCounter
from .picture import PictureOptions
from .results import Event, FrameResult, Summary
from .settings import Settings
from .shapes import Line, Zone

__all__ = [
    "CameraLoop",
    "Event",
    "FrameResult",
    "Line",
    "ObjectCounter",
    "PictureOptions",
    "Settings",
    "Summary",
    "Zone",
]
