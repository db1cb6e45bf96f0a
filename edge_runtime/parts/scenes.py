"""The scene models at work: how well the surroundings of a box suit its class."""

from __future__ import annotations

import numpy as np

from edge_runtime.model.parts import LABEL_CELL, SCENE_ZOOM, Cue, SceneModel
from edge_runtime.parts.ensemble import Ensemble
from edge_runtime.parts.evidence import Evidence
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import gaussian_costs
from edge_runtime.parts.pyramid import box_frames

SCENE_SLACK = 1  # cells that the scene's box may move from the object's
SAMPLES = 1  # beside the likeliest placement

_ROOT_OFFSETS = np.arange(-SCENE_SLACK, SCENE_SLACK + 1, dtype=np.float64) * LABEL_CELL * SCENE_ZOOM  # model pixels


class SceneScorer:
    """The scene stars of all classes, with one kind of tables. Thread-safe."""

    def __init__(self, model: SceneModel, generative: bool, back_end: str | None, threads: int) -> None:
        stars = [pair.star(generative) for pair in model.stars]
        self._ensemble = Ensemble(stars, back_end, threads) if stars else None
        self._class_id = np.array([pair.class_id for pair in model.stars], np.int64)

    def examine(self, labeller: Labeller, evidence: Evidence, samples: int = SAMPLES) -> None:
        """Fill in the scene cues. The scene's root is drawn given the object's, through the linking Gaussian."""
        if self._ensemble is None:
            return
        centres, steps = box_frames(evidence.xyxy)
        costs = gaussian_costs(_ROOT_OFFSETS, evidence.link[:, :, None]).astype(np.int32)
        link = -(costs[:, 0, :, None] + costs[:, 1, None, :])
        tried = evidence.class_id[:, None] == self._class_id
        stars, matches = self._ensemble.match(labeller, tried, centres, steps * SCENE_ZOOM, SCENE_SLACK, samples, link)
        evidence.cues[:, Cue.SCENE_PATCHWORK] = np.where(stars < 0, 0, matches.patchwork)
        evidence.cues[:, Cue.SCENE_MARGINAL] = matches.marginal
