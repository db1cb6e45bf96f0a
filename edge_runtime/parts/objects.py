"""The object models at work: on the peaks of a whole-image search, or around proposals."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from edge_runtime.model.parts import LABEL_CELL, OBJECT_SIZE, Cue, PartsModel
from edge_runtime.parts.ensemble import Ensemble
from edge_runtime.parts.evidence import Evidence, distinct
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import Configurations, Floats, part_shifts
from edge_runtime.parts.pyramid import Peaks, best_first, box_frames, level_steps, scan_level, view_boxes
from edge_runtime.parts.search import Search
from edge_runtime.parts.threads import map_in_threads

SCALES_PER_OCTAVE = {"fast": 2.5, "balanced": 4, "best": 6}  # time against the fit of objects between two scales
SAMPLES = 3  # at each position, beside the likeliest placement; each costs a patchwork score
PITCH = 2 * LABEL_CELL  # model pixels per grid step
PEAK_SLACK = 1  # grid steps that the root may move from a peak
PROPOSAL_SLACK = 2  # and from a proposal; more forgives worse boxes, on a larger window
PEAKS_PER_CLASS = 60  # that are sampled: time against objects in a crowd
PEAKS_PER_VIEW = 100  # that share a viewpoint's samples, when their number is given
SAME_PEAK_IOU = 0.65  # lower leaves room for more objects, and fewer viewpoints and scales of each
ASPECT_TOLERANCE = 1.5  # a viewpoint is tried on proposals whose shape is within this factor of its own
LARGEST_FRACTION = 1.05  # of the frame's size
FINEST_SIZE = OBJECT_SIZE / 4  # smaller objects would be enlarged into a blur


def box_terms(placement: NDArray[np.int16], anchors: NDArray[np.int32]) -> Floats:
    """Return the (n, 2 parts + 1) inputs of the box regression: each part's shift from its anchor, then a one."""
    shifts = part_shifts(placement, anchors).reshape(len(placement), -1)
    return np.concatenate([shifts, np.ones((len(shifts), 1))], axis=1)


class ObjectFinder:
    """All viewpoints of all classes, with one kind of tables. Thread-safe."""

    def __init__(self, model: PartsModel, generative: bool, back_end: str | None, threads: int) -> None:
        self.model = model
        stars = [view.star(generative) for view in model.views]
        self._ensemble = Ensemble(stars, back_end, threads)
        self.most_parts = parts = self._ensemble.most_parts
        self._class_id = np.array([view.class_id for view in model.views], np.int64)
        self._sizes = np.array([(view.width, view.height) for view in model.views], np.float64)
        self._links = np.array([star.sigmas[0] * PITCH for star in stars], np.float64)
        # Padded to one number of parts, so that places with different viewpoints are handled together.
        self._anchors = np.zeros((len(stars), parts, 2), np.int32)
        self._part_boxes = np.full((len(stars), parts, 4), np.nan)
        self._box_weights = np.zeros((len(stars), 2 * parts + 1, 4))
        for index, (view, star) in enumerate(zip(model.views, stars, strict=True)):
            own = len(star.shapes)
            self._anchors[index, :own] = star.anchors
            self._part_boxes[index, :own] = np.pad(LABEL_CELL * star.shapes[:, ::-1], ((0, 0), (2, 0)))
            if not generative:
                self._box_weights[index, [*range(2 * own), -1]] = view.box_weights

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
        largest = math.sqrt(labeller.width * labeller.height) * LARGEST_FRACTION
        if smallest.min() > largest:
            return best_first([])
        views = list(zip(range(len(smallest)), self.model.views, self._ensemble.matchers, strict=True))
        area, floor = (0, 0, labeller.width, labeller.height), None if search.samples is None else -math.inf

        def scan(step: float) -> Floats:
            wanted = [views[index] for index in np.flatnonzero(smallest <= step * OBJECT_SIZE * 1.1)]
            return scan_level(labeller, wanted, step, area, floor)

        steps = level_steps(smallest.min(), largest, SCALES_PER_OCTAVE[effort], search.scales)
        return best_first(map_in_threads(scan, steps.tolist(), self._ensemble.threads))

    def search(self, labeller: Labeller, effort: str, min_size: float | None, search: Search) -> Evidence:
        """Return the best sample at each promising peak (section 7.3).

        Samples are shared out evenly between peaks. Drawn from the whole image's posterior, they would all
        fall on its strongest object.
        """
        peaks = self.find_peaks(labeller, effort, min_size, search)
        class_id = self._class_id[peaks.view]
        boxes = view_boxes(self._sizes[peaks.view], peaks.centres, peaks.steps)
        if search.samples is None:
            rows = _first_of_each(class_id, 5 * PEAKS_PER_CLASS)
            rows = rows[distinct(boxes[rows], peaks.scores[rows], class_id[rows], SAME_PEAK_IOU)]
            rows = rows[_first_of_each(class_id[rows], PEAKS_PER_CLASS)]
        else:
            rows = _first_of_each(peaks.view, min(PEAKS_PER_VIEW, search.samples))

        evidence = Evidence.blank(np.arange(len(rows)), class_id[rows], boxes[rows], self.most_parts)
        kept = np.ones(len(rows), bool)
        tried = peaks.view[rows, None] == np.arange(len(self._sizes))
        for view in np.flatnonzero(tried.any(axis=0)):
            own = np.flatnonzero(tried[:, view])
            samples = SAMPLES if search.samples is None else search.samples // len(own)
            place = peaks.centres[rows[own]], peaks.steps[rows[own]]
            matches = self._explain(labeller, evidence, own, tried[own], *place, PEAK_SLACK, samples)
            if search.keep < 1:
                kept[own] = matches.patchwork >= np.quantile(matches.sample_scores, 1 - search.keep)
        evidence.xyxy[:] = evidence.fitted
        return evidence[kept]

    def examine(self, labeller: Labeller, evidence: Evidence) -> None:
        """Fill in, for each guess, the best of its class's viewpoints that have about its shape."""
        same_class = evidence.class_id[:, None] == self._class_id
        rows = np.flatnonzero(same_class.any(axis=1))
        if len(rows):
            boxes = evidence.xyxy[rows]
            sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
            ratio = (sides[:, :1] / sides[:, 1:]) / (self._sizes[:, 0] / self._sizes[:, 1])
            mismatch = np.where(same_class[rows], np.maximum(ratio, 1 / ratio), np.inf)
            tried = mismatch <= np.maximum(mismatch.min(axis=1, keepdims=True), ASPECT_TOLERANCE)
            self._explain(labeller, evidence, rows, tried, *box_frames(boxes), PROPOSAL_SLACK, SAMPLES)

    def _explain(
        self,
        labeller: Labeller,
        evidence: Evidence,
        rows: NDArray[np.intp],
        tried: NDArray[np.bool_],
        centres: Floats,
        steps: Floats,
        slack: int,
        samples: int,
    ) -> Configurations:
        """Match the viewpoints tried at each place, and record the winner in that row of the evidence."""
        view, matches = self._ensemble.match(labeller, tried, centres, steps, slack, samples)
        anchors, corners = self._anchors[view], matches.placement[..., [1, 0, 1, 0]] * PITCH
        # An explicit sum, since a BLAS product rounds differently from one processor to the next.
        corrections = (box_terms(matches.placement, anchors)[:, :, None] * self._box_weights[view]).sum(axis=1)
        origins = centres + (matches.placement[:, 0] - anchors[:, 0])[:, ::-1] * PITCH * steps[:, None]
        evidence.fitted[rows] = view_boxes(self._sizes[view], origins, steps) + corrections * steps[:, None]
        evidence.parts[rows] = (
            centres[:, None, [0, 1, 0, 1]] + (corners + self._part_boxes[view]) * steps[:, None, None]
        )
        evidence.link[rows] = self._links[view]
        evidence.cues[rows, Cue.OBJECT_PATCHWORK] = matches.patchwork
        evidence.cues[rows, Cue.OBJECT_MARGINAL] = matches.marginal
        return matches


def _first_of_each(groups: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """Return the first `count` rows of each group, in their order."""
    firsts = [np.flatnonzero(groups == group)[:count] for group in np.unique(groups)]
    return np.sort(np.concatenate([np.empty(0, np.int64), *firsts]))
