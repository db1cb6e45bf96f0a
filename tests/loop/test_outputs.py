import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from loop.support import (
    RED,
    DiscDetector,
    Replay,
    ScriptedCamera,
    passing_disc,
    read_lines,
    read_video,
    run_loop,
    running,
    scene,
    still_disc,
    wait_until,
)

from edge_runtime.loop import CameraLoop, Line, Settings, Zone
from edge_runtime.loop.live import LiveSource
from edge_runtime.loop.outputs.output import Output

GATE = Line.parse("gate=0.5,0,0.5,1")


def test_nothing_is_written_by_default(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    summary, _ = run_loop(Replay(passing_disc()), lines=(GATE,))
    assert summary.totals["lines"] == {"gate": {"forward": 1, "backward": 0}}
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr().out == ""


def test_a_video_loses_no_line_and_no_recorded_frame(tmp_path):
    run_loop(Replay(passing_disc() * 40), jsonl=tmp_path / "a.jsonl")
    lines = read_lines(tmp_path / "a.jsonl")
    assert [line["frame"] for line in lines] == list(range(1600))
    assert lines[5]["detections"] == [{"label": "red", "confidence": 0.9, "xyxy": [41, 106, 70, 135], "tracker_id": 1}]
    run_loop(Replay(passing_disc()), record=tmp_path / "new" / "a.mp4")
    frames = read_video(tmp_path / "new" / "a.mp4")
    assert len(frames) == 40
    assert frames[5][134, 55, 1] > 200  # the green box


def test_recordings_and_snapshots_stay_under_the_cap(tmp_path):
    (tmp_path / "shots").mkdir()
    for mine in ("a.notes.avi", "shots/holiday.jpg"):
        (tmp_path / mine).write_text("mine")
    for _ in range(2):  # the second run must count the files of the first
        images = [scene(*[(99, 99, RED)] * (n % 10 < 3), noise=n) for n in range(600)]
        run_loop(Replay(images), record=tmp_path / "a.avi", snapshots=tmp_path / "shots", max_megabytes=1.5, linger=0)
    segments, shots = sorted(tmp_path.glob("a.0*.avi")), sorted(tmp_path.glob("shots/event-*"))
    assert segments and all(read_video(path) for path in segments)
    assert sum(path.stat().st_size for path in tmp_path.glob("a*.avi")) <= 1.5e6
    assert sum(path.stat().st_size for path in shots) <= 1.5e6
    assert len(shots) < 120 and shots[-1].name == "event-00000120-enter-red.jpg"
    assert (tmp_path / "a.notes.avi").exists() and (tmp_path / "shots/holiday.jpg").exists()


def test_a_camera_keeps_the_output_of_its_last_run(tmp_path):
    frames = 0
    for _ in range(2):
        source = LiveSource(ScriptedCamera(still_disc), "camera")
        with running(source, record=tmp_path / "a.mp4", jsonl=tmp_path / "a.jsonl") as (results, _):
            wait_until(lambda: len(results) > 5)
        frames += len(results)
    assert len(read_lines(tmp_path / "a.jsonl")) == frames
    assert read_video(tmp_path / "a.00000001.mp4") and read_video(tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ['<b>"x"</b>', "=1+1", "a/#", "../x", "고양이"])
def test_a_class_name_stays_text(tmp_path, name):
    out = tmp_path / "a" / "b"
    run_loop(Replay(passing_disc(5)), DiscDetector((name, "blue")), snapshots=out, events=tmp_path / "e.jsonl")
    assert [path.parent for path in tmp_path.rglob("*.jpg")] == [out]
    assert read_lines(tmp_path / "e.jsonl")[0]["label"] == name


def test_unwritable_outputs_do_not_stop_the_others(tmp_path, caplog):
    blocked = tmp_path / "file"  # unlike a read-only folder, this stops root too
    blocked.touch()
    outputs = {"record": blocked / "a.mp4", "snapshots": blocked / "b", "state": blocked / "c", "events": blocked / "d"}
    summary, _ = run_loop(Replay(passing_disc()), lines=(GATE,), jsonl=tmp_path / "a.jsonl", **outputs)
    assert len(read_lines(tmp_path / "a.jsonl")) == 40
    assert set(summary.unwritten) == set(map(str, outputs.values()))
    assert caplog.text.count("detection goes on") == 4


def test_a_filling_disk_leaves_a_playable_recording(tmp_path, monkeypatch):
    free = iter([1e9] * 10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free, 0)))
    summary, _ = run_loop(Replay(passing_disc()), record=tmp_path / "a.mp4")
    assert len(read_video(tmp_path / "a.mp4")) == 10
    assert list(summary.unwritten.values()) == [30]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_reported():
    summary, _ = run_loop(Replay(passing_disc()), jsonl=Path("/dev/full"))
    assert (summary.frames, summary.unwritten) == (40, {"/dev/full": 40})


def test_a_stuck_output_of_a_camera_holds_a_bounded_queue():
    unblock, written = threading.Event(), []
    output = Output("stuck", capacity=4)
    output.prepare, output.write = unblock.wait, written.append
    output.start(None)
    for item in range(100):
        output.submit(item)
    unblock.set()
    output.finish()
    assert output.join(10)
    assert (written, output.lost) == ([0, 1, 2, 3], 96)


def test_a_failing_callback_still_closes_the_recording(tmp_path):
    loop = CameraLoop(DiscDetector(), Replay(passing_disc()), Settings(record=tmp_path / "a.mp4"))
    with pytest.raises(ZeroDivisionError):
        loop.run(lambda result: 1 / (3 - result.frame.index))
    assert len(read_video(tmp_path / "a.mp4")) == 4


def test_lines_of_a_still_scene_carry_each_event_once(tmp_path):
    images = [scene(*[(99, 99, RED)] * (n < 10), noise=n) for n in range(30)]
    _, results = run_loop(Replay(images), jsonl=str(tmp_path / "a.jsonl"), zones=(Zone.parse("0,0,1,1"),))
    lines = read_lines(tmp_path / "a.jsonl")
    assert lines == [result.to_record() for result in results]
    assert [event["type"] for line in lines for event in line["events"]] == ["enter", "enter", "leave", "leave"]
