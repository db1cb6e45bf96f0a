import json
import signal
import socket

import pytest
from loop.support import (
    BLUE,
    RED,
    DiscDetector,
    passing_disc,
    read_lines,
    read_video,
    scene,
    start_command,
    wait_until,
    write_video,
)

import edge_runtime
from edge_runtime.cli import main


@pytest.fixture
def video(tmp_path, monkeypatch):
    monkeypatch.setattr(edge_runtime, "load", lambda *_, **__: DiscDetector(), raising=False)
    monkeypatch.chdir(tmp_path)
    return str(write_video(tmp_path / "clip.avi", passing_disc()))


def test_events_go_to_stdout_and_totals_add_up(video, capfd):
    for total in (1, 2):
        assert main(["run", "model", "--source", video, "--line", "0.5,0,0.5,1", "--state", "totals.json"]) == 0
        enter, cross = map(json.loads, capfd.readouterr().out.splitlines())
        assert (enter["type"], cross["line"], cross["total"]) == ("enter", "line1", total)


def test_every_option_can_come_from_a_file_and_the_command_line_wins(video, tmp_path):
    text = """
        model = "model"
        source = "clip.avi"
        size = [640, 480]
        roi = "0,0,1,0.75"
        min-size = 20
        full_scan = true
        stages = ["boost"]
        jsonl = "unused.jsonl"
        line = ["gate=0.5,0,0.5,1"]
        [zone]
        "left half" = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
    """
    (tmp_path / "a.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert main(["run", "--config", "a.toml", "--jsonl", "a.jsonl"]) == 0
    last = read_lines("a.jsonl")[-1]
    assert last["detections"][0]["xyxy"][0] > 500
    assert (last["counts"]["zones"], last["counts"]["lines"]["gate"]["forward"]) == ({"left half": 1}, 1)
    assert not (tmp_path / "unused.jsonl").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("efort = 'fast'", "did you mean 'effort'"),
        ("effort = 'slow'", "invalid choice"),
        ("fps = ", "not valid TOML"),
        ("fps = 0", "fps must be above 0"),
        ("size = 'big'", "640x480"),
        ("size = '99999x99999'", "8192"),
        ("roi = [10, 10, 200, 200]", "fractions"),
        ("threshold = nan", "threshold must be"),
        ("record = 'a.txt'", ".mp4"),
        ("record = 'clip.avi'", "would be overwritten"),
        ("preview = 'x'", "PORT"),
        ("classes = ['green']", "its classes are red, blue"),
        ("min_size = 30\nmax_size = 20", "max_size must be"),
        ("zone = ['a=0,0,1,1', 'a=0,0,1,1']", "same name"),
    ],
)
def test_mistakes_get_one_line(video, tmp_path, capfd, text, message):
    (tmp_path / "a.toml").write_text(text)
    assert main(["run", "model", "--source", video, "--config", "a.toml"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line


def test_a_closed_pipe_does_not_stop_the_recording(video):
    process = start_command("run", "model", "--source", video, "--jsonl", "-", "--record", "out.mp4")
    process.stdout.close()
    assert "Traceback" not in process.stderr.read()
    assert process.wait() == 0
    assert len(read_video("out.mp4")) == 40


def test_a_disk_that_fills_in_mid_line_leaves_whole_lines(video):
    resource = pytest.importorskip("resource")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))  # noqa: E731
    process = start_command("run", "model", "--source", video, "--jsonl", "a.jsonl", preexec_fn=limit)
    assert "40 frames" in process.communicate()[1]
    assert 0 < len(read_lines("a.jsonl")) < 40
    assert process.returncode == 1


@pytest.mark.parametrize("option", ["--jsonl", "--events", "--state", "--record", "--snapshots"])
def test_a_video_whose_output_is_lost_fails(video, capfd, option):
    assert main(["run", "model", "--source", video, "--line", "0.5,0,0.5,1", option, "clip.avi/a.mp4"]) == 1
    assert "the output is incomplete: clip.avi/a.mp4" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("text", "crossings"),
    [
        ("anchor = 'foot'", {"red": 1, "blue": 1}),
        ("classes = ['blue']", {"blue": 1}),
        ("max_size = 20", {"red": 0, "blue": 0}),
        ("threshold = {red = 0.95}", {"red": 0, "blue": 1}),
    ],
)
def test_counts_by_class(video, tmp_path, text, crossings):
    write_video(tmp_path / "two.avi", [scene((20 + 7 * n, 60, RED), (20 + 7 * n, 180, BLUE)) for n in range(40)])
    (tmp_path / "a.toml").write_text(f"{text}\nline = ['gate=0.5,0,0.5,1']\nzone = ['right=0.5,0,1,1']")
    assert main(["run", "model", "--source", "two.avi", "--config", "a.toml", "--jsonl", "a.jsonl"]) == 0
    counts = read_lines("a.jsonl")[-1]["counts"]
    assert counts["by_class"] == {
        label: {"zones": {"right": number}, "lines": {"gate": {"forward": number, "backward": 0}}}
        for label, number in crossings.items()
    }
    assert counts["zones"]["right"] == counts["lines"]["gate"]["forward"] == sum(crossings.values())


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_with_a_pipe_that_nobody_reads(video, tmp_path, monkeypatch, name):
    long = write_video(tmp_path / "long.avi", passing_disc() * 45)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", "notify")
        monkeypatch.setenv("WATCHDOG_USEC", "30000000")
        process = start_command("run", "model", "--source", long, "--jsonl", "-", "--record", "out.mp4")
        try:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            wait_until(lambda: (tmp_path / "out.mp4").exists() and (tmp_path / "out.mp4").stat().st_size > 100_000)
            process.send_signal(getattr(signal, name))
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert all("detections" in json.loads(line) for line in process.stdout)
    assert len(read_video("out.mp4")) > 10


def test_frames_never_replaces_a_picture(video, tmp_path):
    for expected in (5, 10):
        assert main(["frames", video, "-o", "out", "-n", "5"]) == 0
        assert len(list((tmp_path / "out").glob("clip-*.jpg"))) == expected
