"""Files of format 1 must go on finding exactly what release 0.1.0 found with them, which detections.npz holds."""

from pathlib import Path

import numpy as np
import pytest

import edge_runtime

HERE = Path(__file__).parent
MODELS = {
    "faces": HERE / "faces.edge",
    "signs": HERE.parent / "signs-format-1.edge",
    "four_stages": HERE.parent / "deploy/four_stages.edge",
}
CASES = [(model, effort, "boost") for model in ("faces", "signs") for effort in ("fast", "balanced", "best")]
CASES += [("signs", "balanced", "all"), ("four_stages", "balanced", "all"), ("four_stages", "fast", "parts,scene")]


def frame_for(model, stored):
    if model != "faces":
        return stored["signs"]
    return pytest.importorskip("skimage.data").astronaut()[:, :, ::-1]


@pytest.mark.parametrize(("model", "effort", "stages"), CASES)
def test_a_format_1_model_finds_what_it_always_did(model, effort, stages):
    with np.load(HERE / "detections.npz") as stored:
        found = edge_runtime.load(MODELS[model]).detect(frame_for(model, stored), 0, effort=effort, stages=stages)
        rows = np.column_stack([found.xyxy, found.confidence, found.class_id.astype(np.float32)])
        assert len(rows)
        np.testing.assert_array_equal(rows, stored[f"{model} {effort} {stages}"])


def test_a_format_1_export_of_a_declared_size_finds_the_same_at_any_size_and_threshold():
    pytest.importorskip("onnxruntime")
    pytest.importorskip("onnx")
    with np.load(HERE / "detections.npz") as stored:
        found = edge_runtime.load(HERE / "signs.onnx").detect(stored["signs"], 0)
        native = edge_runtime.load(MODELS["signs"]).detect(stored["signs"], 0)
    assert found == native
    assert len(found) == 6
