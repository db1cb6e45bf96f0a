import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from edge_runtime import FrameProfile, load, timing
from edge_runtime.cli import main
from edge_runtime.profiling import Feed, Setup, profile
from edge_runtime.profiling.feed import dead_leaves
from edge_runtime.profiling.samples import MOST_FRAMES, Samples

FOUR_STAGES = str(Path(__file__).parents[1] / "deploy/four_stages.edge")


def test_json_and_page(model_file, pictures, tmp_path, capsys):
    page = tmp_path / "new/profile.html"
    assert main(["profile", model_file, "--source", pictures, "--seconds", "0.1", "--json", "--html", str(page)]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["fps"] == pytest.approx(1e3 / report["frame"]["mean_ms"])
    assert report["fps"] == pytest.approx(report["frames"] / report["seconds"])
    assert report["frames"] > 3  # the folder is played again
    assert report["per_frame"]["detections"] >= 1
    assert {"capture", "convert", "channels", "scan", "verify"} <= report["stages"].keys()
    for row in (*report["stages"].values(), *report["levels"], report["latency"], *report["thread_scaling"]):
        assert 0 <= row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"]
    assert sum(level["windows"] for level in report["levels"]) == pytest.approx(report["windows"])
    assert sum(row["mean_ms"] for row in report["stages"].values()) == pytest.approx(report["frame"]["mean_ms"])
    assert report["trees_per_window"] >= 4
    assert report["device"]["back_end"] == load(model_file).back_end
    assert 0 < report["cold_start"]["import_numpy_ms"] < report["cold_start"]["total_ms"]

    text = page.read_text(encoding="utf-8")
    assert "&lt;b&gt;si" in text
    assert not re.search("<b>|<script|src=|href=", text)
    assert len([ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", text)]) >= 4


def test_the_table_shows_all_four_stages(capsys):
    assert main(["profile", FOUR_STAGES, "--stages", "all", "--size", "160x120", "--seconds", "0.05"]) == 0
    table = capsys.readouterr().out
    for row in ("scan", r"parts\+scene", "context", "capture to result"):
        assert re.search(rf"^{row} +[0-9.]+ +[0-9.]+ +[0-9.]+", table, re.MULTILINE)
    assert " the rate to " in table.splitlines()[0]
    assert re.search("^scan .* running the cascades", table, re.MULTILINE)
    assert "160x120" in table
    assert "give --source" in table


def test_an_onnx_model(model_file, tmp_path):
    pytest.importorskip("onnx")
    from edge_export import export

    export(model_file, tmp_path / "signs.onnx")
    report = profile(Setup(str(tmp_path / "signs.onnx")), Feed(), 0.01)
    assert (list(report["stages"]), report["levels"]) == (["capture", "onnxruntime", "python"], [])
    assert main(["profile", str(tmp_path / "signs.onnx"), "--target-fps", "5"]) == 1


@pytest.mark.parametrize("stages", ["boost", "all"])
def test_stages_account_for_all_time_between_start_and_end(stages):
    detector, frame, frame_profile = load(FOUR_STAGES), dead_leaves(160, 120), FrameProfile()
    marks = []

    def clock(real=timing.perf_counter):
        marks.append(real())
        return marks[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timing, "perf_counter", clock)
        detector.detect(frame, stages=stages)
        assert not marks
        detector.detect(frame, stages=stages, profile=frame_profile)
    assert sum(frame_profile.stages.values()) == pytest.approx(marks[-1] - marks[0])


def test_a_long_run_is_sampled_evenly():
    samples, frame_profile = Samples(), FrameProfile()
    for milliseconds in np.linspace(0, 100, 3 * MOST_FRAMES):
        samples.add(frame_profile, 0.0, milliseconds / 1e3, 0.0, 0)
    summary = samples.summary()
    assert summary["frames"] == 3 * MOST_FRAMES
    assert [summary["frame"][key] for key in ("p50_ms", "p95_ms", "p99_ms")] == pytest.approx([50, 95, 99], abs=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--seconds", "nan"], "seconds must be"),
        (["--target-fps", "0"], "above 0"),
        (["--threads", "0"], "threads must be"),
        (["--stages", "boost,parts"], "no stage 'parts'"),
        (["--source", "nowhere.mp4"], "no source 'nowhere.mp4'"),
        (["--html", "model.edge"], "must end in .html"),
    ],
)
def test_mistakes_are_named(options, message, capsys):
    assert main(["profile", "faces", *options]) == 1
    assert message in capsys.readouterr().err
