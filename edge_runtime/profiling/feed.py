"""An endless supply of frames: a camera, a recording played again and again, or a generated picture."""

import time
from collections.abc import Generator
from dataclasses import dataclass, field

import numpy as np

from ..loop.picture import PictureOptions
from ..loop.sources import CapturedFrame, open_source
from ..passwords import redact

_GENERATED_SIZE = (640, 480)
_PATCHES_PER_MEGAPIXEL = 5000


@dataclass(frozen=True)
class Capture:
    """A frame, and when its cost began: as it arrived from a camera, or before it was decoded from a file."""

    frame: CapturedFrame
    began: float  # time.monotonic()
    live: bool = False


@dataclass(frozen=True)
class Feed:
    """A source as `edge-runtime run` takes it, or None for a generated picture."""

    source: str | None = None
    picture: PictureOptions = field(default_factory=PictureOptions)

    @property
    def name(self) -> str:
        """Safe to print: it holds no password."""
        return "a generated picture" if self.source is None else redact(self.source)

    def captures(self, fresh: bool = False) -> Generator[Capture, None, None]:
        """Yield frames from the start, for ever. `fresh` passes over a camera's frame that has had to wait."""
        if self.source is None:
            image = self.picture.prepare(dead_leaves(*(self.picture.size or _GENERATED_SIZE)))
            while True:
                now = time.monotonic()
                yield Capture(CapturedFrame(image, 0, 0.0, now), now)
        while True:
            with open_source(self.source, self.picture) as source:
                asked = time.monotonic()
                for frame in source:
                    if fresh and source.live and frame.captured < asked:
                        continue
                    yield Capture(frame, frame.captured if source.live else asked, source.live)
                    asked = time.monotonic()


def dead_leaves(width: int, height: int) -> np.ndarray:
    """Return overlapping discs of all sizes. Like a photograph, and unlike noise, they have edges at every scale."""
    random = np.random.default_rng(0)
    image = np.full((height, width, 3), 128, np.uint8)
    radii = 3 / np.sqrt(random.uniform(2e-4, 1, 1 + width * height * _PATCHES_PER_MEGAPIXEL // 10**6))
    for radius in np.sort(radii)[::-1].astype(int).tolist():
        x, y = random.integers(width), random.integers(height)
        top, left = max(y - radius, 0), max(x - radius, 0)
        patch = image[top : y + radius, left : x + radius]
        rows, columns = np.ogrid[top - y : top - y + patch.shape[0], left - x : left - x + patch.shape[1]]
        patch[rows**2 + columns**2 < radius**2] = random.integers(40, 200) + random.integers(-25, 26, 3)
    return image + random.integers(0, 6, image.shape, np.uint8)
