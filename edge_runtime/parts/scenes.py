"""The scene models at work: how well the surroundings of a box suit its class."""

from __future__ import annotations

import numpy as np

from edge_runtime.parts.evidence import Evidence
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import Matcher, gaussian_costs, position_keys
from edge_runtime.parts.model import CELL, SCENE_ZOOM, Cue, SceneModel
from edge_runtime.parts.pyramid import box_frames

SCENE_SLACK = 1  # cells that the scene's box may move from the object's
SAMPLES = 1  # beside the likeliest placement


class SceneJudge:
    """The scene stars of all classes, with one kind of tables. Thread-safe."""

    def __init__(self, model: SceneModel, generative: bool = False) -> None:
        self.matchers = {pair.class_id: Matcher(pair.star(generative)) for pair in model.stars}

    def examine(self, labeller: Labeller, evidence: Evidence, samples: int = SAMPLES) -> None:
        """Fill in the scene cues. The scene's root is drawn given the object's, through the linking Gaussian."""
        centres, steps = box_frames(evidence.xyxy)
        steps = steps * SCENE_ZOOM
        offsets = np.arange(-SCENE_SLACK, SCENE_SLACK + 1, dtype=np.float64) * CELL * SCENE_ZOOM
        costs = gaussian_costs(offsets, evidence.link[:, :, None]).astype(np.int32)
        link = -(costs[:, 0, :, None] + costs[:, 1, None, :])
        keys = position_keys(centres, steps)
        for class_id in self.matchers.keys() & set(evidence.class_id.tolist()):
            matcher, rows = self.matchers[class_id], np.flatnonzero(evidence.class_id == class_id)
            labels = matcher.windows(labeller, centres[rows], steps[rows], SCENE_SLACK)
            matches = matcher.match(labels, keys[rows], samples, link[rows])
            evidence.cues[rows, Cue.SCENE_PATCHWORK] = matches.patchwork
            evidence.cues[rows, Cue.SCENE_MARGINAL] = matches.marginal
