"""One interface, `Detector`, and a class behind it for each kind of model file."""

from .loading import BUNDLED, find_model, load, model_files
from .native import NativeDetector
from .protocol import Detector

__all__ = ["BUNDLED", "Detector", "NativeDetector", "find_model", "load", "model_files"]
