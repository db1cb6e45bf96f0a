"""The object models at work: on the peaks of a whole-image search, or around proposals."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from edge_runtime.parts.evidence import Evidence, distinct
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import Floats, Matcher, Matches, position_keys
from edge_runtime.parts.model import OBJECT_SIZE, Cue, PartsModel
from edge_runtime.parts.pyramid import Peaks, best_first, box_frames, level_steps, scan_level, view_boxes
from edge_runtime.parts.search import Search

SCALES_PER_OCTAVE = {"fast": 2.5, "balanced": 4, "best": 6}
SAMPLES = 3  # at each position, beside the likeliest placement
PEAK_SLACK = 1  # grid steps that the root may move from a peak
PROPOSAL_SLACK = 2
PEAKS_PER_CLASS = 100
PEAKS_PER_VIEW = 100  # that share a viewpoint's samples, when their number is given
SAME_PEAK_IOU = 0.65
ASPECT_TOLERANCE = 1.5  # a viewpoint is tried on proposals whose shape is within this factor of its own
LARGEST_SHARE = 1.05  # of the frame's size
FINEST_SIZE = OBJECT_SIZE / 4  # smaller objects would be enlarged into a blur


def part_shifts(matcher: Matcher, placement: NDArray[np.int16]) -> Floats:
    """Return (n, 2 parts + 1): each part's shift from its anchor, then a one."""
    anchors = matcher.anchors
    shifts = placement - placement[:, :1] - (anchors - anchors[0])
    return np.concatenate([shifts.reshape(len(shifts), -1), np.ones((len(shifts), 1))], axis=1)


class ObjectFinder:
    """All viewpoints of all classes, with one kind of tables. Thread-safe."""

    def __init__(self, model: PartsModel, generative: bool = False) -> None:
        self.model = model
        self.generative = generative
        self.matchers = [Matcher(view.star(generative)) for view in model.views]
        self.most_parts = max((len(view.refitted.shapes) for view in model.views), default=0)
        self._class_id = np.array([view.class_id for view in model.views], np.int64)
        self._sizes = np.array([(view.width, view.height) for view in model.views]).reshape(-1, 2)

    def smallest_sizes(self, width: int, height: int, min_size: float | None) -> Floats:
        """Return the (classes,) sizes at which a search starts."""
        if min_size is not None:
            return np.full(self.model.class_count, max(min_size, FINEST_SIZE))
        # A larger frame may show the same view in more pixels, or more of the world: allow for an octave of that.
        ratio = math.sqrt(width * height) / self.model.picture_size
        return np.maximum(self.model.smallest * min(ratio, max(1, ratio / 2)), FINEST_SIZE, dtype=np.float64)

    def find_peaks(self, labeller: Labeller, effort: str, min_size: float | None, search: Search) -> Peaks:
        """Compute every viewpoint's root posterior at every scale."""
        smallest = self.smallest_sizes(labeller.width, labeller.height, min_size)[self._class_id]
        largest = math.sqrt(labeller.width * labeller.height) * LARGEST_SHARE
        if not len(smallest) or smallest.min() > largest:
            return best_first([])
        views = list(zip(range(len(smallest)), self.model.views, self.matchers, strict=True))
        area, floor = (0, 0, labeller.width, labeller.height), None if search.samples is None else -math.inf
        levels = []
        for step in level_steps(smallest.min(), largest, SCALES_PER_OCTAVE[effort], search.scales):
            wanted = [views[index] for index in np.flatnonzero(smallest <= step * OBJECT_SIZE * 1.1)]
            levels.append(scan_level(labeller, wanted, step, area, floor))
        return best_first(levels)

    def search(self, labeller: Labeller, effort: str, min_size: float | None, search: Search) -> Evidence:
        """Return the best sample at each promising peak (section 7.3).

        Samples are shared out evenly between peaks. Drawn from the whole image's posterior, they would all
        fall on its strongest object.
        """
        peaks = self.find_peaks(labeller, effort, min_size, search)
        class_id = self._class_id[peaks.view]
        boxes = view_boxes(self._sizes[peaks.view], peaks.centres, peaks.steps)
        if search.samples is None:
            rows = _first_of_each(class_id, 8 * PEAKS_PER_CLASS)
            rows = rows[distinct(boxes[rows], peaks.scores[rows], class_id[rows], SAME_PEAK_IOU)]
            rows = rows[_first_of_each(class_id[rows], PEAKS_PER_CLASS)]
        else:
            rows = _first_of_each(peaks.view, min(PEAKS_PER_VIEW, search.samples))

        evidence = Evidence.blank(np.arange(len(rows)), class_id[rows], boxes[rows], self.most_parts)
        kept = np.ones(len(rows), bool)
        for view in np.unique(peaks.view[rows]):
            own = np.flatnonzero(peaks.view[rows] == view)
            centres, steps = peaks.centres[rows[own]], peaks.steps[rows[own]]
            samples = SAMPLES if search.samples is None else search.samples // len(own)
            matches = self._match(labeller, view, centres, steps, PEAK_SLACK, samples)
            self._record(evidence, own, view, matches, centres, steps, PEAK_SLACK)
            if search.keep < 1:
                kept[own] = matches.patchwork >= np.quantile(matches.sample_scores, 1 - search.keep)
        evidence.xyxy[:] = evidence.fitted
        return evidence[kept]

    def examine(self, labeller: Labeller, evidence: Evidence) -> None:
        """Fill in, for each guess, the best of its class's viewpoints that have about its shape."""
        if not self.matchers:
            return
        centres, steps = box_frames(evidence.xyxy)
        sides = np.maximum(evidence.xyxy[:, 2:] - evidence.xyxy[:, :2], 1)
        ratio = (sides[:, :1] / sides[:, 1:]) / (self._sizes[:, 0] / self._sizes[:, 1])
        same_class = evidence.class_id[:, None] == self._class_id
        mismatch = np.where(same_class, np.maximum(ratio, 1 / ratio), np.inf)
        tried = same_class & (mismatch <= np.maximum(mismatch.min(axis=1, keepdims=True), ASPECT_TOLERANCE))
        best = np.full(len(evidence), -np.inf)
        for view in np.flatnonzero(tried.any(axis=0)):
            rows = np.flatnonzero(tried[:, view])
            matches = self._match(labeller, view, centres[rows], steps[rows], PROPOSAL_SLACK, SAMPLES)
            better = matches.patchwork > best[rows]
            if better.any():
                rows = rows[better]
                best[rows] = matches.patchwork[better]
                self._record(evidence, rows, view, matches[better], centres[rows], steps[rows], PROPOSAL_SLACK)

    def _match(
        self, labeller: Labeller, view: int, centres: Floats, steps: Floats, slack: int, samples: int
    ) -> Matches:
        matcher = self.matchers[view]
        return matcher.match(matcher.windows(labeller, centres, steps, slack), position_keys(centres, steps), samples)

    def _record(
        self,
        evidence: Evidence,
        rows: NDArray[np.int64],
        view: int,
        matches: Matches,
        centres: Floats,
        steps: Floats,
        slack: int,
    ) -> None:
        matcher, placement = self.matchers[view], matches.placement
        boxes = view_boxes(self._sizes[view], matcher.origins(placement, centres, steps, slack), steps)
        if not self.generative:
            # An explicit sum, since a BLAS product rounds differently from one processor to the next.
            terms = part_shifts(matcher, placement)[:, :, None] * self.model.views[view].box_weights
            boxes += terms.sum(axis=1) * steps[:, None]
        evidence.fitted[rows] = boxes
        evidence.link[rows] = matcher.star.sigmas[0] * matcher.pitch
        evidence.cues[rows, Cue.OBJECT_PATCHWORK] = matches.patchwork
        evidence.cues[rows, Cue.OBJECT_MARGINAL] = matches.marginal
        evidence.parts[rows] = np.nan
        evidence.parts[rows, : placement.shape[1]] = matcher.part_boxes(placement, centres, steps, slack)


def _first_of_each(groups: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """Return the first `count` rows of each group, in their order."""
    firsts = [np.flatnonzero(groups == group)[:count] for group in np.unique(groups)]
    return np.sort(np.concatenate([np.empty(0, np.int64), *firsts]))
