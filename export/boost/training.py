"""The boost stage from labelled pictures, step by step."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edge_export.augmentation import Symmetry
from edge_export.budget import Budget
from edge_export.data.dataset import Dataset
from edge_export.run import Run
from edge_runtime.model.boost import BoostModel

from .cascades import train_cascades
from .class_groups import group_classes
from .crops import Crops
from .design import VARIED_RECALL, choose_design, choose_searches
from .fusion import calibrate
from .rejection import set_rejection
from .scales import working_pictures, working_scale
from .scanning import draft_model
from .shapes import choose_shapes, picture_size
from .verifier import train_verifier


def train_boost(
    fit: Dataset, held_back: Dataset, crops: Crops, symmetry: Symmetry, budget: Budget | None, run: Run
) -> tuple[BoostModel, float]:
    """Return the stage, and the overlap at which its detections should suppress each other."""
    groups = group_classes(crops, fit, symmetry)
    classes, scale = len(fit.classes), working_scale(fit)
    pictures, held_pictures = working_pictures(fit, scale, run), working_pictures(held_back, scale, run)
    for search in choose_searches(fit, symmetry):
        shapes = choose_shapes(fit, groups, symmetry.rotate, search.box_cells)
        working = [replace(shape, smallest=tuple(scale * size for size in shape.smallest)) for shape in shapes]
        cascades = train_cascades(pictures, working, classes, search, symmetry, run)
        costs = search.false_window_costs
        cascades, recall = set_rejection(cascades, working, classes, held_pictures, symmetry, costs, run)
        if recall >= VARIED_RECALL:
            break
    design = choose_design(fit, groups, symmetry, recall, budget)
    verifier = train_verifier(pictures, cascades, classes, design, symmetry, budget, run)
    cascades = [
        replace(cascade, smallest=np.array(shape.smallest, np.float32))
        for cascade, shape in zip(cascades, shapes, strict=True)
    ]
    most_objects = int(np.quantile([len(sample.xyxy) for sample in fit.samples], 0.99))
    model = draft_model(cascades, classes, verifier, picture_size(fit), search.level_strides)
    return calibrate(model, held_back, most_objects, run)
