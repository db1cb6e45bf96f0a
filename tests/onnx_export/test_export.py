import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_export.support import CLASSES, assert_identical, photograph

import edge_runtime
from edge_export import export
from edge_export.onnx_export import exporting, posterior
from edge_export.onnx_export.check import same_detections
from edge_runtime import Detections, EdgeError, NativeDetector
from edge_runtime.cli import main
from edge_runtime.images import write_image
from edge_runtime.model.onnx_file import open_session
from edge_runtime.model.parts import Plane
from edge_runtime.native import kernels
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import Matcher, root_posterior_map

MANUAL = Path(__file__).parents[2] / "docs" / "onnx.md"


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props[:-1]}


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def test_the_files_are_standard_onnx(faces_file, full_export):
    for path in (faces_file, full_export.path, full_export.parts_path):
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert {node.domain for node in all_nodes(model.graph)} == {""}
        assert model.ir_version <= 10  # the most that onnxruntime 1.20 reads


def test_the_interface_is_pixels_in_and_boxes_out(faces_file, faces, full_export):
    session = open_session(faces_file.read_bytes(), 1)
    assert [(end.name, end.type, end.shape) for end in session.get_inputs()] == [
        ("image", "tensor(uint8)", [240, 320, 3])
    ]
    assert [end.name for end in session.get_outputs()] == ["xyxy", "confidence", "class_id"]
    assert metadata(faces_file)["threshold"] == faces.threshold
    assert faces_file.stat().st_size < 500_000
    assert metadata(full_export.path)["classes"] == list(CLASSES)


def test_the_manuals_example_runs_without_this_package(faces_file, faces, portrait, tmp_path):
    """PLAIN_ONNXRUNTIME_PYTHON may name another Python, such as one with the oldest onnxruntime."""
    example = re.search(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]
    assert len(example.splitlines()) <= 10
    (tmp_path / "faces.onnx").write_bytes(faces_file.read_bytes())
    write_image(tmp_path / "photo.png", portrait)
    script = "import sys; sys.modules.update(edge_runtime=None, edge_export=None, onnx=None)\n" + example
    python = os.environ.get("PLAIN_ONNXRUNTIME_PYTHON", sys.executable)
    done = subprocess.run([python, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    found = faces.detect(portrait)
    assert len(found) and not done.stderr
    assert done.stdout.splitlines() == [
        f"{faces.classes[0]} {confidence:.2f} {box}"
        for box, confidence in zip(found.xyxy, found.confidence, strict=True)
    ]


@pytest.mark.parametrize("size", [(320, 240), (701, 61), (45, 533), (1, 1)])
def test_the_graph_equals_boost_and_context_at_the_default_threshold(full_model, full_export, size):
    session, native = open_session(full_export.path.read_bytes(), 1), NativeDetector(full_model)
    for frame in (photograph("coffee", size), np.zeros((*size[::-1], 3), np.uint8)):
        assert_identical(Detections(*session.run(None, {"image": frame})), native.detect(frame))


def test_export_says_what_stays_native(full_export):
    assert full_export.stages == ("boost", "context") and full_export.compared > 20
    assert "parts and scene" in full_export.notes[0] and "--stages boost,context" in full_export.notes[0]
    assert full_export.parts_path.name == "full.parts.onnx"


def test_context_that_is_off_by_default_is_left_out(full_model, tmp_path):
    model = replace(full_model, stages=("boost",), parts=None, scene=None)
    exported = export(NativeDetector(model), tmp_path / "m.onnx", "64x48")
    assert exported.stages == ("boost",) and exported.parts_path is None
    assert "adds the others" in exported.notes[0]


def test_root_posterior_maps_agree_on_a_photographs_labels(full_model, full_export):
    facts, session = metadata(full_export.parts_path), open_session(full_export.parts_path.read_bytes(), 1)
    labeller = Labeller(kernels("detect").Image(photograph("coffee", (200, 150))), full_model.scene.surfaces)

    def labels(planes):
        return labeller.windows(np.array([[-8.0, -8.0]]), np.array([1.5]), (56, 72), tuple(planes))[0]

    inputs = {name: labels(Plane[plane.upper()] for plane in own["planes"]) for name, own in facts["inputs"].items()}
    stars = [pair.refitted for pair in (*full_model.parts.views, *full_model.scene.stars)]
    assert list(facts["outputs"]) == ["view_0", "view_1", "view_2", "scene_0", "scene_2"]
    for found, star in zip(session.run(list(facts["outputs"]), inputs), stars, strict=True):
        np.testing.assert_array_equal(found, root_posterior_map(star, labels(Matcher(star).planes)), strict=True)


def test_a_model_without_boost_exports_only_its_maps(full_model, tmp_path):
    model = replace(full_model, stages=("parts",), boost=None, context=None, scene=None)
    with pytest.raises(EdgeError, match="no stage 'boost'"):
        export(model, tmp_path / "m.onnx")
    export(model, tmp_path / "m.parts.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["m.parts.onnx"]
    assert list(metadata(tmp_path / "m.parts.onnx")["inputs"]) == ["object_labels"]


@pytest.mark.parametrize("broken", ["detector", "maps"])
def test_a_graph_that_drifts_replaces_nothing(full_model, tmp_path, monkeypatch, broken):
    if broken == "detector":
        monkeypatch.setattr(exporting, "propagate_labels", lambda rescoring, boxes, logits: logits)
    else:
        monkeypatch.setattr(posterior, "_log_add", lambda first, second: first.maximum(second))
    (tmp_path / "m.onnx").write_bytes(b"old")
    with pytest.raises(EdgeError, match="nothing was written"):
        export(full_model, tmp_path / "m.onnx", (64, 48))
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"m.onnx": b"old"}


@pytest.mark.parametrize(
    ("change", "is_same"),
    [
        ({"xyxy": 0.9, "confidence": 0.009}, True),
        ({"xyxy": 1.1}, False),
        ({"confidence": 0.02}, False),
        ({"class_id": 1}, False),
    ],
)
def test_the_check_has_the_stated_tolerances(change, is_same):
    found = Detections(np.array([[0, 0, 9, 9], [20, 0, 29, 9.0]]), np.array([0.8, 0.8]), np.array([0, 0]))
    other = replace(found, **{name: getattr(found, name) + step for name, step in change.items()})
    assert same_detections(found, other[::-1]) == is_same
    assert not same_detections(found, found[:1])


def test_the_command_fixes_its_options_in_the_graph(faces, portrait, tmp_path, capsys):
    path, picture = tmp_path / "new folder" / "fäce.ONNX", tmp_path / "mine.png"
    write_image(picture, portrait)
    options = ["--size", "320X240", "--effort", "fast", "--min-size", "50", "--threshold", "0.01", "--check", picture]
    assert main(map(str, ["export", "faces", "-o", path, *options])) == 0
    assert "same as native" in capsys.readouterr().out
    expected = faces.detect(portrait, 0.01, 50, "fast")
    assert len(expected)
    assert_identical(edge_runtime.load(path).detect(portrait), expected)


def test_the_same_model_gives_the_same_bytes(faces, faces_file, tmp_path):
    assert Path(export(faces, tmp_path / "again.onnx", "320x240")).read_bytes() == faces_file.read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--size", "640"], "such as 640x480"),
        (["--size", "0x480"], "such as 640x480"),
        (["--size", "640x480x3"], "such as 640x480"),
        (["--size", "30000x30000"], "megapixels"),
        (["--threshold", "2"], "probability"),
        (["--stages", "boost,parts"], "no stage 'parts'"),
        (["--check", "absent.jpg"], "absent.jpg"),
        (["-o", "m.edge"], "ends in .onnx"),
        (["-o", "m.parts.onnx"], "no parts or scenes"),
    ],
)
def test_mistakes_get_one_message_and_no_file(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["export", "faces", *([] if "-o" in options else ["-o", "m.onnx"]), *options]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_export_cannot_be_exported(faces_file, tmp_path):
    with pytest.raises(EdgeError, match=r"needs an \.edge model"):
        export(faces_file, tmp_path / "m.onnx")
