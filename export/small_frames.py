"""How far a frame that is smaller than the training pictures is enlarged: only as far as the objects need."""

from __future__ import annotations

import math
from dataclasses import replace

import cv2
import numpy as np

from edge_runtime.detections import Detections
from edge_runtime.detector import NativeDetector
from edge_runtime.model import Model
from edge_runtime.stages import PROPOSERS

from .data import Dataset, Sample
from .evaluation.metrics import mean_ap
from .run import Run

ZOOMS = (1.0, 1.42, 2.0)  # each costs twice the last; past these, an object has too few pixels to be known
CAMERA_SIZES = (math.sqrt(640 * 480), math.sqrt(320 * 240))  # they are tried at these, and at half the pictures' size
LEAST_BOXES = 30  # fewer prove too little
ALLOWED_LOSS = 0.03  # in mean AP, against the largest zoom


def limit_enlargement(model: Model, held_back: Dataset, run: Run) -> Model:
    """Return the model with the least zoom that still finds the objects in reduced copies of `held_back`."""
    stages = tuple(name for name in model.stages if name in PROPOSERS)
    if not stages or held_back.box_counts().sum() < LEAST_BOXES:
        return model
    usual = getattr(model, stages[0]).picture_size
    reductions = {2, *(round(usual / size, 1) for size in CAMERA_SIZES if usual > 1.2 * size)}
    choices = [
        replace(model, **{name: replace(getattr(model, name), most_zoom=zoom) for name in stages}) for zoom in ZOOMS
    ]
    detectors = [NativeDetector(choice) for choice in choices]

    def detect(sample: Sample) -> list[list[Detections]]:
        pixels, found = sample.read(), []
        for reduction in sorted(reductions):
            size = np.maximum(np.array([sample.width, sample.height]) // reduction, 1).astype(int)
            small = np.asarray(cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA), np.uint8)
            scale = np.tile([sample.width, sample.height] / size, 2).astype(np.float32)
            own = (detector.detect(small, 0.02, stages=stages) for detector in detectors)
            found.append([replace(each, xyxy=each.xyxy * scale) for each in own])
        return found

    by_reduction = zip(*run.map(detect, held_back.samples, "trying small frames"), strict=True)
    aps = np.array([[mean_ap(found, held_back) for found in zip(*each, strict=True)] for each in by_reduction])
    return choices[int(np.argmax((aps >= aps[:, -1:] - ALLOWED_LOSS).all(axis=0)))]
