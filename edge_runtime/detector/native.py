"""Runs an .edge model on the kernels: one stage gives candidates, the others refine them, and the best are selected."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arguments import check_effort, check_min_size, check_threads
from ..boxes import as_boxes
from ..detections import Detections
from ..errors import EdgeError, GreyFrameWarning
from ..frames import Frame, frame_size
from ..model import Model
from ..model.boost import OUTPUT_UNIT, WINDOW_MARGIN
from ..native import default_back_end, kernels
from ..network.verifier import boost_engine
from ..stages import FAINTEST_LOGIT, PROPOSERS, Candidates, held_stages
from .protocol import Detector, Request

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from .._kernels.detect import Engine, Image, Scorer, Workspace
    from ..context.stage import ContextStage
    from ..network.stage import NetworkStage
    from ..parts.stage import PartsStage

_IDLE_WORKSPACES = 8  # more would spare further threads an allocation, and hold a frame's memory each


class NativeDetector(Detector):
    """The detector of a `Model`."""

    model: Model
    supports_regions = True

    def __init__(self, model: Model, threads: int = 1, back_end: str | None = None) -> None:
        self.model, self.classes, self.threshold, self.stages = model, model.classes, model.threshold, model.stages
        self.provenance, self.trained_on = model.provenance, model.trained_on
        self.class_thresholds = dict(model.class_thresholds)
        self.overlap, self.duplicate_limits = model.overlap, model.duplicate_limits
        self.threads = check_threads(threads)
        self.back_end = back_end or default_back_end()
        self._kernels = kernels("detect", self.back_end)
        self._engine = None if model.boost is None else boost_engine(model.boost, self.back_end)
        self._idle: list[Workspace] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeDetector, (self.model, self.threads), self.__getstate__()

    def choose_stages(self, names: str | Iterable[str]) -> tuple[str, ...]:
        return held_stages(names, self.model.trained_stages, len(self.classes))

    def find(self, frame: Frame, request: Request) -> Detections:
        """The first stage gives the candidates."""
        if "network" in request.stages:
            return self._find_with_network(frame, request)
        if "boost" in request.stages:
            return self._find_with_boost(frame, request)
        image = self._kernels.Image(frame)
        candidates = self._parts.search(image, request.stages, request.effort, request.min_size, request.search)
        request.lap("search")
        return self._select(candidates, image, request)

    def classify(
        self, frame: Frame, xyxy: ArrayLike, method: str = "ranked", neighbors: int | None = None
    ) -> Detections:
        return replace(self._context.classify(self, frame, as_boxes(xyxy), method, neighbors), classes=self.classes)

    def propose(self, frame: Frame, effort: str = "balanced", min_size: float | None = None) -> Candidates:
        request = Request(0, check_min_size(min_size), effort, self._proposers, None, None, None)
        if 0 in frame_size(frame):
            return Candidates(np.empty((0, 4), np.float32), np.empty((0, len(self.classes)), np.float32))
        if "network" not in request.stages:
            return self._boost_candidates(frame, request)
        with self._network.scorer() as scorer:
            return self._network_candidates(scorer, frame, request)

    def score_boxes(self, frame: Frame, xyxy: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        boxes = as_boxes(xyxy)
        if 0 in frame_size(frame):
            raise EdgeError("the frame is empty, so its boxes cannot be scored")
        if "network" in self._proposers:
            logits = self._network.score_boxes(frame, boxes, check_effort("balanced"))
            return logits, np.empty((len(boxes), 0), np.float32)
        engine, image = self._require_engine(), self._kernels.Image(frame)
        sums = np.empty((len(boxes), len(engine.model.cascades)), np.float32)
        for index, cascade in enumerate(engine.model.cascades):
            windows = self._kernels.crops(image, boxes, cascade.columns, cascade.rows, WINDOW_MARGIN)
            sums[:, index] = self._kernels.running_scores(cascade, windows)[:, -1]
        return (engine.verify(image, boxes)[:, :-4] / OUTPUT_UNIT).astype(np.float32), sums

    def searched_sizes(self, width: int, height: int, request: Request) -> tuple[float, float]:
        effort = check_effort(request.effort)
        if "network" in request.stages:
            return self._network.size_range(width, height, effort, request.min_size)
        if self.model.boost is None:
            return 0.0, 0.0
        levels = self._require_engine().levels(width, height, effort, request.min_size or 0)
        sizes = [step / 65536 * self.model.boost.cascades[index].size for _, step, index, *_ in levels]
        return min(sizes, default=0.0), min(max(sizes, default=0.0), math.sqrt(width * height))

    @cached_property
    def _proposers(self) -> tuple[str, ...]:
        """Those that run by default; else any that the model holds."""
        for stages in (self.stages, self.model.trained_stages):
            if names := tuple(name for name in stages if name in PROPOSERS):
                return names
        raise EdgeError("this needs the stage 'boost' or 'network', and the model was trained with neither")

    @cached_property
    def _network(self) -> NetworkStage:
        from ..network.stage import NetworkStage

        assert self.model.network is not None
        return NetworkStage(self.model.network, self.threads, self.back_end)

    @cached_property
    def _parts(self) -> PartsStage:
        from ..parts.stage import PartsStage

        return PartsStage(self.model, self.back_end, self.threads)

    @cached_property
    def _context(self) -> ContextStage:
        from ..context.stage import ContextStage

        return ContextStage(self.model)

    def _find_with_boost(self, frame: Frame, request: Request) -> Detections:
        """When boost is the only stage, its one native call selects too."""
        threshold, min_size, effort, stages, regions, _, profile = request
        until = self._kernels.Step.SUPPRESS if len(stages) == 1 else self._kernels.Step.VERIFY
        workspace = self._borrow()
        try:
            arrays = workspace.run(
                frame,
                check_effort(effort),
                min_size or 0,
                regions,
                until,
                threshold,
                self.overlap,
                self.duplicate_limits,
                bool(profile),
            )
            if profile is not None:
                profile.add_native(*workspace.measurements())
            if self.model.needs_colour:
                warn_if_grey(workspace.image)
            if workspace.is_full:
                warn_of_crowd()
            if arrays is not None:
                return Detections(*arrays)
            return self._refine(Candidates(*workspace.candidates()), workspace.image, request)
        finally:
            self._give_back(workspace)

    def _find_with_network(self, frame: Frame, request: Request) -> Detections:
        """When the network is the only stage, cells below the threshold never leave the kernel."""
        with self._network.scorer() as scorer:
            if len(request.stages) > 1:
                candidates = self._network_candidates(scorer, frame, request)
            else:
                threshold, min_size, effort, _, regions, _, profile = request
                floor = max(math.log(max(threshold, 1e-9) / (1.001 - threshold)) - 0.001, FAINTEST_LOGIT)
                candidates = self._network.score_cells(
                    scorer, frame, check_effort(effort), min_size, floor, regions, profile
                )
            if self.model.needs_colour:
                warn_if_grey(scorer.image)
            return self._refine(candidates, scorer.image, request)

    def _network_candidates(self, scorer: Scorer, frame: Frame, request: Request) -> Candidates:
        """Return the network's distinct candidates, fused with those of boost if that is asked for too."""
        _, min_size, effort, stages, regions, _, profile = request
        cells = self._network.score_cells(
            scorer, frame, check_effort(effort), min_size, FAINTEST_LOGIT, regions, profile
        )
        candidates = self._network.distinct(cells, *frame_size(frame))
        if "boost" in stages:
            candidates = self._network.fuse(self._boost_candidates(frame, request), candidates)
        request.lap("propose")
        return candidates

    def _boost_candidates(self, frame: Frame, request: Request) -> Candidates:
        workspace, profile = self._borrow(), request.profile
        try:
            effort = check_effort(request.effort)
            workspace.run(frame, effort, request.min_size or 0, request.regions, timed=bool(profile))
            if profile is not None:
                profile.add_native(*workspace.measurements())
            if workspace.is_full:
                warn_of_crowd()
            return Candidates(*workspace.candidates())
        finally:
            self._give_back(workspace)

    def _refine(self, candidates: Candidates, image: Image, request: Request) -> Detections:
        """Take any stage's candidates through the later stages."""
        if names := [name for name in request.stages if name in ("parts", "scene")]:
            candidates = self._parts.rescore(image, candidates, request.stages)
            request.lap("+".join(names))
        return self._select(candidates, image, request)

    def _select(self, candidates: Candidates, image: Image, request: Request) -> Detections:
        if "context" in request.stages:
            candidates = self._context.rescore(candidates, image.width, image.height)
            request.lap("context")
        found = candidates.select(request.threshold, self.overlap, image.width, image.height, self.duplicate_limits)
        request.lap("suppress")
        return found

    def _require_engine(self) -> Engine:
        if self._engine is None:
            raise EdgeError("this needs the stage 'boost', and the model was trained without it")
        return self._engine

    def _borrow(self) -> Workspace:
        try:
            return self._idle.pop()
        except IndexError:
            return self._kernels.Workspace(self._require_engine(), self.threads)

    def _give_back(self, workspace: Workspace) -> None:
        if len(self._idle) < _IDLE_WORKSPACES:
            self._idle.append(workspace)


def warn_if_grey(image: Image) -> None:
    """For a model that needs colour."""
    if image.is_grey():
        message = "this model relies on colour and the frame is grey, so it will miss or confuse objects"
        warnings.warn(message, GreyFrameWarning, stacklevel=2)


def warn_of_crowd() -> None:
    """For a frame that reached the limit on proposals."""
    most = kernels("detect").CONSTANTS["most_proposals"]
    warnings.warn(f"only the best {most:,} proposals of a frame are verified: cut it into tiles", stacklevel=2)
