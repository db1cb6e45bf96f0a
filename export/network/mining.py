"""Hard example mining: finds where the network so far goes wrong, so that mosaics can be aimed there.

The int8 engine scans a pixel about fifty times as fast as PyTorch learns from it. With small objects, mosaics show too
little of the background for its rare look-alikes to turn up by chance.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from edge_export.run import Run
from edge_runtime.boxes import area, iou
from edge_runtime.model.network import Layer, NetworkModel
from edge_runtime.network.stage import NetworkStage
from edge_runtime.stages import EFFORTS

from .mosaics import MosaicMaker

SCANNED_PIXELS = 1.3e8  # of the network's input, in a round: more find rarer mistakes, and take time from learning
HARD_PLACES = 10_000  # drawn from the mistakes, each by the square of its size
FALSE_ALARM_WEIGHT = 3.0  # against a miss, since every object is aimed at in its turn anyway
FAINTEST_MISTAKE, SURE = 0.1, 0.7  # scores


def find_hard_places(layers: tuple[Layer, ...], mosaics: MosaicMaker, step: int, run: Run) -> NDArray[np.float32]:
    """Return (n, 5) places, as MosaicMaker takes them."""
    stage, rng = NetworkStage(NetworkModel(layers, (16.0,) * len(EFFORTS), 1, 1, True)), run.random("mining", step)
    indices = rng.permutation(list({picture: index for index, picture in enumerate(mosaics.pictures)}.values()))
    pictures = [mosaics.pictures[index] for index in indices]
    zooms = np.array([mosaics.zooms[picture] for picture in pictures]) * np.exp(rng.normal(0, 0.08, len(pictures)))
    inputs = np.cumsum(area(np.array([picture.window for picture in pictures], float)) * zooms**2)

    def mistakes(row: int) -> NDArray[np.float64]:
        sample, truth, pixels = pictures[row].sample, pictures[row].xyxy, pictures[row].pixels()
        with stage.scorer() as scorer:
            cells = stage.score_zooms(scorer, pixels, [zooms[row]], math.log(FAINTEST_MISTAKE))
        height, width = pixels.shape[:2]
        found = cells.select(FAINTEST_MISTAKE, 0.4, width, height)
        overlaps = iou(found.xyxy, truth) * (found.class_id[:, None] == sample.class_id)
        is_false = (overlaps.max(axis=1, initial=0) < 0.3) & np.array([*map(sample.labels, found.class_id)], bool)
        scores = ((overlaps > 0.5) * found.confidence[:, None]).max(axis=0, initial=0)
        is_shown = ~sample.difficult & (area(truth.clip(0, [width, height] * 2)) > area(truth) / 2)
        weights = np.r_[FALSE_ALARM_WEIGHT * found.confidence**2 * is_false, (SURE - scores).clip(0.01) ** 2 * is_shown]
        return np.column_stack([np.full(len(weights), indices[row]), np.vstack([found.xyxy, truth]), weights])

    places = np.concatenate(run.map(mistakes, range(max(int(np.searchsorted(inputs, SCANNED_PIXELS)), 1))))
    if not (total := places[:, -1].sum()):
        return np.empty((0, 5), np.float32)
    return places[rng.choice(len(places), HARD_PLACES, p=places[:, -1] / total), :-1].astype(np.float32)
