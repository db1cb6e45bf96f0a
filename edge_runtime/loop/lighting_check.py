"""Saying once that a camera's frames look unlike the model's training pictures."""

import logging
import math

from ..model.lighting import difference
from ..model.provenance import Provenance
from .source import CapturedFrame

logger = logging.getLogger(__name__)

_SETTLING_SECONDS = 3.0  # for a camera's exposure and white balance
_EVERY, _IN_DOUBT = 10.0, 0.25  # seconds between looks; one costs as much as ten still frames
_LOOKS = 4  # in a row: fewer speaks sooner, and takes a passing shadow or a fade for the scene


class LightingCheck:
    """Looks at a frame now and then. A model that does not know its pictures' lighting is never warned about."""

    def __init__(self, provenance: Provenance, live: bool) -> None:
        self._usual = provenance.get("lighting")
        self._settling = _SETTLING_SECONDS if live else 0.0
        self._due: float | None = None if self._usual else math.inf
        self._far = 0

    def see(self, frame: CapturedFrame) -> None:
        """Take a frame."""
        if self._due is None:
            self._due = frame.time + self._settling
        if frame.time < self._due or not self._usual:
            return
        try:
            how = difference(self._usual, frame.image)
        except (KeyError, TypeError, ValueError):  # loading a model does not check its provenance
            how = self._usual = None
        self._far = self._far + 1 if how else 0
        self._due = frame.time + (0 if frame.file else _IN_DOUBT if how else _EVERY)
        if self._far == _LOOKS:
            self._due = math.inf
            logger.warning(
                "the frames are %s. If objects are missed, gather frames with --collect and train on them", how
            )
