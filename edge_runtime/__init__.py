"""Object detection on small CPUs."""

from .detections import Detections
from .errors import EdgeError, GreyFrameWarning, ModelError
from .frames import Yuv420
from .version import VERSION as __version__

__all__ = ["Detections", "EdgeError", "GreyFrameWarning", "ModelError", "Yuv420", "__version__"]
