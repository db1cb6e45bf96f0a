"""The stage `network`: every cell that scores well enough is a candidate."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ..boxes import intersection, iou
from ..frames import Frame, frame_size
from ..model.network import NetworkModel
from ..native import kernels
from ..stages import FAINTEST_LOGIT, Candidates
from ..timing import FrameProfile
from .lowering import lower_network
from .windows import choose_zooms, cut_windows

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .._kernels.detect import Scorer

_IDLE_SCORERS = 8  # more would spare further threads an allocation, and hold a frame's memory each
SAME_OBJECT = 0.65  # the IoU above which two cells are one candidate for the later stages
MATCH = 0.5  # the IoU above which candidates of boost and of the network are one object
_NEAREST_CELLS = 12  # whose boxes are most like a given one
_MISFIT_COST = 6.0  # the logit that such a cell loses between an IoU of 1 and of 0
_BOXES_AT_ONCE = 256  # compared with all cells, which bounds the memory


class NetworkStage:
    """A NetworkModel on the kernels. Any number of threads may share one."""

    def __init__(self, model: NetworkModel, threads: int = 1, back_end: str | None = None) -> None:
        self.model, self._threads, self._kernels = model, threads, kernels("detect", back_end)
        self._plan = lru_cache(maxsize=32)(kernels("graph", back_end).Graph(lower_network(model.layers)).plan)
        self._scales = np.stack([model.layers[index].scale for index in model.outputs])
        self._strides = np.array([model.strides[index] for index in model.outputs], np.int32)
        self._idle: list[Scorer] = []

    @contextmanager
    def scorer(self) -> Iterator[Scorer]:
        """Lend the memory for one frame."""
        try:
            scorer = self._idle.pop()
        except IndexError:
            scorer = self._kernels.Scorer(self._threads)
        yield scorer
        if len(self._idle) < _IDLE_SCORERS:
            self._idle.append(scorer)

    def score_cells(
        self,
        scorer: Scorer,
        frame: Frame,
        effort: int,
        min_size: float | None = None,
        floor: float = FAINTEST_LOGIT,
        regions: NDArray[np.float32] | None = None,
        profile: FrameProfile | None = None,
    ) -> Candidates:
        """Return the cells that reach `floor` and whose boxes overlap a region. The scorer keeps the image."""
        zooms = choose_zooms(self.model, *frame_size(frame), effort, min_size)
        cells = self.score_zooms(scorer, frame, zooms, floor, profile)
        if regions is not None:
            wanted = intersection(cells.xyxy, regions).any(axis=1)
            cells = Candidates(cells.xyxy[wanted], cells.logits[wanted])
        if profile is not None:
            profile.candidates = len(cells.xyxy)
            profile.lap("python")
        return cells

    def score_zooms(
        self, scorer: Scorer, frame: Frame, zooms: Sequence[float], floor: float, profile: FrameProfile | None = None
    ) -> Candidates:
        """Return the cells that reach `floor` at any of `zooms`, in input pixels for each of the frame's."""
        width, height = frame_size(frame)
        found: list[tuple[NDArray[np.float32], NDArray[np.float32]]] = []
        for zoom in zooms:
            for columns, rows, grid, core in cut_windows(width, height, zoom):
                plan = self._plan(columns, rows)
                found.append(scorer.run(None if found else frame, plan, grid, self._scales, self._strides, floor, core))
                if profile is not None:
                    profile.add_spans(convert=scorer.seconds[0], network=scorer.seconds[1])
        xyxy, logits = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
        return Candidates(xyxy, logits)

    def score_boxes(self, frame: Frame, xyxy: NDArray[np.float32], effort: int) -> NDArray[np.float32]:
        """Return (n, classes) logits for any boxes: the best of the cells whose own boxes are most like each."""
        with self.scorer() as scorer:
            cells = self.score_cells(scorer, frame, effort, floor=-math.inf)
        logits = np.empty((len(xyxy), self.model.class_count), np.float32)
        for first in range(0, len(xyxy), _BOXES_AT_ONCE):
            overlaps = iou(xyxy[first : first + _BOXES_AT_ONCE], cells.xyxy)
            nearest = np.argsort(-overlaps, axis=1, kind="stable")[:, :_NEAREST_CELLS]
            misfit = 1 - np.take_along_axis(overlaps, nearest, 1)
            logits[first : first + len(overlaps)] = (cells.logits[nearest] - _MISFIT_COST * misfit[..., None]).max(
                axis=1
            )
        return logits

    def distinct(self, cells: Candidates, width: int, height: int) -> Candidates:
        """Return one cell for each object and each class that is best somewhere on it, as the later stages expect."""
        best = np.where(cells.logits == cells.logits.max(axis=1, keepdims=True), cells.logits, -np.inf)
        rows = np.unique(self._kernels.select(cells.xyxy, best, 0, SAME_OBJECT, width, height, None)[3])
        return Candidates(cells.xyxy[rows].clip(0, np.array([width, height] * 2, np.float32)), cells.logits[rows])

    def fuse(self, boost: Candidates, network: Candidates) -> Candidates:
        """Return the candidates of both stages, each scored by both."""
        (xyxy, logits), weights = pair_up(boost, network), self.model.fusion
        return Candidates(
            xyxy, (logits[..., 0] * weights[0] + logits[..., 1] * weights[1] + weights[2]).astype(np.float32)
        )

    def size_range(self, width: int, height: int, effort: int, min_size: float | None) -> tuple[float, float]:
        """Return about the smallest and the largest object size that a frame is searched for."""
        if not width or not height:
            return 0.0, 0.0
        largest = math.sqrt(width * height)
        smallest = self.model.smallest / choose_zooms(self.model, width, height, effort, min_size)[0]
        return min(max(smallest, min_size or 0), largest), largest


def pair_up(boost: Candidates, network: Candidates) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return both stages' (n, 4) boxes, a matched pair's being their mean, and their (n, classes, 2) logits."""
    xyxy = np.concatenate([network.xyxy, boost.xyxy])
    logits = np.full((len(xyxy), network.logits.shape[1], 2), FAINTEST_LOGIT, np.float32)
    logits[: len(network.xyxy), :, 1], logits[len(network.xyxy) :, :, 0] = network.logits, boost.logits
    is_kept = np.ones(len(xyxy), bool)
    for first in range(0, len(network.xyxy) if len(boost.xyxy) else 0, _BOXES_AT_ONCE):
        overlaps = iou(network.xyxy[first : first + _BOXES_AT_ONCE], boost.xyxy)
        rows = np.flatnonzero(overlaps.max(axis=1) > MATCH)
        partners = np.where(overlaps[rows] > MATCH, boost.logits.max(axis=1), -np.inf).argmax(axis=1)
        logits[first + rows, :, 0] = boost.logits[partners]
        xyxy[first + rows] = (xyxy[first + rows] + boost.xyxy[partners]) / 2
        is_kept[len(network.xyxy) + partners] = False
    return xyxy[is_kept], np.maximum(logits[is_kept], FAINTEST_LOGIT)
