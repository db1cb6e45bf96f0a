from dataclasses import replace

import cv2
import numpy as np
import pytest
from context.scenes import make_context, random_boxes, random_context

import edge_runtime
from edge_export.synthetic import make_dataset
from edge_runtime.context import explain
from edge_runtime.context.labelling import METHODS
from edge_runtime.context.stage import MOST_BOXES, ContextStage, GivenBoxes
from edge_runtime.detector import NativeDetector
from edge_runtime.errors import EdgeError, ModelError
from edge_runtime.frames import Yuv420


@pytest.fixture(scope="module")
def samples():
    return make_dataset(8, seed=11).samples


@pytest.fixture(scope="module")
def swayed(shapes_model):
    """A detector whose context has strong opinions."""
    return NativeDetector(replace(shapes_model, context=random_context(np.random.default_rng(0), 3)))


@pytest.mark.parametrize("has_context", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_true_boxes_get_their_labels_in_their_order(shapes_model, samples, method, has_context):
    detector = NativeDetector(shapes_model if has_context else replace(shapes_model, stages=("boost",), context=None))
    for sample in samples:
        labelled = detector.classify(sample.read(), sample.xyxy, method)
        np.testing.assert_array_equal(labelled.xyxy, sample.xyxy)
        np.testing.assert_array_equal(labelled.class_id, sample.class_id)
        np.testing.assert_array_equal(labelled.confidence, labelled.data["probabilities"].max(axis=1))
        assert (labelled.confidence > 0.5).all() and (labelled.data["probabilities"] > 0).all()


@pytest.mark.parametrize("neighbors", [None, 2])
@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_the_boxes_does_not_matter(swayed, samples, method, neighbors):
    rng = np.random.default_rng(1)
    boxes = random_boxes(rng, 20)[[*range(20), 3, 3, 7]]
    order = rng.permutation(len(boxes))
    for frame in (samples[0].read(), np.full((240, 320), 90, np.uint8)):  # on the blank one, every box ties
        first, second = (swayed.classify(frame, each, method, neighbors) for each in (boxes, boxes[order]))
        assert first[order] == second
        np.testing.assert_array_equal(first.data["probabilities"][order], second.data["probabilities"])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "boxes",
    [[], [10, 10, 50, 50], [[0, 5, 320, 6], [7, 0, 7.01, 240], [-1e5, -1e5, 1e5, 1e5], [300, 200, 900, 900]]],
    ids=["none", "one", "odd shapes"],
)
def test_any_boxes_give_normalised_results(swayed, samples, boxes, method):
    labelled = swayed.classify(samples[0].read(), boxes, method)
    assert len(labelled) == np.size(boxes) // 4
    assert (labelled.xyxy >= 0).all() and (labelled.xyxy <= [320, 240, 320, 240]).all()
    assert (labelled.confidence.dtype, labelled.class_id.dtype) == (np.float32, np.int64)
    np.testing.assert_allclose(labelled.data["probabilities"].sum(axis=1), 1, rtol=1e-6)


def test_a_box_with_no_area_in_the_frame_gets_no_opinion_and_gives_none(swayed, samples):
    frame, boxes = samples[0].read(), random_boxes(np.random.default_rng(2), 5)
    labelled = swayed.classify(frame, [[400, 0, 500, 50], [9, 9, 9, 30], *boxes])
    np.testing.assert_allclose(labelled.data["probabilities"][:2], 1 / 3)
    assert labelled[2:] == swayed.classify(frame, boxes)
    np.testing.assert_allclose(swayed.classify(frame[:0], boxes).confidence, 1 / 3)


def test_every_form_of_frame_is_labelled_alike(shapes_model, samples):
    sample, detector = max(samples, key=lambda each: len(each.xyxy)), NativeDetector(shapes_model)
    y, v, u = cv2.split(cv2.cvtColor(sample.read(), cv2.COLOR_BGR2YCrCb))
    for frame in (Yuv420(y, u[::2, ::2], v[::2, ::2]), cv2.cvtColor(sample.read(), cv2.COLOR_BGR2BGRA), y):
        np.testing.assert_array_equal(detector.classify(frame, sample.xyxy).class_id, sample.class_id)


def test_one_class_is_certain():
    labelled = edge_runtime.load("faces").classify(np.zeros((50, 50, 3), np.uint8), [[0, 0, 9, 9], [5, 5, 30, 30]])
    assert labelled.class_id.tolist() == [0, 0] and labelled.confidence.tolist() == [1, 1]


def test_a_change_of_label_names_the_boxes_behind_it(shapes_model):
    context = make_context([[0.05, 0.9, 0.05], [0.4, 0.3, 0.3], [0.3, 0.3, 0.4]])
    given = GivenBoxes.of(np.array([[90, 0, 99, 9], [0, 0, 0, 0], [0, 0, 9, 9]], np.float32), 100, 100)
    alone = np.array([[0.98, 0.01, 0.01], [0.1, 0.4, 0.5]])  # from left to right
    stage = ContextStage(replace(shapes_model, context=context))
    labelled = stage.label(given, alone, "ranked")
    assert labelled.data["changed_by"][:, 0].tolist() == [2, -1, -1]
    assert labelled.data["fixed_at"].tolist() == [1, -1, 0]
    assert explain(labelled, shapes_model.classes) == ["box 0: cross -> triangle, because of ring (box 2)"]
    assert explain(stage.label(given, alone, "none"), shapes_model.classes) == []
    with pytest.raises(EdgeError, match="whole result"):
        explain(labelled[:1], shapes_model.classes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "best"}, "none, ranked, ranked-literal, joint"),
        ({"neighbors": -1}, "neighbors"),
        ({"neighbors": 1.5}, "neighbors"),
        ({"xyxy": [[0, 0, 9, 9], [50, 50, 20, 20]]}, "box 1 .* ends before it starts"),
        ({"xyxy": [[0, 0, np.nan, 9]]}, "finite"),
        ({"xyxy": np.ones((MOST_BOXES + 1, 4))}, "limit"),
        ({"frame": None}, "frame"),
    ],
)
def test_mistakes_are_named(swayed, samples, arguments, message):
    with pytest.raises(EdgeError, match=message):
        swayed.classify(**{"frame": samples[0].read(), "xyxy": [[0, 0, 9, 9]]} | arguments)


def test_detect_finds_the_same_clear_objects_with_context(shapes_model, samples):
    detector = NativeDetector(shapes_model)
    for sample in samples:
        plain, found = (detector.detect(sample.read(), stages=stages) for stages in ("boost", "boost,context"))
        assert sorted(found.class_id.tolist()) == sorted(sample.class_id.tolist())
        before = 1 / (1 + np.exp(-found.data["logit_alone"]))
        np.testing.assert_allclose(np.sort(before), np.sort(plain.confidence[: len(found)]), rtol=1e-5)


def test_a_stage_for_other_classes_is_refused(shapes_model):
    with pytest.raises(ModelError, match="other classes"):
        replace(shapes_model, context=make_context(np.full((4, 4), 0.25)))
    with pytest.raises(ModelError, match="cooccurrence"):
        make_context(np.eye(3))
