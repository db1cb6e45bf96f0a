"""The detector: checks a call, runs the chosen stages, and returns detections."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .arguments import check_effort, check_min_size, check_threads, check_threshold
from .boxes import as_boxes
from .detections import Detections
from .errors import EdgeError, GreyFrameWarning, ModelError
from .frames import Frame, frame_size
from .model import Model
from .model.boost import OUTPUT_UNIT, WINDOW_MARGIN, BoostModel
from .model.file import load_model, save_model
from .native import default_back_end, kernels
from .stages import Candidates, held_stages
from .timing import FrameProfile

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from .context.stage import ContextStage
    from .parts.search import Search
    from .parts.stage import PartsStage

BUNDLED = Path(__file__).with_name("models")
GREY_FRAME = "this model relies on colour and the frame is grey, so it will miss or confuse objects"
_IDLE_WORKSPACES = 8
_BOOST_ALONE = ("boost",)


def find_model(name_or_path: str | os.PathLike[str]) -> Path:
    """Return the file that a path or a bundled name stands for. A file of that name wins; a folder does not."""
    path = Path(name_or_path)
    if path.is_file():
        return path
    bundled = {file.stem: file for file in BUNDLED.glob("*.edge")}
    if os.fspath(name_or_path) not in bundled:
        raise ModelError(f"{name_or_path}: no such model file; the bundled models are: {', '.join(sorted(bundled))}")
    return bundled[os.fspath(name_or_path)]


def model_files(name_or_path: str | os.PathLike[str]) -> list[Path]:
    """Return the files that `load` may read for this name, for the output guard."""
    return [Path(name_or_path), BUNDLED / f"{Path(name_or_path).name}.edge"]


def load(name_or_path: str | os.PathLike[str], threads: int = 1) -> Detector:
    """Open a bundled model by name, a .edge file, or an exported .onnx file."""
    path = find_model(name_or_path)
    if path.suffix.lower() == ".onnx":
        from .onnx_detector import OnnxDetector

        return OnnxDetector(path, threads)  # type: ignore[return-value]
    return Detector(load_model(path), threads)


class Detector:
    """Finds a model's classes in frames. Any number of threads may share one."""

    supports_regions = True

    def __init__(self, model: Model, threads: int = 1, back_end: str | None = None) -> None:
        self.model = model
        self.classes = model.classes
        self.threshold = model.threshold
        self.threads = check_threads(threads)
        self.back_end = back_end or default_back_end()
        self._kernels = kernels("detect", self.back_end)
        self._engine: Any = None if model.boost is None else self._kernels.Engine(model.boost)
        self._idle: list[Any] = []

    def __repr__(self) -> str:
        return f"<Detector of {', '.join(self.classes)}: {'+'.join(self.model.stages)} on {self.back_end}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Detector, (self.model, self.threads), {"threshold": self.threshold}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a .edge file."""
        save_model(self.model, path)

    def detect(
        self,
        frame: Frame,
        threshold: float | None = None,
        min_size: float | None = None,
        effort: str = "balanced",
        stages: str | Iterable[str] | None = None,
        *,
        regions: ArrayLike | None = None,
        search: Search | None = None,
        profile: FrameProfile | None = None,
    ) -> Detections:
        """Return the objects in a uint8 BGR, BGRA, grey or Yuv420 frame, best first, after suppression.

        threshold: the lowest confidence; by default the model's own, and 0 for every candidate.
        min_size: about the smallest object to look for, as the square root of its area in pixels.
        effort: "fast", "balanced" or "best".
        stages: any that the model holds; by default those that helped in training.
        regions: (n, 4) boxes; only windows that overlap one are scanned.
        search: settings for the whole-frame part search, which runs when `stages` has no "boost".
        profile: receives this frame's times and counters.
        """
        width, height = frame_size(frame)
        threshold = self.threshold if threshold is None else check_threshold(threshold)
        chosen = (
            self.model.stages if stages is None else held_stages(stages, self.model.trained_stages, len(self.classes))
        )
        level, size = check_effort(effort), check_min_size(min_size)
        regions = None if regions is None else as_boxes(regions, "regions")
        if profile is not None:
            profile.start()
        if not width or not height:
            return Detections.empty()

        if chosen[0] != "boost":
            image = self._kernels.Image(frame)
            candidates = self._parts.search(image, chosen, effort, min_size, search)
            if profile is not None:
                profile.lap("search")
            return self._select(candidates, image, chosen, threshold, profile)

        workspace = self._borrow()
        try:
            until = self._kernels.Step.SUPPRESS if chosen == _BOOST_ALONE else self._kernels.Step.VERIFY
            arrays = workspace.run(frame, level, size, regions, until, threshold, self.model.overlap, bool(profile))
            if profile is not None:
                profile.add_native(*workspace.measurements())
            if self.model.needs_colour and workspace.image.is_grey():
                warnings.warn(GREY_FRAME, GreyFrameWarning, stacklevel=2)
            if arrays is not None:
                return Detections(*arrays)
            candidates = Candidates(*workspace.candidates())
            if "parts" in chosen or "scene" in chosen:
                candidates = self._parts.rescore(workspace.image, candidates, chosen)
                if profile is not None:
                    profile.lap("+".join(name for name in chosen if name in ("parts", "scene")))
            return self._select(candidates, workspace.image, chosen, threshold, profile)
        finally:
            self._give_back(workspace)

    def classify(
        self, frame: Frame, xyxy: ArrayLike, method: str = "ranked", neighbors: int | None = None
    ) -> Detections:
        """Label boxes that the caller already has, in their order.

        method: "none", "ranked", "ranked-literal" or "joint".
        neighbors: pass each fixed label to this many nearest boxes only.
        """
        return self._context.classify(self, frame, as_boxes(xyxy), method, neighbors)

    def propose(self, frame: Frame, effort: str = "balanced", min_size: float | None = None) -> Candidates:
        """Return the boost stage's candidates, before thresholding and suppression."""
        self._require_boost()
        if 0 in frame_size(frame):
            return Candidates(np.empty((0, 4), np.float32), np.empty((0, len(self.classes)), np.float32))
        workspace = self._borrow()
        try:
            workspace.run(frame, check_effort(effort), check_min_size(min_size))
            return Candidates(*workspace.candidates())
        finally:
            self._give_back(workspace)

    def score_boxes(self, frame: Frame, xyxy: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Score any boxes, with no rejection and no calibration.

        Returns the verifier's (n, classes) logits, and (n, cascades) sums of all trees on the box in each window.
        """
        boost, boxes = self._require_boost(), as_boxes(xyxy)
        if 0 in frame_size(frame):
            raise EdgeError("the frame is empty, so its boxes cannot be scored")
        image = self._kernels.Image(frame)
        sums = np.empty((len(boxes), len(boost.cascades)), np.float32)
        for index, cascade in enumerate(boost.cascades):
            windows = self._kernels.crops(image, boxes, cascade.columns, cascade.rows, WINDOW_MARGIN)
            sums[:, index] = self._kernels.running_scores(cascade, windows)[:, -1]
        return self._engine.verify(image, boxes)[:, :-4].astype(np.float32) / OUTPUT_UNIT, sums

    def size_range(
        self, width: int, height: int, effort: str = "balanced", min_size: float | None = None
    ) -> tuple[float, float]:
        """Return about the smallest and the largest object size that a frame is searched for; (0, 0) for none."""
        cascades = self._require_boost().cascades
        levels = self._engine.levels(width, height, check_effort(effort), check_min_size(min_size))
        sizes = [step / 65536 * cascades[index].size for _, step, index, *_ in levels]
        return min(sizes, default=0.0), min(max(sizes, default=0.0), math.sqrt(width * height))

    @cached_property
    def _parts(self) -> PartsStage:
        from .parts.stage import PartsStage

        return PartsStage(self.model, self.back_end)

    @cached_property
    def _context(self) -> ContextStage:
        from .context.stage import ContextStage

        return ContextStage(self.model)

    def _select(
        self,
        candidates: Candidates,
        image: Any,
        stages: tuple[str, ...],
        threshold: float,
        profile: FrameProfile | None,
    ) -> Detections:
        if "context" in stages:
            candidates = self._context.rescore(candidates, image.width, image.height)
            if profile is not None:
                profile.lap("context")
        found = candidates.select(threshold, self.model.overlap, image.width, image.height)
        if profile is not None:
            profile.lap("suppress")
        return found

    def _require_boost(self) -> BoostModel:
        if self.model.boost is None:
            raise EdgeError("this needs the stage 'boost', and the model was trained without it")
        return self.model.boost

    def _borrow(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return self._kernels.Workspace(self._engine, self.threads)

    def _give_back(self, workspace: Any) -> None:
        if len(self._idle) < _IDLE_WORKSPACES:
            self._idle.append(workspace)
