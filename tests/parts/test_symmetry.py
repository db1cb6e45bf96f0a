"""`--no-flip` and `--rotate` in the stages `parts` and `scene`."""

import cv2
import numpy as np
import pytest

from edge_export import train
from edge_export.data import from_arrays
from edge_export.evaluation.metrics import mean_ap
from edge_export.synthetic import background
from edge_runtime.parts.search import Search

ARROW = np.array([(0, 3), (3, 0), (3, 2), (8, 2), (8, 4), (3, 4), (3, 6)]) / (8, 6)  # points left


@pytest.fixture(autouse=True)
def short_refit(monkeypatch):
    monkeypatch.setattr("edge_export.parts.objects.FITTING_STEPS", (5,) * 7)
    monkeypatch.setattr("edge_export.parts.scenes.FITTING_STEPS", 6)


def arrows(names, seed, turns=0):
    rng, pictures, boxes = np.random.default_rng(seed), [], []
    for name in names:
        size = np.array([8, 6]) * rng.uniform(8, 10)
        outline = np.abs(ARROW - (name == "right", 0)) * size + rng.uniform(8, 120 - size)
        mask = np.ascontiguousarray(
            np.rot90(cv2.fillPoly(np.zeros((128, 128), np.uint8), [outline.astype(int)], 1), turns)
        )
        pictures.append(np.where(mask[..., None], 10, background(rng, (128, 128)) // 2 + 100).astype(np.uint8))
        x, y, width, height = cv2.boundingRect(mask)
        boxes.append([[x, y, x + width, y + height]])
    return from_arrays(pictures, boxes, [[name] for name in names], sorted(set(names)))


def scores(detector, dataset):
    """Mean AP with the refitted and the generative tables."""
    return [
        mean_ap([detector.detect(sample.read(), 0, search=search) for sample in dataset.samples], dataset)
        for search in (Search(), Search(tables="generative"))
    ]


def test_left_and_right_arrows_are_told_apart_without_mirroring():
    data = arrows(["left", "right"] * 8, 0)
    detector = train(data, stages="parts,scene", flip=False, rotate=False, threads=1, verbose=False)
    assert [view.class_id for view in detector.model.parts.views] == [0, 1]
    assert min(scores(detector, arrows(["left", "right"] * 4, 1))) > 0.95


def test_arrows_learned_one_way_up_are_found_turned():
    detector = train(arrows(["left"] * 12, 2), stages="parts,scene", flip=False, rotate=True, threads=1, verbose=False)
    for turns in (1, 2, 3):
        assert min(scores(detector, arrows(["left"] * 3, 3, turns))) > 0.95
