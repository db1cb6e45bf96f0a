"""Detectors in Ultralytics' layouts, as small graphs whose predictions are fixed and scaled by the picture's red."""

import json
import pickle

import numpy as np
import onnx
import pytest

import edge_runtime
from edge_export.onnx_export.graph import Graph
from edge_runtime import EdgeError, ModelError
from edge_runtime.cli import main
from edge_runtime.images import write_image

NAMES = {"names": "{0: 'cat', 1: 'dog'}"}
# Centre, size and two scores, in a 64x64 input. The second is a weaker copy of the first, and the last is faint.
ROWS = np.float32(
    [(20, 30, 20, 10, 0.9, 0.3), (21, 30, 20, 10, 0.8, 0), (60, 40, 20, 8, 0, 0.6), (9, 24, 4, 4, 0.1, 0)]
)
V8 = np.pad(ROWS, ((0, 80), (0, 0))).T
V5 = np.pad(np.insert(ROWS, 4, 1, axis=1), ((0, 248), (0, 0)))
END_TO_END = np.float32([(50, 36, 70, 44, 0.6, 1), (10, 25, 30, 35, 0.9, 0), (7, 22, 11, 26, 0.1, 0), (0,) * 6])
RED = np.full((100, 200, 3), (0, 0, 255), np.uint8)


def write_graph(path, output, metadata=NAMES, shape=(1, 3, 64, 64), dtype=np.float32):
    graph = Graph()
    first_plane = graph.input("images", dtype, shape).astype(np.float32)[:1, :1].reshape(-1).reduce("Max", 0)
    proto = graph.model("yolo", {"output0": ((first_plane > 0.9).astype(np.float32) * output[None], None)})
    onnx.helper.set_model_props(proto, metadata)
    onnx.save(proto, path / "yolo.onnx")
    return path / "yolo.onnx"


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("output", [V5, V8, END_TO_END], ids=["v5", "v8", "end to end"])
def test_boxes_come_back_through_the_letterbox(tmp_path, output, dtype):
    detector = edge_runtime.load(write_graph(tmp_path, output, dtype=dtype))
    found = detector.detect(RED)
    assert [detector.classes[index] for index in found.class_id] == ["cat", "dog"]
    np.testing.assert_allclose(found.xyxy, np.array([(10, 9, 30, 19), (50, 20, 64, 28)]) * 200 / 64, atol=1e-3)
    np.testing.assert_allclose(found.confidence, [0.9, 0.6])
    assert len(detector.detect(RED, 0)) == 3
    assert len(detector.detect(RED[:, :, ::-1])) == 0
    assert pickle.loads(pickle.dumps(detector)).detect(RED, classes="dog") == found[1]


def test_a_graph_of_any_size_is_padded_to_its_stride_only(tmp_path):
    metadata = NAMES | {"stride": "32"}
    found = edge_runtime.load(write_graph(tmp_path, V8, metadata, ("n", 3, "h", "w"))).detect(RED)
    np.testing.assert_allclose(found.xyxy[0], np.array([10, 25, 30, 35]) * 200 / 640, atol=1e-3)


@pytest.mark.parametrize("output", [V5, V8])
def test_classes_without_names_are_numbered(tmp_path, output):
    assert edge_runtime.load(write_graph(tmp_path, output, {})).classes == ("class0", "class1")


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        (np.zeros(1000), {}, r"output is \[1, 1000\]"),
        (np.zeros((197, 384)), {"metadata": {}}, "no class names"),
        (np.zeros((38, 84)), {}, "for 2 classes"),
        (V8, {"metadata": NAMES | {"task": "pose"}}, "pose"),
        (V8, {"metadata": {"names": "{"}}, "metadata is damaged"),
        (V8, {"shape": (1, 64, 64, 3)}, "its input is"),
        (V8, {"dtype": np.uint8}, "uint8"),
    ],
)
def test_other_graphs_are_refused_with_what_was_expected(tmp_path, output, options, message):
    with pytest.raises(ModelError, match=rf"{message}.*expected .*4 \+ classes"):
        edge_runtime.load(write_graph(tmp_path, output, **options))


@pytest.mark.parametrize("options", [{"effort": "best"}, {"stages": "boost"}, {"regions": [0, 0, 9, 9]}])
def test_what_a_yolo_cannot_do_is_refused(tmp_path, options):
    with pytest.raises(EdgeError):
        edge_runtime.load(write_graph(tmp_path, V8)).detect(RED, **options)


def test_detect_eval_run_and_profile_take_a_yolo(tmp_path, capsys):
    model, data = str(write_graph(tmp_path, V8)), tmp_path / "data"
    data.mkdir()
    write_image(data / "a.png", RED)
    assert main(["detect", model, str(data), "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["detections"]) == 2
    (data / "labels.csv").write_text("filename,class,xmin,ymin,xmax,ymax\na.png,cat,31,28,94,59\n")
    assert main(["eval", model, str(data), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ap"]["cat"] == 1
    assert main(["run", model, "--source", str(data), "--jsonl", "-"]) == 0
    assert main(["profile", model, "--source", str(data), "--seconds", "0.2", "--json"]) == 0
