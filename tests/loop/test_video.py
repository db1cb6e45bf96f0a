"""Files, streams and recordings. test_debian_libraries.py runs these on Debian's PyAV too."""

import json
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import av
import cv2
import numpy as np
import pytest
from loop.support import BLUE, RED, DiscDetector, passing_disc, program, run_loop, scene, start_command, wait_until
from PIL import Image

from edge_runtime import Yuv420
from edge_runtime.frames import to_bgr
from edge_runtime.loop.decoding import Decoder
from edge_runtime.loop.sources import open_source
from edge_runtime.native import kernels

PICTURE = scene((60, 60, RED), (240, 120, BLUE), (160, 200, (64, 192, 48)))
H264 = "-c:v libx264 -preset veryfast -threads 1 -pix_fmt yuv420p"


def ffmpeg(arguments, *paths, data=None):
    """Run it, with each {} standing for the next path."""
    paths = iter(paths)
    command = [next(paths) if word == "{}" else word for word in arguments.split()]
    command = [program("ffmpeg"), "-y", "-v", "error", *command]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def encode(path, images, options=H264, fps=10):
    raw = f"-f rawvideo -pix_fmt bgr24 -s 320x240 -r {fps} -i -"
    ffmpeg(f"{raw} {options} {{}}", path, data=np.array(images).tobytes())
    return path


def frames_of(path):
    with open_source(path) as source:
        return list(source)


def error_from(image, expected):
    """Return the largest difference in mean colour over blocks of the picture."""
    assert image.shape == expected.shape
    return np.abs(cv2.resize(image.astype(np.float32) - expected, (16, 12), interpolation=cv2.INTER_AREA)).max()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", H264),
        ("a.mp4", f"{H264} -vf scale=out_color_matrix=bt709 -colorspace bt709"),
        ("a.webm", "-c:v libvpx-vp9 -deadline realtime -pix_fmt yuv420p -vf scale=out_range=pc -color_range pc"),
        ("a.avi", "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p"),
        ("a.mkv", "-c:v ffv1 -pix_fmt yuv444p"),
        ("a.mkv", "-c:v ffv1 -pix_fmt yuv420p10le"),
        ("a.avi", "-c:v rawvideo"),
    ],
)
def test_colours_reach_the_kernels_as_they_were_filmed(tmp_path, name, options):
    image = frames_of(encode(tmp_path / name, [PICTURE] * 2, options))[0].image
    assert error_from(to_bgr(image), PICTURE) < 9
    decoded, original = (kernels("detect").Image(frame) for frame in (image, PICTURE))
    for plane in range(3):
        assert error_from(decoded.plane(plane, 1), original.plane(plane, 1)) < 5


def test_planes_are_handed_over_without_a_copy(tmp_path):
    image = frames_of(encode(tmp_path / "a.mp4", [PICTURE]))[0].image
    assert isinstance(image, Yuv420) and not image.y.flags.owndata


@pytest.mark.parametrize("turn", [90, 180, 270])
def test_a_phone_s_rotation_is_honoured(tmp_path, turn):
    plain, turned = encode(tmp_path / "a.mp4", [PICTURE]), tmp_path / "turned.mp4"
    is_new = b"-display_rotation" in ffmpeg("-h full")
    before, after = (f"-display_rotation {turn}", "") if is_new else ("", f"-metadata:s:v rotate={turn}")
    ffmpeg(f"{before} -i {{}} -c copy {after} {{}}", plain, turned)
    shown = cv2.imdecode(np.frombuffer(ffmpeg("-i {} -c:v bmp -f image2pipe -", turned), np.uint8), cv2.IMREAD_COLOR)
    assert shown.shape != PICTURE.shape or error_from(shown, PICTURE) > 50
    assert error_from(to_bgr(frames_of(turned)[0].image), shown) < 7


@pytest.mark.parametrize("name", ["half.mp4", "half.mkv", "half.h264"])
def test_a_declared_pixel_shape_is_honoured(tmp_path, name):
    in_codec = "2/1" if name.endswith("h264") else "1/1"
    narrow = encode(tmp_path / "a.mp4", [PICTURE] * 2, f"{H264} -vf scale=160:240,setsar={in_codec}")
    ffmpeg("-i {} -c copy -aspect 4:3 {}", narrow, tmp_path / name)
    assert error_from(to_bgr(frames_of(tmp_path / name)[0].image), PICTURE) < 9


@pytest.mark.parametrize("name", ["a.h264", "a.ts", "a.avi", "a.mkv", "고양이 1:2%d.mp4"])
def test_every_frame_comes_at_the_declared_rate(tmp_path, name, caplog):
    frames = frames_of(encode(tmp_path / name, passing_disc(20), fps=8))
    assert [frame.index for frame in frames] == list(range(20))
    np.testing.assert_allclose([frame.time for frame in frames], np.arange(20) / 8, atol=0.002)
    assert not caplog.text


def test_uneven_times_are_kept_through_a_recording(tmp_path):
    video = encode(tmp_path / "a.mkv", passing_disc(12), f"{H264} -vf select='not(between(n,3,7))' -fps_mode vfr")
    run_loop(video, record=tmp_path / "out.mp4")
    for path in (video, tmp_path / "out.mp4"):
        np.testing.assert_allclose(
            [frame.time for frame in frames_of(path)], [0, 0.1, 0.2, 0.8, 0.9, 1, 1.1], atol=0.002
        )


def test_damage_in_a_bare_stream_costs_only_that_frame(tmp_path):
    path = encode(tmp_path / "a.h264", passing_disc(), f"{H264} -g 10 -bf 0")
    data = bytearray(path.read_bytes())
    start = [match.end() for match in re.finditer(b"\0\0\1[\x41\x65]", data)][12]
    data[start : start + 4] = b"\x80\x01\xff\xff"
    path.write_bytes(data)
    assert len(frames_of(path)) >= 39


def test_a_file_that_is_cut_short_is_read_to_the_cut_and_named(tmp_path, caplog):
    path = encode(tmp_path / "a.mp4", passing_disc(), f"{H264} -g 1 -movflags faststart")
    with av.open(str(path)) as container:
        cut = [packet.pos for packet in container.demux()][30] + 99
    path.write_bytes(path.read_bytes()[:cut])
    assert len(frames_of(path)) >= 30
    assert "ends early" in caplog.text


@pytest.mark.parametrize("name", ["a.tif", "a.gif"])
def test_every_page_of_a_picture_file_is_a_frame(tmp_path, name):
    first, *rest = (Image.fromarray(image[..., ::-1]) for image in passing_disc(3))
    first.save(tmp_path / name, save_all=True, append_images=rest)
    for source in (tmp_path, tmp_path / name):
        assert [DiscDetector().detect(frame.image).xyxy[0, 0] for frame in frames_of(source)] == [6, 13, 20]


@contextmanager
def http_camera(parts, kind=b"multipart/x-mixed-replace; boundary=f", period=0.02):
    """Serve the parts to one client on loopback, then stay silent. Yields the URL and the parts sent so far."""
    sent, done = [], threading.Event()

    def serve():
        with suppress(OSError), server.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: %s\r\n\r\n" % kind)
            for part in parts:
                client.sendall(part)
                sent.append(part)
                if done.wait(period):
                    break
            done.wait()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}/", sent
        done.set()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def part(content):
    content = content if isinstance(content, bytes) else cv2.imencode(".jpg", content)[1].tobytes()
    return b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(content), content)


def last_position(source, wanted):
    """Read until the disc is at `wanted`; return that frame."""
    return next(frame for frame in source if DiscDetector().detect(frame.image).xyxy[:, 0].sum() >= wanted)


@pytest.mark.parametrize(
    "bad", [part(bytes(range(255)) * 9), part(b""), b"noise\r\n"], ids=["no JPEG", "empty", "no part"]
)
def test_a_bad_part_in_a_stream_costs_only_itself(bad):
    parts = [part(image) for image in passing_disc(30)]
    with http_camera([*parts[:15], bad, *parts[15:]]) as (url, _), open_source(url, timeout=20) as source:
        assert last_position(source, 200).session == 0


def test_a_stream_s_decoder_holds_back_no_frame(tmp_path):
    data = encode(tmp_path / "a.flv", passing_disc(30), f"{H264} -tune zerolatency").read_bytes()
    with http_camera([data], b"video/x-flv") as (url, _), open_source(url, timeout=60) as source:
        wait_until(lambda: (frame := source.read(0.1)) and frame.index == 29, 20)


def test_a_slow_decoder_shows_in_the_latency_and_catches_up(monkeypatch):
    decode = Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *arguments: time.sleep(0.2) or decode(*arguments))
    with http_camera(map(part, passing_disc()), period=0.03) as (url, _), open_source(url, timeout=20) as source:
        frame = last_position(source, 200)
        assert time.monotonic() - frame.captured >= 0.2
        assert source.dropped >= 10


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mov", ".avi"])
def test_a_recording_is_h264_with_every_frame(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    run_loop(encode(tmp_path / "a.mp4", [PICTURE] * 30, fps=12), DiscDetector(), record=path, threshold=1)
    probe = [program("ffprobe"), "-v", "error", "-of", "json", "-show_streams", path]
    (stream,) = json.loads(subprocess.check_output(probe))["streams"]
    assert (stream["codec_name"], stream["pix_fmt"], stream["r_frame_rate"]) == ("h264", "yuv420p", "12/1")
    frames = frames_of(path)
    assert len(frames) == 30
    assert error_from(to_bgr(frames[-1].image)[160:], PICTURE[160:]) < 12


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_killed_recording_plays_to_its_last_second(tmp_path, suffix):
    path, log = tmp_path / f"out{suffix}", tmp_path / "a.jsonl"
    with http_camera(map(part, [np.zeros_like(PICTURE)] * 9999), period=0.05) as (url, _):
        process = start_command("run", "model", "--source", url, "--record", path, "--jsonl", log)
        try:
            wait_until(lambda: log.exists() and log.read_text().count("\n") > 40)
        finally:
            process.send_signal(signal.SIGKILL)
            process.communicate()
    times = [json.loads(line)["time"] for line in log.read_text().splitlines()]
    assert frames_of(path)[-1].time > times[-1] - times[0] - 1.5
