"""Object detection on small CPUs: `load("faces").detect(frame)`."""

from .detections import Detections
from .detector import Detector, NativeDetector, load
from .errors import EdgeError, GreyFrameWarning, ModelError
from .frames import Yuv420
from .timing import FrameProfile
from .version import VERSION as __version__

__all__ = [
    "Detections",
    "Detector",
    "EdgeError",
    "FrameProfile",
    "GreyFrameWarning",
    "ModelError",
    "NativeDetector",
    "Yuv420",
    "__version__",
    "load",
]
