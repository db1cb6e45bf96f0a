"""The boost stage from labelled pictures, step by step."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edge_export.data.dataset import Dataset
from edge_export.run import Run
from edge_runtime.model.boost import BoostModel

from ._tune import T
from .cascades import train_cascades
from .fusion import calibrate
from .pictures import load_pictures, working_scale
from .rejection import set_rejection
from .scanning import draft_model
from .shapes import cells_for, choose_shapes, class_boxes, log_aspects, picture_size
from .verifier import Design, train_verifier
from .views import Symmetry


def train_boost(fit: Dataset, held_back: Dataset, symmetry: Symmetry, run: Run) -> tuple[BoostModel, float]:
    """Return the stage, and the overlap at which its detections should suppress each other."""
    classes, scale = len(fit.classes), working_scale(fit)
    pictures, held_pictures = load_pictures(fit, scale, run), load_pictures(held_back, scale, run)
    shapes = choose_shapes(fit, symmetry.quarter_turns)
    working = [replace(shape, smallest=tuple(scale * size for size in shape.smallest)) for shape in shapes]
    cascades = train_cascades(pictures, working, classes, symmetry, run)
    cascades = set_rejection(cascades, working, classes, held_pictures, symmetry, run)
    verifier = train_verifier(pictures, cascades, classes, _design(fit, symmetry), symmetry, run)
    cascades = [
        replace(cascade, smallest=np.array(shape.smallest, np.float32))
        for cascade, shape in zip(cascades, shapes, strict=True)
    ]
    most_objects = int(np.quantile([len(sample.xyxy) for sample in fit.samples], 0.99))
    return calibrate(draft_model(cascades, classes, verifier, picture_size(fit)), held_back, most_objects, run)


def _design(fit: Dataset, symmetry: Symmetry) -> Design:
    aspect = 0.0 if symmetry.quarter_turns else float(np.median(log_aspects(class_boxes(fit))))
    return Design(*cells_for(aspect, T("VCELLS", 144), 4, 2), T("PLAN", ((32, 4, 2), (32, 3, 1), (64, 0, 1))), T("VROUNDS", 10))
