"""What the picture itself says about a track, where the detector's scores are in doubt."""

from __future__ import annotations

from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..frames import Frame, Yuv420
from ..native import kernels

if TYPE_CHECKING:
    from .._kernels.tracking import Track

_KEYFRAME_SECONDS = 2.0
_KEYFRAMES = 3  # the past that `was_there` looks at: more remember a change for longer, and take more memory
_WIDEST = 960  # pixels that a keyframe keeps across: more see smaller objects, and take more memory
_ALIKE = 0.95  # correlation: lower forgives more noise, and mistakes more backgrounds for their objects
_SAME_LIGHT = 0.25  # a larger change of brightness may well have revealed an object
# Until then, everything may be found for the first time. Longer gives a wavering object more chances to be counted.
_SETTLING_SECONDS = 20.0
# For how long a missing track is kept. Longer bridges more, and reports a real leave later.
_LONGEST_BLINK_SECONDS = 30.0
_LONGEST_UNCHANGED_SECONDS = 120.0
_DARK = 64  # of 255: a picture with nothing brighter shows no object
_BLINK = 0.35  # of the brightness before: higher takes a camera's own exposure for a blink
_BLINDED = 250


class Keyframe:
    """The luma of one frame, or its green."""

    def __init__(self, image: Frame, time: float) -> None:
        step = -(-image.shape[1] // _WIDEST)
        pixels = (image.y if isinstance(image, Yuv420) else image)[:: 2 * step, ::step]  # whole rows copy fastest
        self.luma = pixels if pixels.ndim == 2 else pixels[..., min(pixels.shape[2] - 1, 1)]
        self._black = 16 if isinstance(image, Yuv420) and not image.full_range else 0
        self.time = time

    def detach(self) -> Keyframe:
        """Copy the pixels, so that they outlast the frame."""
        if not self.luma.flags.owndata:
            self.luma = self.luma.copy()
        return self

    @cached_property
    def levels(self) -> tuple[float, float]:
        """The median and nearly the highest brightness."""
        step = max(self.luma.shape[1] // 32, 1)
        values = np.sort(self.luma[:: step // 2 + 1, ::step], axis=None)
        middle, high = values[[len(values) // 2, len(values) * 199 // 200]].tolist()
        gain = 255 / 219 if self._black else 1
        return max(middle - self._black, 0) * gain, max(high - self._black, 0) * gain


class Appearance:
    """Compares the present frame with keyframes. Call `look` before the tracker asks, and `keep` afterwards."""

    def __init__(self) -> None:
        self._keyframes: deque[Keyframe] = deque(maxlen=_KEYFRAMES)
        self._present: Keyframe | None = None
        self._vacated: Keyframe | None = None  # from when a track last went missing for good
        self._due = self._settled_at = self._time = 0.0

    def restart(self, time: float) -> None:
        """Forget the past, as when the camera or its masks have changed."""
        self._keyframes.clear()
        self._due, self._settled_at = time, time + _SETTLING_SECONDS

    def look(self, image: Frame, time: float) -> None:
        """Take the present frame."""
        self._image, self._time, self._present = image, time, None

    def keep(self, tracks: list[Track]) -> None:
        """Now and then, keep the present frame, and hand it to the tracks that are in view."""
        if self._time >= self._due:
            self._due = self._time + _KEYFRAME_SECONDS
            self._keyframes.append(self._now().detach())
            for track in tracks:
                if not track.misses:
                    track.keep(self._now())

    def was_there(self, track: Track) -> bool:
        """Return whether the place of a new track has looked the same for some seconds, so that nothing has arrived."""
        if self._time < self._settled_at or not self._keyframes:
            return False
        # Objects that come at a steady beat may be in every regular keyframe.
        is_recent = self._vacated and self._vacated.time >= self._keyframes[0].time
        past = [*self._keyframes, self._vacated] if self._vacated and is_recent else self._keyframes
        return all(
            correlation > _ALIKE and abs(now - then) < _SAME_LIGHT * then
            for correlation, then, now in (self._compare(keyframe, track) for keyframe in past)
        )

    def explains_absence(self, track: Track) -> bool:
        """Return whether a missing track may well be there: the lights are out, or its place is unchanged."""
        absent = self._time - track.seen_at
        if self.has_lost_light(track):
            return absent < _LONGEST_BLINK_SECONDS
        if absent < _LONGEST_UNCHANGED_SECONDS and track.is_parked() and self.is_still_there(track):
            return True
        self._vacated = self._now().detach()
        return False

    def is_still_there(self, track: Track) -> bool:
        """Return whether the place of a resting track looks as it did with the object in it."""
        return track.is_pinned and self._compare(track.keyframe, track)[0] > _ALIKE

    def has_lost_light(self, track: Track) -> bool:
        """Return whether the picture has gone dark, or white, since the track was in view."""
        then = track.keyframe or (self._keyframes and self._keyframes[0])
        if not then:
            return False
        was, now = then.levels[0], self._now().levels[0]
        return now < _BLINK * was - 2 or was < _BLINDED <= now

    def is_dark(self) -> bool:
        """Return whether the present frame is too dark to show anything."""
        return self._now().levels[1] < _DARK

    def _now(self) -> Keyframe:
        self._present = self._present or Keyframe(self._image, self._time)
        return self._present

    def _compare(self, then: Keyframe, track: Track) -> tuple[float, float, float]:
        height, width = self._image.shape[:2]
        x, y, across, down = track.x / width, track.y / height, track.width / width / 2, track.height / height / 2
        return kernels("tracking").compare_patches(
            then.luma, self._now().luma, x - across, y - down, x + across, y + down
        )
