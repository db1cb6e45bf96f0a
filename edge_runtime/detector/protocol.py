"""What every detector offers. `detect` checks its arguments here, once, and each kind implements `find`."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..arguments import check_effort, check_min_size, check_size_range, check_threshold, class_ids
from ..boxes import area, as_boxes
from ..detections import Detections
from ..errors import EdgeError
from ..frames import Frame, frame_size
from ..model import Model
from ..model.file import save_model
from ..model.provenance import Provenance
from ..native import kernels
from ..stages import Candidates
from ..timing import FrameProfile

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ..parts.search import Search


class Request(NamedTuple):
    """The checked options of one call to `detect`."""

    threshold: float  # the lowest of any class
    min_size: float | None
    effort: str
    stages: tuple[str, ...]
    regions: NDArray[np.float32] | None
    search: Search | None
    profile: FrameProfile | None

    def lap(self, stage: str) -> None:
        """Note in the profile, if there is one, that a stage has ended."""
        if self.profile is not None:
            self.profile.lap(stage)


@runtime_checkable
class Detector(Protocol):
    """Finds a model's classes in frames. Any number of threads may share one."""

    classes: tuple[str, ...]
    threshold: float
    class_thresholds: dict[str, float]  # in place of `threshold`, for these classes
    overlap: float  # this and the next are as in Model
    duplicate_limits: NDArray[np.float32] | None = None
    stages: tuple[str, ...]  # those that run by default
    threads: int
    back_end: str
    provenance: Provenance
    trained_on: NDArray[np.uint64]  # the training pictures' fingerprints; empty if unknown
    model: Model | None = None  # of an .edge file
    supports_regions: bool = False

    def __repr__(self) -> str:
        return f"<Detector of {', '.join(self.classes)}: {'+'.join(self.stages)} on {self.back_end}>"

    def detect(
        self,
        frame: Frame,
        threshold: float | Mapping[str, float] | None = None,
        min_size: float | None = None,
        effort: str = "balanced",
        stages: str | Iterable[str] | None = None,
        *,
        classes: str | Iterable[str] | None = None,
        max_size: float | None = None,
        regions: ArrayLike | None = None,
        search: Search | None = None,
        profile: FrameProfile | None = None,
    ) -> Detections:
        """Return the objects in a uint8 BGR, BGRA, grey or Yuv420 frame, best first, after suppression.

        threshold: the lowest confidence, for all classes or by name; by default the model's own. 0 gives all.
        min_size: about the smallest object to look for, as the square root of its area in pixels.
        effort: "fast", "balanced" or "best".
        stages: any that the model holds; by default those that helped in training.
        classes: report only these.
        max_size: report no larger object, in the measure of `min_size`.
        regions: (n, 4) boxes; only windows that overlap one are scanned.
        search: settings for the whole-frame part search, which runs when `stages` has no "boost" or "network".
        profile: receives this frame's times and counters.
        """
        width, height = frame_size(frame)
        check_effort(effort)
        if regions is not None and not self.supports_regions:
            raise EdgeError("an ONNX model always scans the whole frame: use an .edge model for regions")
        by_class = None
        if classes is not None or isinstance(threshold, Mapping) or (threshold is None and self.class_thresholds):
            by_class = self.thresholds(threshold, classes)
            threshold = min(float(by_class.min()), 1)
        if max_size is not None:
            check_size_range(min_size, max_size)
        request = Request(
            self.threshold if threshold is None else check_threshold(threshold),
            check_min_size(min_size) or None,
            effort,
            self.stages if stages is None else self.choose_stages(stages),
            None if regions is None else as_boxes(regions, "regions"),
            search,
            profile,
        )
        if profile is not None:
            profile.start()
        found = self.find(frame, request) if width and height else Detections.empty()
        found.classes = self.classes
        # Afterwards, so that an unwanted object does not come back as its second-best class, or as its parts.
        if by_class is not None:
            found = found[found.confidence >= by_class[found.class_id]]
        return found if max_size is None else found[np.sqrt(area(found.xyxy)) <= max_size]

    def thresholds(
        self, threshold: float | Mapping[str, float] | None = None, classes: str | Iterable[str] | None = None
    ) -> NDArray[np.float32]:
        """Return each class's lowest confidence under these options of `detect`; infinity if it is not reported."""
        lowest = np.full(len(self.classes), self.threshold, np.float32)
        if threshold is None or isinstance(threshold, Mapping):
            for named in (self.class_thresholds, threshold or {}):
                lowest[class_ids(named, self.classes)] = [check_threshold(value) for value in named.values()]
        else:
            lowest[:] = check_threshold(threshold)
        if classes is not None:
            lowest[np.delete(np.arange(len(lowest)), class_ids(classes, self.classes))] = np.inf
        return lowest

    def suppress(self, found: Detections, width: int, height: int) -> Detections:
        """Return one box for each object, best first, among detections that several calls found in one frame."""
        order = np.argsort(-found.confidence, kind="stable")
        logits = np.full((len(found), len(self.classes)), -np.inf, np.float32)
        logits[order, found.class_id[order]] = np.arange(len(found), 0, -1)  # only their order matters
        select = kernels("detect").select
        return found[select(found.xyxy, logits, 0.5, self.overlap, width, height, self.duplicate_limits)[3]]

    @abstractmethod
    def find(self, frame: Frame, request: Request) -> Detections:
        """Do the work of `detect`, on a checked frame that is not empty."""

    @abstractmethod
    def choose_stages(self, names: str | Iterable[str]) -> tuple[str, ...]:
        """Return the named stages in running order, or raise EdgeError if this detector cannot run just those."""

    def size_range(
        self,
        width: int,
        height: int,
        effort: str = "balanced",
        min_size: float | None = None,
        stages: str | Iterable[str] | None = None,
    ) -> tuple[float, float]:
        """Return about the smallest and the largest object size that a frame is searched for; (0, 0) if unknown."""
        chosen = self.stages if stages is None else self.choose_stages(stages)
        request = Request(0, check_min_size(min_size) or None, effort, chosen, None, None, None)
        return self.searched_sizes(width, height, request)

    def searched_sizes(self, width: int, height: int, request: Request) -> tuple[float, float]:
        """Do the work of `size_range`."""
        return 0.0, 0.0

    def __getstate__(self) -> dict[str, object]:
        """What a user may have changed since loading, and so what a pickle holds beside the model."""
        return {"threshold": self.threshold, "class_thresholds": self.class_thresholds}

    def require_model(self, purpose: str) -> Model:
        """Return the model of an .edge file, or raise EdgeError."""
        if self.model is None:
            raise _needs_edge_file(purpose)
        return self.model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a .edge file, with the detector's present thresholds."""
        by_name = {name: check_threshold(value) for name, value in self.class_thresholds.items()}
        model = self.require_model("saving")
        save_model(replace(model, threshold=check_threshold(self.threshold), class_thresholds=by_name), path)

    def classify(
        self, frame: Frame, xyxy: ArrayLike, method: str = "ranked", neighbors: int | None = None
    ) -> Detections:
        """Label boxes that the caller already has, in their order.

        method: "none", "ranked", "ranked-literal" or "joint".
        neighbors: pass each fixed label to this many nearest boxes only.
        """
        raise _needs_edge_file("labelling given boxes")

    def propose(self, frame: Frame, effort: str = "balanced", min_size: float | None = None) -> Candidates:
        """Return the candidates of boost or network, whichever run by default, before thresholding and suppression."""
        raise _needs_edge_file("listing candidates")

    def score_boxes(self, frame: Frame, xyxy: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Score any boxes, with no rejection and no calibration.

        Returns the verifier's (n, classes) logits, and (n, cascades) sums of all trees on the box in each window.
        Where `network` runs by default, its logits come instead, and no sums.
        """
        raise _needs_edge_file("scoring given boxes")


def _needs_edge_file(purpose: str) -> EdgeError:
    return EdgeError(f"{purpose} needs an .edge model, not an ONNX file")
