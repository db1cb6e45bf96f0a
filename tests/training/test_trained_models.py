"""What the demo's model and the bundled one find."""

import cv2
import numpy as np
import pytest
import skimage.data

import edge_runtime
from edge_export import synthetic
from edge_export.data import load_dataset
from edge_export.evaluation.metrics import mean_ap
from edge_runtime.boxes import iou

PLACES = {
    "left": (0, 90, 60, 150),
    "right": (260, 90, 320, 150),
    "top": (130, 0, 190, 60),
    "bottom": (130, 180, 190, 240),
    "a quarter past the left": (-15, 90, 45, 150),
    "a quarter past the right": (275, 90, 335, 150),
    "a quarter past the top": (130, -15, 190, 45),
    "a quarter past the bottom": (130, 195, 190, 255),
    "filling the height": (40, 0, 280, 240),
}


def assert_found(detector, frame, name, box):
    found, visible = detector.detect(frame), np.clip(box, 0, frame.shape[1::-1] * 2)
    assert [detector.classes[class_id] for class_id in found.class_id] == [name]
    assert iou(found.xyxy, visible[None]) > 0.6


@pytest.mark.parametrize("place", PLACES)
def test_objects_at_the_edges(shapes_model, place):
    frame, box = synthetic.background(np.random.default_rng(0)), np.array(PLACES[place], float)
    synthetic.draw_sign(frame, "ring", box, [20, 40, 150])
    assert_found(edge_runtime.NativeDetector(shapes_model), frame, "ring", box)


@pytest.mark.parametrize("name", synthetic.CLASSES)
@pytest.mark.parametrize("side", [50, 100, 333])
def test_an_object_that_fills_the_frame(shapes_model, name, side):
    frame, box = np.full((side, side, 3), 140, np.uint8), np.array([0, 0, side, side], float)
    synthetic.draw_sign(frame, name, box, [20, 40, 150])
    assert_found(edge_runtime.NativeDetector(shapes_model), frame, name, box)


def test_faces_in_a_photograph_in_colour_and_in_grey():
    photo, face = np.ascontiguousarray(skimage.data.astronaut()[..., ::-1]), np.array([170.0, 35, 280, 180])
    for frame in (photo, cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)):
        assert iou(edge_runtime.load("faces").detect(frame).xyxy[:1], face[None]) > 0.6
    assert len(edge_runtime.load("faces").detect(photo)) == 1


def test_the_bundled_model_keeps_its_accuracy(shared):
    test, detector = load_dataset(shared / "data" / "faces", purpose="eval"), edge_runtime.load("faces")
    assert mean_ap([detector.detect(sample.read(), 0.0) for sample in test.samples], test) >= 0.92
