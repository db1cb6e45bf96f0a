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
from .glances import take_glances
from .kinship import group_classes
from .pictures import load_pictures, working_scale
from .rejection import set_rejection
from .scanning import draft_model
from .shapes import cells_for, choose_shapes, class_boxes, log_aspects, picture_size
from .symmetry import choose_symmetry
from .verifier import Design, train_verifier
from .views import Symmetry


def train_boost(
    fit: Dataset, held_back: Dataset, rotate: bool | None, flip: bool | None, run: Run
) -> tuple[BoostModel, float, Symmetry]:
    """Return the stage, the overlap at which its detections should suppress each other, and the copies it learned."""
    glances = take_glances(fit, run)
    symmetry = choose_symmetry(glances, take_glances(held_back, run), rotate, flip, run)
    groups = group_classes(glances, fit.box_counts(), symmetry)
    classes, scale = len(fit.classes), working_scale(fit)
    pictures, held_pictures = load_pictures(fit, scale, run), load_pictures(held_back, scale, run)
    shapes = choose_shapes(fit, groups, symmetry.rotate)
    working = [replace(shape, smallest=tuple(scale * size for size in shape.smallest)) for shape in shapes]
    cascades = train_cascades(pictures, working, classes, symmetry, run)
    cascades = set_rejection(cascades, working, classes, held_pictures, symmetry, run)
    verifier = train_verifier(pictures, cascades, classes, _design(fit, symmetry), symmetry, run)
    cascades = [
        replace(cascade, smallest=np.array(shape.smallest, np.float32))
        for cascade, shape in zip(cascades, shapes, strict=True)
    ]
    most_objects = int(np.quantile([len(sample.xyxy) for sample in fit.samples], 0.99))
    model = draft_model(cascades, classes, verifier, picture_size(fit))
    return *calibrate(model, held_back, most_objects, run), symmetry


def _design(fit: Dataset, symmetry: Symmetry) -> Design:
    aspect = 0.0 if symmetry.rotate else float(np.median(log_aspects(class_boxes(fit))))
    return Design(*cells_for(aspect, T("VCELLS", 144), 4, 2), T("PLAN", ((32, 4, 2), (32, 3, 1), (64, 0, 1))), T("VROUNDS", 10))
