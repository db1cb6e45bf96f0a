"""Frames as users bring them."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from native.random_models import random_frame, random_model

from edge_runtime import Detections, EdgeError, GreyFrameWarning, NativeDetector, Yuv420

DETECTOR = NativeDetector(random_model())
FRAME = random_frame(np.random.default_rng(0), 151, 103)


def read_only(frame):
    frame = frame.copy()
    frame.flags.writeable = False
    return frame


LAYOUTS = {
    "sliced": lambda frame: frame[3:-2:2, 5:-1],
    "every other column": lambda frame: frame[:, ::2],
    "reversed": lambda frame: frame[::-1, ::-1],
    "reversed channels": lambda frame: frame[..., ::-1],
    "transposed": lambda frame: frame.swapaxes(0, 1),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "broadcast": lambda frame: np.broadcast_to(np.atleast_3d(frame)[..., :1], (*frame.shape[:2], 3)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("channels", [0, 1, 3, 4])
def test_any_layout_equals_its_contiguous_copy(layout, channels):
    frame = LAYOUTS[layout](np.dstack([FRAME, FRAME[..., 0]])[..., :channels].copy() if channels else FRAME[..., 1])
    copy = np.array(frame, order="C")
    expected = DETECTOR.detect(copy, 0.0)
    assert len(expected)
    assert DETECTOR.detect(frame, 0.0) == expected
    np.testing.assert_array_equal(frame, copy)


def test_alpha_is_ignored_and_grey_equals_its_bgr_copy():
    grey = FRAME[..., 1]
    assert DETECTOR.detect(np.dstack([FRAME, grey]), 0.0) == DETECTOR.detect(FRAME, 0.0)
    assert DETECTOR.detect(grey, 0.0) == DETECTOR.detect(np.dstack([grey] * 3), 0.0)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.astype(np.uint16), "uint8, not uint16"),
        (FRAME / 255, "uint8, not float64"),
        (FRAME[..., :2], r"not \(103, 151, 2\)"),
        (FRAME[None], r"not \(1, 103, 151, 3\)"),
        (None, "imread"),
        ("photo.jpg", "not str"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "limit"),
    ],
)
def test_other_frames_are_refused(frame, message):
    with pytest.raises(EdgeError, match=message):
        DETECTOR.detect(frame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1.5}, "threshold"),
        ({"threshold": float("nan")}, "threshold"),
        ({"min_size": 0}, "min_size"),
        ({"effort": "high"}, "fast, balanced, best"),
        ({"stages": ("boost", "parts")}, "no stage 'parts'"),
        ({"stages": "bost"}, "unknown stage"),
        ({"regions": [1, 2, 3]}, "regions"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(EdgeError, match=message):
        DETECTOR.detect(FRAME, **options)


SIDES = [0, 1, 2, 19, 20, 21, 31, 32, 33]


@pytest.mark.parametrize(
    ("width", "height"), [*zip(SIDES, SIDES[::-1], strict=True), (0, 0), (1, 1), (1, 5000), (5000, 1)]
)
def test_odd_sizes_give_boxes_that_crop(width, height):
    frame = random_frame(np.random.default_rng(1), width, height)
    for min_size in (None, 1, 1e9):
        found = DETECTOR.detect(frame, 0.0, min_size, "best")
        assert found.xyxy.shape == (len(found), 4)
        assert (found.xyxy >= 0).all() and (found.xyxy[:, 2:] <= (width, height)).all()
        assert all(frame[top:bottom, left:right].size for left, top, right, bottom in found.xyxy.astype(int))


def test_fourteen_megapixels():
    found = DETECTOR.detect(np.tile(FRAME, (30, 30, 1)), 0.0, min_size=200, effort="fast")
    assert found.xyxy[:, 2].max() > 4000
    assert (np.diff(found.confidence) <= 0).all()


def test_eight_threads_share_a_detector():
    rng, shared = np.random.default_rng(2), NativeDetector(DETECTOR.model, threads=2)
    frames = [random_frame(rng, *rng.integers(20, 200, 2)) for _ in range(64)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda frame: shared.detect(frame, 0.0), frames))
    assert together == [DETECTOR.detect(frame, 0.0) for frame in frames]


def test_a_model_that_needs_colour_says_so_on_grey_frames():
    detector, grey = NativeDetector(replace(DETECTOR.model, needs_colour=True)), FRAME[..., 1]
    neutral = np.full((52, 76), 128, np.uint8)
    for frame in (grey, np.dstack([grey] * 3), Yuv420(grey, neutral, neutral)):
        with pytest.warns(GreyFrameWarning):
            detector.detect(frame)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        detector.detect(FRAME)


def test_detections_take_masks_and_slices():
    found = DETECTOR.detect(FRAME, 0.0)
    assert (found.xyxy.dtype, found.confidence.dtype, found.class_id.dtype.kind) == (np.float32, np.float32, "i")
    assert found[found.confidence >= 0.9] == DETECTOR.detect(FRAME, 0.9)
    assert Detections.merge([found[:2], found[2], found[3:]]) == found
    assert not found[:0]


def test_a_detector_can_go_to_another_process():
    assert pickle.loads(pickle.dumps(DETECTOR)).detect(FRAME) == DETECTOR.detect(FRAME)
