"""One way to run a model."""

from dataclasses import dataclass
from functools import cached_property

from ..detections import Detections
from ..detector import Detector, load
from ..frames import Frame
from ..timing import FrameProfile


@dataclass(frozen=True)
class Setup:
    """A model and the detection options of `edge-runtime run`, under the same names."""

    model: str
    threads: int = 1
    effort: str = "balanced"
    min_size: float | None = None
    stages: tuple[str, ...] | None = None
    threshold: float | dict[str, float] | None = None
    classes: str | tuple[str, ...] | None = None
    max_size: float | None = None

    @cached_property
    def detector(self) -> Detector:
        """The model, loaded on first use."""
        return load(self.model, self.threads)

    def detect(self, frame: Frame, profile: FrameProfile | None = None) -> Detections:
        """Scan the whole frame."""
        return self.detector.detect(
            frame,
            self.threshold,
            self.min_size,
            self.effort,
            self.stages,
            classes=self.classes,
            max_size=self.max_size,
            profile=profile,
        )

    def size_range(self, width: int, height: int) -> tuple[float, float]:
        """Return about the smallest and the largest object that is looked for, or (0, 0) if that is unknown."""
        return self.detector.size_range(width, height, self.effort, self.min_size, self.stages)
