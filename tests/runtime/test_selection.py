"""Which detections `detect` reports: crowds, one box an object, thresholds by class, classes and sizes."""

import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

import edge_runtime
from edge_runtime import Detections, EdgeError, NativeDetector
from edge_runtime.boxes import area, intersection, iou
from edge_runtime.cli import main
from edge_runtime.images import write_image
from edge_runtime.stages import Candidates

LIMITS = np.array([[0.7003, 0.4503, 1], [0.4503, 1, 1], [1, 1, 0.7003]], np.float32)


@pytest.fixture(scope="module")
def signs(shapes_model):
    """A detector, and a frame in which it finds several classes."""
    from edge_export.synthetic import scene

    rng = np.random.default_rng(3)
    return NativeDetector(shapes_model), np.hstack([scene(rng, (320, 240))[0] for _ in range(8)])


def selected(rows, threshold=0.1):
    boxes, logits = (np.array(column, np.float32) for column in zip(*rows, strict=True))
    return Candidates(boxes, logits).select(threshold, 0.45, 400, 400, LIMITS)


@pytest.mark.parametrize("columns", [16, 50])
def test_a_crowd_is_found_whole(columns):
    face = pytest.importorskip("skimage.data").astronaut()[60:190, 170:280, ::-1]
    rows = columns * 4 // 5
    crowd = np.tile(cv2.resize(face, (40, 48), interpolation=cv2.INTER_AREA), (rows, columns, 1))
    assert 0.97 <= len(edge_runtime.load("faces").detect(crowd)) / (rows * columns) <= 1.01


def test_an_object_has_one_class_unless_the_classes_coincide_in_training():
    rows = [((10, 10, 60, 60), (3, 2, 1)), ((12, 12, 62, 62), (-9, 2.5, -9))]
    assert selected(rows).class_id.tolist() == [0, 2]
    everything = selected(rows, 0)
    assert everything.class_id.tolist() == [0, 2, 1]
    assert everything.confidence[2] < 0.09


@pytest.mark.parametrize(("logits", "count"), [((2, -9, -9), 2), ((-9, 2, -9), 3)])
def test_a_nested_box_is_the_same_object_unless_its_class_nests_or_it_is_far_smaller(logits, count):
    assert len(selected([((0, 0, 100, 100), logits), ((20, 20, 70, 70), logits), ((80, 80, 99, 99), logits)])) == count


def test_duplicates_are_those_of_a_plain_greedy_search():
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 300, (600, 2))
    boxes = np.hstack([corners, corners + rng.integers(8, 100, (600, 2))]).astype(np.float32)
    candidates = Candidates(boxes, rng.normal(0, 2, (600, 3)).astype(np.float32))
    ranked, kept = candidates.select(0.1, 0.45, 400, 400), []
    boxes, ids = ranked.xyxy, ranked.class_id
    sides = boxes[:, 2:] - boxes[:, :2]
    is_like = (sides[:, None] <= 3 * sides).all(axis=2)
    inside = intersection(boxes, boxes) / np.minimum.outer(area(boxes), area(boxes)) * (is_like & is_like.T)
    conflicts = np.where(ids[:, None] == ids, inside, iou(boxes, boxes)) > LIMITS[ids][:, ids]
    for row in range(len(ranked)):
        kept += [] if conflicts[row, kept].any() else [row]
    assert len(kept) < 0.8 * len(ranked)
    assert candidates.select(0.1, 0.45, 400, 400, LIMITS) == ranked[kept]


def test_detections_of_several_calls_are_suppressed_together(shapes_model):
    detector = NativeDetector(replace(shapes_model, duplicate_limits=LIMITS))
    boxes = np.array([(0, 0, 50, 50), (1, 1, 51, 51), (2, 2, 52, 52), (90, 90, 99, 99)], np.float32)
    found = Detections(boxes, np.array([0.5, 0.9, 0.6, 0.01], np.float32), np.array([0, 0, 1, 1]))
    assert detector.suppress(found, 100, 100) == found[[1, 3]]


def test_limits_are_learned_from_the_boxes_that_coincide_or_nest():
    from edge_export import from_arrays
    from edge_export.duplicates import learn_duplicate_limits

    boxes = [(0, 0, 40, 40), (1, 1, 40, 40), (50, 50, 90, 90), (55, 55, 80, 80), (50, 0, 90, 40)]
    names = ["a", "b", "c", "c", "a"]
    dataset = from_arrays([np.zeros((100, 100, 3), np.uint8)] * 3, [np.array(boxes)] * 3, [names] * 3)
    expected = [[0.75, 1, 0.45], [1, 0.75, 0.45], [0.45, 0.45, 1]]
    np.testing.assert_allclose(learn_duplicate_limits(dataset), expected, atol=1e-3)


def test_classes_sizes_and_thresholds_by_class_filter_the_whole_result(signs):
    detector, frame = signs
    every, (first, second, _) = detector.detect(frame, 0), detector.classes
    usual = every[every.confidence >= detector.threshold]
    assert len(set(usual.class_id)) == 3
    assert detector.detect(frame, classes=f"{first}, {second}") == usual[usual.class_id < 2]
    assert detector.detect(frame, classes=[]) == Detections.empty()
    size = float(np.median(np.sqrt(area(usual.xyxy)))) + 0.01
    assert detector.detect(frame, max_size=size) == usual[area(usual.xyxy) <= size**2]
    lowest = np.array([0, 1, detector.threshold])
    assert detector.detect(frame, {first: 0, second: 1}) == every[every.confidence >= lowest[every.class_id]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "cat"}, "no class 'cat'"),
        ({"threshold": {"cat": 0.5}}, "no class 'cat'"),
        ({"threshold": {"ring": 2}}, "probability"),
        ({"max_size": 20, "min_size": 30}, "30 or more"),
    ],
)
def test_impossible_choices_are_refused(signs, options, message):
    with pytest.raises(EdgeError, match=message):
        signs[0].detect(signs[1], **options)


def test_thresholds_by_class_are_saved(signs, tmp_path):
    detector = NativeDetector(signs[0].model)
    detector.class_thresholds["ring"] = 0.0
    detector.save(tmp_path / "m.edge")
    for copy in (edge_runtime.load(tmp_path / "m.edge"), pickle.loads(pickle.dumps(detector))):
        assert copy.thresholds()[copy.classes.index("ring")] == 0
        assert copy.detect(signs[1]) == signs[0].detect(signs[1], {"ring": 0})


def test_the_command_takes_classes_sizes_and_thresholds(signs, tmp_path, capsys):
    detector, frame = signs
    detector.save(tmp_path / "m.edge")
    write_image(tmp_path / "a.png", frame)
    options = ["--classes", "ring", "--threshold", "ring=0.01", "--max-size", "70", "--json"]
    assert main(["detect", str(tmp_path / "m.edge"), str(tmp_path / "a.png"), *options]) == 0
    expected = detector.detect(frame, 0.01, classes="ring", max_size=70).to_records(detector.classes)
    assert json.loads(capsys.readouterr().out)["detections"] == expected != []


def test_supervision_annotates_and_zones_the_detections(signs):
    sv = pytest.importorskip("supervision")
    detector, frame = signs
    found = detector.detect(frame)[:5]
    theirs = found.to_supervision()
    assert theirs.data["class_name"].tolist() == [detector.classes[index] for index in found.class_id]
    for annotator in (sv.BoxAnnotator(), sv.LabelAnnotator()):
        assert (annotator.annotate(frame.copy(), theirs) != frame).any()
    zone = sv.PolygonZone(np.array([(0, 0), (640, 0), (640, 300), (0, 300)]))
    assert zone.trigger(theirs).tolist() == (found.xyxy[:, ::2].mean(axis=1) < 640).tolist()
    assert len(detector.detect(frame[:0]).to_supervision()) == 0


def test_the_tracker_for_supervision_follows_the_detections(signs):
    tracker, (detector, frame) = pytest.importorskip("trackers").ByteTrackTracker(), signs
    for shift in range(0, 8, 2):
        tracked = tracker.update(detector.detect(frame[:, shift:], 0.8).to_supervision())
    assert len(set(tracked.tracker_id) - {-1}) == len(tracked.data["class_name"]) > 3
