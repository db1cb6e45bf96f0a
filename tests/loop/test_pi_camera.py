"""The real picamera2 package, over a stand-in for libcamera."""

import gc
import importlib
import importlib.util
import os
import sys
from itertools import islice
from unittest.mock import MagicMock

import numpy as np
import pytest
from loop.support import DiscDetector

from edge_runtime import EdgeError
from edge_runtime.loop import PictureOptions
from edge_runtime.loop.pi_camera import PiCamera
from edge_runtime.loop.sources import open_source

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("picamera2"), reason="needs picamera2 (pip install --no-deps)"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]
# picamera2 imports these for displays, still files and encoders, none of which is used.
UNUSED = "kms prctl piexif simplejpeg pidng pidng.camdefs pidng.core"


@pytest.fixture(scope="module")
def libcamera():
    fake = importlib.import_module("loop.fake_libcamera")
    with pytest.MonkeyPatch.context() as patch:
        for name, module in {"libcamera": fake, **{name: MagicMock() for name in UNUSED.split()}}.items():
            patch.setitem(sys.modules, name, module)
        patch.setattr(importlib.import_module("picamera2.picamera2"), "DmaAllocator", fake.Allocator)
        yield fake


@pytest.fixture
def plug_in(libcamera):
    def plug(module, **options):
        libcamera.manager.cameras[:] = [libcamera.Camera(getattr(libcamera, module), **options)]
        return libcamera.manager.cameras[0]

    yield plug
    libcamera.manager.cameras.clear()


def first_frame(**options):
    camera = PiCamera(0, PictureOptions(**options), timeout=30)
    try:
        return camera.read()
    finally:
        camera.close()


@pytest.mark.parametrize(
    ("module", "size", "granted"),
    [
        ("MODULE_2", None, (638, 480)),
        ("MODULE_2", (1920, 1080), (1438, 1080)),
        ("MODULE_3", None, (640, 360)),
        ("MODULE_3", (457, 457), (456, 256)),
    ],
)
def test_the_whole_field_of_view_is_seen_at_any_size(plug_in, module, size, granted):
    camera = plug_in(module)
    image = first_frame(size=size)
    found = DiscDetector().detect(image)
    assert image.shape[::-1] == granted
    assert found.class_id.tolist() == [0, 1]
    np.testing.assert_allclose(found.xyxy[:, ::2] / granted[0], [[0, 0.05], [0.95, 1]], atol=0.006)
    assert camera.period == pytest.approx(1 / 30, rel=0.001)


def test_a_lens_with_a_motor_focuses_by_itself_unless_told(plug_in):
    camera = plug_in("MODULE_3", has_motor=True)
    first_frame()
    assert camera.started_with["AfMode"] == 2
    first_frame(focus=2.5, exposure=(50, 4), white_balance=(1.5, 1.8))
    fixed = {"AfMode": 0, "LensPosition": 2.5, "ExposureTime": 50_000, "AnalogueGain": 4, "ColourGains": (1.5, 1.8)}
    assert fixed.items() <= camera.started_with.items()
    assert camera.period == pytest.approx(0.05)


def test_a_fixed_lens_cannot_be_focused(plug_in):
    plug_in("MODULE_2")
    with pytest.raises(EdgeError, match="no motor"):
        first_frame(focus=1)


def test_one_frame_a_second_starts_in_time(plug_in):
    plug_in("MODULE_2")
    with open_source("picamera2", PictureOptions(fps=1)) as source:
        first, second = islice(source, 2)
    assert second.session == 0
    assert second.time - first.time > 0.45


def test_a_rate_past_the_sensor_s_keeps_the_field_of_view(plug_in):
    camera = plug_in("MODULE_3")
    first_frame(fps=100)
    assert (camera.mode, camera.period) == ((2304, 1296), pytest.approx(1 / 56, rel=0.001))


@pytest.mark.parametrize("is_busy", [False, True])
def test_retrying_a_missing_or_busy_camera_leaks_no_descriptor(plug_in, is_busy):
    if is_busy:
        plug_in("MODULE_2", is_busy=True)

    def retry():
        with pytest.raises(ConnectionError, match="cannot open camera 0"):
            first_frame()

    gc.collect()
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    for _ in range(20):
        retry()
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208
