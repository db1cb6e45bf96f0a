import sys
import time
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from loop.support import BLUE, RED, DiscDetector, passing_disc, scene, wait_until, write_video

from edge_export import synthetic
from edge_runtime import EdgeError, NativeDetector, Yuv420
from edge_runtime.cli import main
from edge_runtime.frames import to_bgr
from edge_runtime.images import write_image
from edge_runtime.loop import PictureOptions
from edge_runtime.loop.sources import open_source
from edge_runtime.loop.varied import varied_frames
from edge_runtime.native import kernels
from edge_runtime.passwords import redact

DISCS = scene((80, 120, RED), (240, 120, BLUE))


def install_picamera2(monkeypatch, image, granted="YUV420", stalls=False):
    """Fake picamera2 0.3 as its source has it: reversed format names, padded YUV rows, time-outs."""
    calls = []

    class Picamera2:
        def __init__(self, camera_num=0):
            if camera_num:
                raise IndexError("list index out of range")

        sensor_modes = camera_controls = ()

        def create_preview_configuration(self, main, sensor, controls):
            return {"main": {"format": "XBGR8888", "size": (640, 480)} | main, "controls": controls}

        def configure(self, configuration):
            width, height = (side & ~1 for side in configuration["main"]["size"])
            self.stream = {"format": granted, "size": (width, height), "stride": -(-width // 64) * 64}

        def stream_configuration(self, name="main"):
            return self.stream

        def capture_array(self, name="main", wait=None):
            time.sleep(wait if stalls else 0.005)
            if stalls:
                raise TimeoutError
            bgr = cv2.resize(image, self.stream["size"])
            if granted != "YUV420":
                code = {"BGR888": cv2.COLOR_BGR2RGB, "XBGR8888": cv2.COLOR_BGR2RGBA, "XRGB8888": cv2.COLOR_BGR2BGRA}
                return bgr if granted == "RGB888" else cv2.cvtColor(bgr, code[granted])
            (width, height), stride = self.stream["size"], self.stream["stride"]
            y, cr, cb = cv2.split(cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb))
            array = np.random.default_rng(0).integers(0, 256, (height * 3 // 2, stride), np.uint8)
            array[:height, :width] = y
            array[height:].reshape(height, stride // 2)[:, : width // 2] = np.vstack([cb[::2, ::2], cr[::2, ::2]])
            return array

        def start(self):
            calls.append("start")

        def cancel_all_and_flush(self):
            calls.append("cancel")

        def close(self):
            calls.append("close")

    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    return calls


def first_image(spec, **picture):
    with open_source(spec, PictureOptions(**picture), timeout=20) as source:
        return next(iter(source)).image


def classes_left_to_right(image):
    """Return the discs' classes, and check that the kernels see the colours that the stand-in sees."""
    red_chroma = kernels("detect").Image(image).plane(2, 1)
    found = DiscDetector().detect(image)
    columns, rows = ((found.xyxy[:, :2] + found.xyxy[:, 2:]) // 4).astype(int).T
    np.testing.assert_array_equal(red_chroma[rows, columns] > 160, found.class_id == 0)
    return found.class_id[found.xyxy[:, 0].argsort()].tolist()


@pytest.mark.parametrize("granted", ["YUV420", "RGB888", "BGR888", "XBGR8888", "XRGB8888"])
def test_red_stays_red_in_every_picamera2_format(monkeypatch, granted):
    install_picamera2(monkeypatch, DISCS, granted)
    assert classes_left_to_right(first_image("picamera2")) == [0, 1]


def test_red_stays_red_in_files(tmp_path):
    write_image(tmp_path / "a.png", DISCS)
    for spec in (tmp_path, tmp_path / "a.png", write_video(tmp_path / "a.avi", [DISCS])):
        assert classes_left_to_right(first_image(spec)) == [0, 1]


def test_padded_yuv_is_handed_over_without_its_padding(monkeypatch):
    install_picamera2(monkeypatch, DISCS)
    image = first_image("picamera2", size=(456, 342))
    y, cr, cb = cv2.split(cv2.cvtColor(cv2.resize(DISCS, (456, 342)), cv2.COLOR_BGR2YCrCb))
    assert image.y.strides[0] == 512
    for plane, expected in ((image.y, y), (image.u, cb[::2, ::2]), (image.v, cr[::2, ::2])):
        np.testing.assert_array_equal(plane, expected)


def test_padded_yuv_gives_the_boxes_of_unpadded(monkeypatch, shapes_model):
    install_picamera2(monkeypatch, synthetic.scene(np.random.default_rng(0))[0])
    padded, detector = first_image("picamera2", size=(456, 342)), NativeDetector(shapes_model)
    found = detector.detect(padded)
    assert len(found) > 0
    assert found == detector.detect(Yuv420(padded.y.copy(), padded.u.copy(), padded.v.copy()))


def test_a_stalled_pi_camera_is_flushed_closed_and_reopened(monkeypatch):
    calls = install_picamera2(monkeypatch, DISCS, stalls=True)
    with open_source("picamera2", timeout=0.05) as source:
        wait_until(lambda: len(calls) >= 4)
        assert source.outage == "gives no frames"
    assert calls[:4] == ["start", "cancel", "close", "start"]


@pytest.fixture
def mute_device(monkeypatch):
    capture = Mock(read=lambda: (False, None), get=lambda _: 0)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: capture)


def test_a_device_that_yields_nothing_falls_back_on_picamera2(monkeypatch, mute_device):
    install_picamera2(monkeypatch, DISCS)
    assert isinstance(first_image("/dev/video0"), Yuv420)


def test_without_picamera2_the_message_says_what_to_install(monkeypatch, mute_device):
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(EdgeError, match="apt install python3-picamera2"):
        open_source("picamera2")
    with open_source("0", timeout=0.1) as source:
        wait_until(lambda: "picamera2" in (source.outage or ""))
        with pytest.raises(EdgeError, match="apt install python3-picamera2"):
            next(iter(source))


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_yuv_and_bgr_are_set_up_alike(monkeypatch, rotate):
    install_picamera2(monkeypatch, DISCS)
    picture = {"size": (328, 246), "rotate": rotate, "roi": (0.1, 0.15, 0.93, 0.9)}
    yuv, bgr = first_image("picamera2", **picture), PictureOptions(**picture).prepare(DISCS)
    assert isinstance(yuv, Yuv420)
    assert np.abs(to_bgr(yuv).astype(int) - bgr).mean() < 3


def test_resizing_keeps_the_shape():
    assert PictureOptions(size=(160, 160)).prepare(DISCS).shape == (120, 160, 3)


def test_rotation_is_clockwise():
    found = DiscDetector().detect(PictureOptions(rotate=90).prepare(DISCS))
    assert found.class_id[found.xyxy[:, 1].argsort()].tolist() == [0, 1]


def test_fps_thins_a_video(tmp_path):
    with open_source(write_video(tmp_path / "a.avi", passing_disc(30), fps=30), PictureOptions(fps=10)) as source:
        times = [frame.time for frame in source]
    assert len(times) in (10, 11)
    np.testing.assert_allclose(np.diff(times)[1:], 0.1, atol=0.002)


def test_a_damaged_frame_does_not_end_a_video(tmp_path, caplog):
    path = write_video(tmp_path / "a.avi", passing_disc(30))
    parts = path.read_bytes().split(b"\xff\xd8")
    parts[10] = bytes(len(parts[10]) - 16) + parts[10][-16:]
    path.write_bytes(b"\xff\xd8".join(parts))
    with open_source(path) as source:
        assert len(list(source)) == 29
    assert "damage" in caplog.text


def test_a_folder_is_read_in_natural_order_past_a_broken_file(tmp_path, caplog):
    for name in ("f10.png", "f2.PNG", "f1.jpg"):
        write_image(tmp_path / name, DISCS)
    (tmp_path / "f3.jpg").write_text("no picture")
    assert [frame.file for frame in open_source(tmp_path)] == ["f1.jpg", "f2.PNG", "f10.png"]
    assert "f3.jpg" in caplog.text


def test_what_is_no_source_is_refused(tmp_path):
    (tmp_path / "a.mp4").write_text("no video")
    for spec, message in (
        (tmp_path / "b.mp4", "no source"),
        (tmp_path / "a.mp4", "not a video"),
        (tmp_path, "no read"),
    ):
        with pytest.raises(EdgeError, match=message):
            first_image(spec)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:hunter2@camera:554/a",
        "rtsp://admin:x@hunter2@camera/a",
        "rtsp://admin:hunter2/x#y@camera/a",
        "http://camera/video?user=admin&pwd=hunter2",
        "http://camera/video?pwd=x@hunter2",
        "rtsp://camera/user=admin_password=hunter2_channel=1",
        "rtsp:/admin:hunter2@camera",
    ],
)
def test_passwords_are_cut_out(url):
    assert "hunter2" not in redact(url)


@pytest.mark.parametrize(
    "arguments",
    [
        "run {} --source a.avi",
        "run faces {}",
        "run faces --source {}",
        "run faces --source a.avi --mqtt={} --size {}",
        "run faces --config {}",
        "run faces --source a.avi --threads {}",
        "detect faces {}",
        "{}",
    ],
)
@pytest.mark.parametrize(
    "url", ["ftp://me:hunter2@127.0.0.1/hunter2", "me:x hunter2@127.0.0.1", "127.0.0.1/?pwd=hunter2"]
)
def test_no_message_shows_a_password_typed_in_the_wrong_place(capsys, arguments, url):
    with suppress(SystemExit):
        assert main([word.format(url) for word in arguments.split()])
    out, err = capsys.readouterr()
    assert err and "hunter2" not in out + err


def test_varied_frames_finds_the_rare_views(tmp_path):
    rare = {20: (60, 60, RED), 50: (250, 60, BLUE), 90: (160, 200, RED)}
    images = [scene(*[rare[n]] if n in rare else [], noise=n) for n in range(100)]
    video = write_video(tmp_path / "a.avi", images)
    for count in (4, 30):
        assert [classes_left_to_right(image) for image in varied_frames(video, count)] == [[], [0], [1], [0]]
    assert len(list(varied_frames(video, 1))) == 1


def test_varied_frames_spread_over_the_whole_video(tmp_path):
    chosen = varied_frames(write_video(tmp_path / "a.avi", passing_disc()), 6)
    lefts = [DiscDetector().detect(image).xyxy[0, 0] for image in chosen]
    assert len(lefts) == 6
    assert np.diff(lefts).min() > 14
