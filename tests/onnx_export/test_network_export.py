"""The stage `network` in the usual export and in the layout of YOLOv8, on a small network with every operation."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from onnx_export.support import compiled, photograph

import edge_runtime
from edge_export import export
from edge_export.onnx_export import check, network
from edge_export.onnx_export.octaves import Octaves
from edge_runtime import EdgeError, NativeDetector
from edge_runtime.boxes import iou
from edge_runtime.cli import main
from edge_runtime.model.network import WEIGHTED, Layer, NetworkModel, Node
from edge_runtime.network.stage import NetworkStage
from edge_runtime.stages import Candidates

NODES = [
    Node("convolution", 16, 0, kernel=3, stride=2, activation="hard_swish"),
    Node("depthwise", 16, 1, kernel=3, stride=2, activation="relu"),
    Node("mean", 16, 2),
    Node("convolution", 16, 3, activation="hard_sigmoid"),
    Node("gate", 16, 2, 4),
    Node("convolution", 24, 5, kernel=3, stride=2, activation="relu"),
    Node("convolution", 24, 6, kernel=3, stride=2),
    Node("convolution", 24, 7, kernel=3, stride=2, activation="relu"),
    Node("convolution", 24, 7, 8),
    Node("output", 7, 8),
    Node("output", 7, 9),
]


@pytest.fixture(scope="module")
def model(full_model):
    rng = np.random.default_rng(0)
    layers = [Layer(Node("input", 4), np.full(4, 1 / 32, np.float32), np.full(4, 64, np.uint8))]
    for node in NODES:
        source, weighted = layers[node.source], []
        zero_point = 64 if node.activation in ("linear", "hard_swish") else 0
        scale = np.full(node.channels, 1 / 127 if node.activation == "hard_sigmoid" else 1 / 20, np.float32)
        if node.operation in WEIGHTED:
            inputs = 1 if node.operation == "depthwise" else source.node.channels
            weights = rng.integers(-20, 21, (node.channels, node.kernel, node.kernel, inputs)).astype(np.int8)
            step = np.full(node.channels, source.scale[0] / 9 / math.sqrt(weights[0].size), np.float32)
            weighted = [weights, (-int(source.zero_point[0]) * weights.sum((1, 2, 3))).astype(np.int32), step]
            scale, zero_point = (step, 0) if node.operation == "output" else (scale, zero_point)
        layers.append(Layer(node, scale, np.full(node.channels, zero_point, np.uint8), *weighted))
    held = NetworkModel(tuple(layers), (64.0, 96.0, 128.0), 200.0, 16.0, False, (0.4, 0.7, 0.1))
    return replace(full_model, stages=("network",), network=held, parts=None, scene=None, overlap=0.5003)


@pytest.mark.parametrize(
    ("size", "min_size", "fits_frame"),
    [((151, 103), 0, True), ((700, 333), 0, False), ((830, 410), 8, True), ((5, 90), 0, True), ((300, 20), 0, False)],
)
def test_the_graph_scores_the_native_cells_at_every_zoom_and_in_every_tile(model, size, min_size, fits_frame):
    held, frame = replace(model.network, fits_frame=fits_frame), photograph("astronaut", size)
    score = compiled(lambda image: network.score_cells(Octaves(image), held, 1, min_size), image=(np.uint8, 3))
    (boxes, logits), stage = score(frame), NetworkStage(held)
    with stage.scorer() as scorer:
        expected = stage.score_cells(scorer, frame, 1, min_size)
    assert logits.shape == expected.logits.shape
    assert np.abs(logits - expected.logits).mean() < 0.06  # about one step of the last map
    sides = np.tile(expected.xyxy[:, 2:] - expected.xyxy[:, :2], 2)
    assert np.median(np.abs(boxes - expected.xyxy) / sides) < 0.04


@pytest.mark.parametrize("counts", [(0, 0), (0, 9), (9, 0), (60, 300)])
def test_candidates_are_made_distinct_and_fused_as_natively(model, counts):
    rng, stage = np.random.default_rng(1), NetworkStage(model.network)
    corners = [rng.integers(0, 100, (count, 2)) for count in counts]
    boost, cells = (
        Candidates(
            np.hstack([low, low + rng.integers(30, 60, low.shape)]).astype(np.float32),
            rng.normal(-3, 3, (len(low), 3)).astype(np.float32),
        )
        for low in corners
    )
    inputs = dict.fromkeys("abcd", (np.float32, 2))
    fuse = compiled(lambda a, b, c, d: network.fuse(model.network, (a, b), network.distinct(c, d, 3)), **inputs)
    boxes, logits = fuse(boost.xyxy, boost.logits, cells.xyxy, cells.logits)
    expected = stage.fuse(boost, stage.distinct(cells, 200, 200))
    np.testing.assert_array_equal(boxes, expected.xyxy)
    np.testing.assert_allclose(logits, expected.logits, atol=1e-5)


@pytest.mark.parametrize("stages", [None, "boost,network"])
def test_the_usual_export_finds_about_what_the_model_does(model, tmp_path, stages):
    exported = export(model, tmp_path / "m.onnx", stages=stages)
    assert exported.stages == (("boost", "network") if stages else ("network",))
    frame = photograph("coffee", (210, 160))
    found, expected = (
        edge_runtime.load(exported).detect(frame, 0),
        NativeDetector(model).detect(frame, 0, stages=stages),
    )
    assert np.median(iou(expected.xyxy[:10], found.xyxy).max(axis=1)) > 0.9
    np.testing.assert_allclose(found.confidence[:3], expected.confidence[:3], atol=0.05)


def test_the_yolo_export_has_that_layout_and_runs_in_opencv(model, tmp_path, capsys):
    NativeDetector(model).save(tmp_path / "m.edge")
    path = tmp_path / "m.onnx"
    assert main(["export", str(tmp_path / "m.edge"), "-o", str(path), "--format", "yolo", "--size", "128x96"]) == 0
    assert "128x96" in capsys.readouterr().err
    frame, detector = photograph("coffee", (128, 96)), edge_runtime.load(path)
    assert detector.classes == model.classes
    found, stage = detector.detect(frame), NetworkStage(model.network)
    with stage.scorer() as scorer:
        cells = stage.score_cells(scorer, frame, 1, min_size=16)

    net = cv2.dnn.readNetFromONNX(str(path))
    net.setInput(cv2.dnn.blobFromImage(frame, 1 / 255, swapRB=True))
    output = net.forward()
    assert output.shape == (1, 4 + 3, 8 * 6 + 4 * 3)
    centres, sides = output[0, :2].T, output[0, 2:4].T
    assert np.median(iou(np.hstack([centres - sides / 2, centres + sides / 2]), cells.xyxy).diagonal()) > 0.85
    assert output[0, 4:].max() == pytest.approx(found.confidence[0], abs=1e-3)
    assert 0 < np.count_nonzero(output[0, 4:]) < output[0, 4:].size


@pytest.mark.parametrize(
    ("options", "message"), [({"size": "100x96"}, "multiples of 32"), ({"threshold": 0.5}, "takes no threshold")]
)
def test_what_the_yolo_layout_cannot_hold_is_refused(model, tmp_path, options, message):
    with pytest.raises(EdgeError, match=message):
        export(model, tmp_path / "m.onnx", format="yolo", **options)
    with pytest.raises(EdgeError, match="--stages network"):
        export("faces", tmp_path / "m.onnx", format="yolo")


def test_a_yolo_export_that_drifts_is_not_written(model, tmp_path, monkeypatch):
    monkeypatch.setattr(check, "SCORE_TOLERANCE", 1e-6)
    with pytest.raises(EdgeError, match="nothing was written"):
        export(model, tmp_path / "m.onnx", format="yolo")
    assert not list(tmp_path.iterdir())
