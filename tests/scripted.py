"""A detector whose results a test dictates."""

from itertools import count

import numpy as np

from edge_runtime import Detections, Detector


class Scripted(Detector):
    """`script(n)` gives the (class, x0, y0, x1, y1, confidence) rows of the n-th frame that it is shown."""

    threshold, stages, back_end = 0.5, ("boost",), "script"

    def __init__(self, classes, script, trained_on=(), provenance=None):
        self.classes, self.trained_on, self.provenance = classes, trained_on, provenance or {}
        self.class_thresholds, self._script, self._calls = {}, script, count()

    def find(self, frame, request):
        rows = self._script(next(self._calls))
        values = np.array([row[1:] for row in rows], np.float32).reshape(-1, 5)
        found = Detections(
            values[:, :4], values[:, 4], np.array([self.classes.index(row[0]) for row in rows], np.int64)
        )
        return found[found.confidence >= request.threshold]

    def choose_stages(self, names):
        return self.stages

    def size_range(self, *_):
        return 0, 0
