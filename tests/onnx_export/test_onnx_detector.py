import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
from onnx_export.support import CLASSES, assert_identical, photograph

import edge_runtime
from edge_export import evaluate, export, from_arrays
from edge_export.onnx_export.graph import Graph
from edge_runtime import EdgeError, GreyFrameWarning, ModelError, NativeDetector, Yuv420
from edge_runtime.cli import main
from edge_runtime.images import write_image
from edge_runtime.model.onnx_file import CHECKSUM_LENGTH, checksum


@pytest.mark.parametrize("size", [(320, 240), (641, 479), (900, 120), (120, 700), (90, 70), (3, 2)])
@pytest.mark.parametrize("threshold", [None, 0.0, 0.999])
def test_any_size_and_threshold_give_the_native_detections(exported_faces, faces, size, threshold):
    frame = photograph("astronaut", size)
    assert_identical(exported_faces.detect(frame, threshold), faces.detect(frame, threshold))


def test_a_threshold_below_the_files_own_finds_more(full_model, full_export, portrait):
    detector = edge_runtime.load(full_export, threads=2)
    found = detector.detect(portrait, 0.0)
    assert len(found) > len(detector.detect(portrait)) > 0
    assert_identical(found, NativeDetector(full_model).detect(portrait, 0.0))
    assert (detector.classes, detector.threshold, detector.provenance) == (CLASSES, 0.2, {"seed": 0})
    np.testing.assert_array_equal(detector.trained_on, full_model.trained_on)


@pytest.mark.filterwarnings("ignore::edge_runtime.GreyFrameWarning")
def test_every_form_of_frame(exported_faces, faces, portrait):
    grey = cv2.cvtColor(portrait, cv2.COLOR_BGR2GRAY)
    for frame in (grey, grey[:, :, None], np.dstack([portrait, grey]), portrait[:, ::-1], np.asfortranarray(portrait)):
        assert len(exported_faces.detect(frame))
        assert_identical(exported_faces.detect(frame), faces.detect(frame))
    luma, red, blue = cv2.split(cv2.cvtColor(portrait, cv2.COLOR_BGR2YCrCb))
    planes = Yuv420(luma, blue[::2, ::2], red[::2, ::2])
    np.testing.assert_allclose(exported_faces.detect(planes).xyxy[0], faces.detect(planes).xyxy[0], atol=5)
    assert not len(exported_faces.detect(portrait[:0]))


def test_a_model_that_needs_colour_warns_of_grey_frames(faces, portrait, tmp_path):
    detector = edge_runtime.load(export(replace(faces.model, needs_colour=True), tmp_path / "m.onnx", (8, 8)))
    with pytest.warns(GreyFrameWarning):
        detector.detect(portrait[:, :, 1])


def test_threads_and_copies_agree(exported_faces, faces, portrait):
    frames = [np.roll(portrait, 9 * turn, axis=1) for turn in range(6)]
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(pickle.loads(pickle.dumps(exported_faces)).detect, frames)
        for found, frame in zip(results, frames, strict=True):
            assert_identical(found, faces.detect(frame))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "best"}, "effort fixed at balanced"),
        ({"min_size": 20}, "export again with --min-size"),
        ({"stages": "boost,parts"}, "stages fixed at boost"),
        ({"regions": [[0, 0, 9, 9]]}, "whole frame"),
        ({"threshold": -1}, "probability"),
        ({"frame": np.zeros((9, 9, 3))}, "uint8"),
        ({"frame": np.broadcast_to(np.uint8(0), (10000, 10000))}, "limit of"),
    ],
)
def test_what_the_graph_cannot_do_is_refused(exported_faces, portrait, options, message):
    with pytest.raises(EdgeError, match=message):
        exported_faces.detect(**{"frame": portrait, **options})


def test_evaluation_is_the_same_as_native(faces_file, faces, portrait):
    frames = [portrait, photograph("astronaut", (400, 420))]
    data = from_arrays(frames, [faces.detect(frame).xyxy[:1] for frame in frames], [faces.classes] * 2)
    figures = evaluate(faces_file, data).to_dict()
    assert figures == evaluate(faces, data).to_dict()
    assert figures["mean_ap"] == 1


def test_detect_run_and_profile_take_an_export(faces_file, faces, portrait, tmp_path, capfd):
    write_image(tmp_path / "photo.png", portrait)
    expected = faces.detect(portrait).to_records(faces.classes)
    assert main(["detect", str(faces_file), str(tmp_path / "photo.png"), "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["detections"] == expected
    assert main(["run", str(faces_file), "--source", str(tmp_path), "--jsonl", "-"]) == 0
    assert json.loads(capfd.readouterr().out.splitlines()[0])["detections"][0]["xyxy"] == expected[0]["xyxy"]
    assert main(["profile", str(faces_file), "--source", str(tmp_path), "--seconds", "0.2", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["stages"]["onnxruntime"]["p50_ms"] > 0


def foreign(_):
    graph = Graph()
    return graph.model("other", {"y": (graph.input("image", np.float32, [1]) + 1, [1])}).SerializeToString()


def flipped(content):
    return content[:50_000] + bytes([content[50_000] ^ 1]) + content[50_001:]


def resealed(change):
    def edit(content):
        body = change(content[:-CHECKSUM_LENGTH])
        return body + checksum(body)

    return edit


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (foreign, "expected a file from"),
        (lambda content: b"", "cannot load it"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "cannot load it"),
        (lambda content: content[:-1], "damaged, cut short"),
        (lambda content: content[:1000], "damaged, cut short"),
        (flipped, "checksum"),
        (resealed(lambda body: body[:1000]), "cannot load it"),
        (resealed(lambda body: body.replace(b"format_version\x12\x012", b"format_version\x12\x019")), "newer"),
        (resealed(lambda body: body.replace(b"\x07classes", b"\x07glasses")), "metadata is damaged"),
    ],
)
def test_foreign_and_damaged_files_are_refused(faces_file, tmp_path, edit, message):
    (tmp_path / "bad.onnx").write_bytes(edit(faces_file.read_bytes()))
    with pytest.raises(ModelError, match=rf"bad\.onnx: .*{message}"):
        edge_runtime.load(tmp_path / "bad.onnx")


def test_the_file_of_maps_is_no_detector(full_export):
    with pytest.raises(ModelError, match="root posterior maps"):
        edge_runtime.load(full_export.parts_path)


def test_a_file_saved_again_by_onnx_still_loads(faces_file, faces, tmp_path):
    onnx.save(onnx.load(faces_file), tmp_path / "copy.onnx")
    assert edge_runtime.load(tmp_path / "copy.onnx").classes == faces.classes
