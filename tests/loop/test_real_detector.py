"""The loop around a trained model, where the other tests use a stand-in."""

import json

import cv2
import numpy as np
import pytest
from loop.support import Replay, read_lines, run_loop

from edge_export import synthetic
from edge_runtime import NativeDetector
from edge_runtime.boxes import iou
from edge_runtime.cli import main
from edge_runtime.loop import Line

GROUND = cv2.resize(np.random.default_rng(0).integers(90, 170, (6, 8, 3), np.uint8), (640, 480))
NOISE = np.random.default_rng(1).integers(0, 8, (540, 640, 3), np.uint8)


class Counted(NativeDetector):
    whole = partial = 0

    def detect(self, *arguments, **options):
        self.partial += options["regions"] is not None
        self.whole += options["regions"] is None
        return super().detect(*arguments, **options)


def signs(*places, noise=0):
    image = GROUND.copy()
    for name, x, y in places:
        synthetic.draw_sign(image, name, np.array([x, y, x + 56, y + 56], float), [20, 40, 180])
    return image + NOISE[7 * noise % 60 :][:480]


def default_and_full(model, images):
    """Return the default loop's detector, and both modes' detections."""
    detector = Counted(model)
    runs = (
        run_loop(Replay(images), detector, stages=("boost",)),
        run_loop(Replay(images), NativeDetector(model), full_scan=True, stages=("boost",)),
    )
    return detector, *([result.detections for result in results] for _, results in runs)


def test_partial_scans_agree_with_full_ones_as_an_object_passes_others(shapes_model):
    standing = [("ring", 300, 150), ("cross", 80, 380)]
    images = [signs(*standing, ("triangle", 9 * n - 60, 212), noise=n) for n in range(85)]
    detector, default, full = default_and_full(shapes_model, images)
    assert detector.whole <= 4 and detector.partial > 50
    pairs = [
        (iou(a.xyxy, b.xyxy) > 0.7) & (a.class_id[:, None] == b.class_id) for a, b in zip(full, default, strict=True)
    ]
    assert sum(map(len, full)) > 200
    assert np.concatenate([same.any(axis=1) for same in pairs]).mean() >= 0.98
    assert np.concatenate([same.any(axis=0) for same in pairs]).mean() >= 0.98
    assert all((np.diff(found.confidence) <= 0).all() for found in default)


def test_an_object_that_fades_in_and_out_under_changing_exposure(shapes_model):
    weights = np.r_[0:1:20j, 1:0:20j, 0, 0]
    images = [
        cv2.convertScaleAbs(
            cv2.addWeighted(signs(noise=n), 1 - weight, signs(("ring", 300, 200), noise=n), weight, 0),
            alpha=1 + 0.2 * np.sin(n),
        )
        for n, weight in enumerate(weights)
    ]
    _, default, full = default_and_full(shapes_model, images)
    seen, wanted = (np.flatnonzero([len(found) for found in each]) for each in (default, full))
    assert abs(seen[0] - wanted[0]) <= 3 and abs(seen[-1] - wanted[-1]) <= 3


def test_identical_signs_on_a_belt_that_stops_with_half_the_frames_dropped(shapes_model):
    travel = np.cumsum(([9] * 45 + [0] * 15) * 5)
    kept = travel[np.random.default_rng(0).random(len(travel)) < 0.5]
    starts = -60 - np.cumsum(np.random.default_rng(0).uniform(80, 140, 12))
    images = (signs(*(("ring", x + step, 200) for x in starts), noise=n) for n, step in enumerate(kept))
    summary, _ = run_loop(Replay(images), NativeDetector(shapes_model), lines=(Line.parse("gate=0.5,0,0.5,1"),))
    assert summary.totals["lines"]["gate"] == {"forward": 12, "backward": 0}


@pytest.mark.parametrize("suffix", [".edge", ".onnx"])
def test_the_command_counts_a_clip(shapes_model, tmp_path, capfd, suffix):
    model, clip = tmp_path / f"signs{suffix}", tmp_path / "clip.mp4"
    if suffix == ".onnx":
        pytest.importorskip("edge_export.onnx_export").export(shapes_model, model)
    else:
        NativeDetector(shapes_model).save(model)
    names = synthetic.write_clip(clip, 2)
    options = ["--line", "0.5,0,0.5,1", "--fps", "10", "--jsonl", str(tmp_path / "a.jsonl")]
    assert main(["run", str(model), "--source", str(clip), *options]) == 0
    events = map(json.loads, capfd.readouterr().out.splitlines())
    assert [event["label"] for event in events if event["type"] == "cross"] == names
    assert read_lines(tmp_path / "a.jsonl")[-1]["counts"]["lines"]["line1"] == {"forward": 2, "backward": 0}


def test_a_picture_too_small_for_any_object_is_reported(shapes_model, caplog):
    caplog.set_level("INFO", "edge_runtime.loop")
    summary, _ = run_loop(Replay([GROUND[:6, :6]] * 3), NativeDetector(shapes_model))
    assert summary.frames == 3
    assert "no object fits" in caplog.text
