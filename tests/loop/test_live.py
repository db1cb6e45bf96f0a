import json
import signal
import threading
import time

import numpy as np
import pytest
from loop.support import (
    RED,
    DiscDetector,
    ScriptedCamera,
    Server,
    free_port,
    kinds,
    object_events,
    passing_disc,
    program,
    read_video,
    run_loop,
    running,
    scene,
    start_command,
    still_disc,
    wait_until,
    write_video,
)

from edge_runtime.loop import Line, Zone
from edge_runtime.loop.live import LiveSource


def test_a_slow_detector_gets_the_newest_frame_and_drops_are_counted():
    camera = ScriptedCamera(still_disc, period=1 / 30)
    taken = []  # frames that the camera had taken when each detection ended

    class Slow(DiscDetector):
        def find(self, frame, request):
            start = camera.count
            wait_until(lambda: camera.count >= start + 10)
            taken.append(camera.count)
            return super().find(frame, request)

    with running(LiveSource(camera, "camera"), Slow(), full_scan=True) as (results, _):
        wait_until(lambda: len(results) >= 4)
    assert all(result.frame.index >= count - 2 for count, result in zip(taken, results[1:], strict=False))
    assert results[-1].dropped >= results[-1].frame.index + 1 - len(results) > 20


def test_a_video_has_every_frame_processed_however_slowly(tmp_path):
    video = write_video(tmp_path / "a.avi", passing_disc(10), fps=200)
    summary, results = run_loop(video, DiscDetector(delay=0.02))
    assert [result.frame.index for result in results] == list(range(10))
    assert summary.dropped == 0


def test_absent_then_stalled_then_back_at_another_size_while_the_clock_jumps(monkeypatch):
    camera, unblock = ScriptedCamera(None), threading.Event()
    shapes = {"zones": (Zone.parse("0,0,0.5,0.5"),), "lines": (Line.parse("0.4,0,0.4,1"),)}
    with running(LiveSource(camera, "camera", timeout=0.5), **shapes) as (results, events):
        wait_until(lambda: len(camera.connections) >= 4)
        assert np.diff(camera.connections)[2] >= 0.2  # backed off from 0.05
        camera.show = still_disc
        wait_until(lambda: kinds(events).count("enter") == 2)
        camera.show = lambda count: unblock.wait() and scene((100, 100, RED), noise=count, size=(640, 480))
        wait_until(lambda: events[-1].type == "outage")
        monkeypatch.setattr(time, "time", lambda: 86400.0)
        unblock.set()
        wait_until(lambda: sum(result.frame.image.shape[1] == 640 for result in results) > 20)
    assert kinds(object_events(events)) == ["enter", "enter"]
    assert kinds(events).count("outage") == kinds(events).count("recovery") >= 2
    assert results[-1].detections.tracker_id.tolist() == [1]
    assert np.diff([result.frame.time for result in results]).min() > 0


def test_an_exactly_still_picture_is_watched_without_a_break():
    camera = ScriptedCamera(lambda _: np.zeros((240, 320, 3), np.uint8))
    with running(LiveSource(camera, "camera", timeout=0.1)) as (results, _):
        wait_until(lambda: results and results[-1].frame.time > 0.6)
    assert len(camera.connections) == 1


def test_a_dark_start_after_an_outage_is_no_leave():
    camera = ScriptedCamera(still_disc)
    with running(LiveSource(camera, "camera", timeout=1), linger=0.05) as (results, events):
        wait_until(lambda: object_events(events))
        camera.show = None
        wait_until(lambda: events[-1].type == "outage")
        light = camera.count + 15
        camera.show = lambda count: still_disc(count) // (8 if count < light else 1)
        wait_until(lambda: results[-1].frame.index > light + 25)
    assert kinds(object_events(events)) == ["enter"]


def test_an_rtsp_server_is_killed_restarted_and_stalled(rtsp, tmp_path):
    log, video = tmp_path / "events.jsonl", tmp_path / "out.mp4"
    options = ["--events", log, "--record", video, "--jsonl", tmp_path / "frames.jsonl", "--timeout", 4]
    process = start_command("run", "model", "--source", rtsp.url, *options)

    def logged():
        return [json.loads(line)["type"] for line in log.read_text().split("\n")[:-1]] if log.exists() else []

    try:
        wait_until(lambda: "enter" in logged())
        rtsp.kill()
        wait_until(lambda: logged()[-1] == "outage")
        rtsp.start()
        wait_until(lambda: logged()[-1] == "recovery")
        rtsp.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: logged()[-1] == "outage")
        process.terminate()  # while the capture thread is waiting inside FFmpeg
        out, err = process.communicate(timeout=30)
    finally:
        process.kill()
    assert process.returncode == 0
    assert [kind for kind in logged() if kind not in ("outage", "recovery")] == ["enter"]
    assert "hunter2" not in out + err + log.read_text() + (tmp_path / "frames.jsonl").read_text()
    assert f"rtsp://127.0.0.1:{rtsp.port}: 320x240; finds objects of 24 to 240 pixels" in err
    assert len(read_video(video)) >= 1


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_refused_connection_shows_no_password(scheme):
    process = start_command("run", "model", "--source", f"{scheme}://me:hunter2@127.0.0.1:{free_port()}/?pw=hunter2")
    first = process.stdout.readline()
    process.terminate()
    out, err = process.communicate(timeout=30)
    assert '"outage"' in first
    assert "cannot be opened" in err
    assert "hunter2" not in first + out + err


def test_an_http_stream(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    video, port = write_video(tmp_path / "a.avi", passing_disc()), free_port()
    url = f"http://127.0.0.1:{port}/video"
    command = [program("ffmpeg"), "-nostdin", "-re", "-stream_loop", "-1", "-i", video, "-c", "copy"]
    server = Server(port, [*command, "-f", "mpjpeg", "-listen", "1", url])
    server.launch()  # it serves one client, so it must not be probed
    try:
        with running(url) as (_, events):
            wait_until(lambda: "enter" in kinds(events))
    finally:
        server.kill()
    assert object_events(events)[0].label == "red"
