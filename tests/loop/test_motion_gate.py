import cv2
import numpy as np
import pytest
from loop.support import BLUE, RED, DiscDetector, scene

from edge_runtime import Yuv420
from edge_runtime.loop import Settings, Zone
from edge_runtime.loop.motion_gate import FULL_SCAN_EVERY, MotionGate


def as_yuv(image):
    y, cr, cb = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb))
    return Yuv420(y, cb[::2, ::2], cr[::2, ::2])


def scan_all(images, detector=None, **settings):
    detector = detector or DiscDetector()
    gate = MotionGate(detector, Settings(**settings), settings.get("masks", ()), *images[0].shape[1::-1])
    return [sorted(gate.detect(image).xyxy[: gate.strong].tolist()) for image in images], detector.calls


def test_a_still_scene_is_scanned_only_by_the_rolling_scan():
    found, calls = scan_all([scene((99, 99, RED), noise=n) for n in range(2 * FULL_SCAN_EVERY + 1)])
    assert calls == [None] * 3
    assert all(len(boxes) == 1 for boxes in found)


@pytest.mark.parametrize("convert", [lambda image: image, as_yuv, lambda image: image[::-1, ::-1]])
def test_partial_scans_give_the_boxes_of_full_scans(convert):
    discs = [[(250, 60, BLUE)] + [(20 + 7 * n, 160, RED)] * (5 < n < 30) for n in range(40)]
    images = [convert(scene(*now, noise=n)) for n, now in enumerate(discs)]
    found, calls = scan_all(images)
    assert found == scan_all(images, full_scan=True)[0]
    assert all(regions is not None and regions[:, 1].min() > 40 for regions in calls[1:])


def test_a_slow_arrival_adds_up():
    empty, full = scene(), scene((99, 99, RED))
    images = [
        cv2.addWeighted(empty, 1 - fraction, full, fraction, 0) for fraction in np.linspace(0, 1, FULL_SCAN_EVERY)
    ]
    first = [len(boxes) for boxes in scan_all(images)[0]].index(1)
    assert first - [len(boxes) for boxes in scan_all(images, full_scan=True)[0]].index(1) <= 4


@pytest.mark.parametrize("convert", [lambda image: image, as_yuv])
def test_exposure_neither_causes_scans_nor_hides_an_arrival(convert):
    gains = 1 + 0.25 * np.sin(np.arange(30))
    images = [cv2.convertScaleAbs(scene(*[(99, 99, RED)] * (n == 29), noise=n), alpha=g) for n, g in enumerate(gains)]
    found, calls = scan_all([convert(image) for image in images])
    assert len(calls) == 2
    assert len(found[-1]) == 1


def test_lights_going_out_cause_a_full_scan():
    found, calls = scan_all([scene((99, 99, RED)), scene((99, 99, RED)) // 8])
    assert calls == [None, None]
    assert found[1] == []


def test_a_moving_camera_gets_full_scans_until_it_stops():
    images = [np.roll(scene((99, 99, RED)), 25 * min(n, 30), axis=1) for n in range(70)]
    found, calls = scan_all(images)
    assert found == scan_all(images, full_scan=True)[0]
    assert 30 < len(calls) < 52


def test_a_detector_without_regions_still_rests_on_still_frames():
    detector = DiscDetector()
    detector.supports_regions = False
    found, calls = scan_all([scene(), scene(noise=1), scene((99, 99, RED))], detector)
    assert calls == [None, None]
    assert len(found[-1]) == 1


@pytest.mark.parametrize("stages", [("network",), ("boost", "network")])
def test_a_network_rests_on_still_frames_and_scans_the_others_whole(stages):
    detector = DiscDetector()
    detector.stages = stages
    assert scan_all([scene(), scene(noise=1), scene((99, 99, RED))], detector)[1] == [None, None]


def test_a_box_is_detected_again_on_request():
    detector, image = DiscDetector(), scene((60, 60, RED), (250, 200, BLUE))
    gate = MotionGate(detector, Settings(), (), 320, 240)
    assert sorted(gate.detect(image).xyxy.tolist()) == sorted(gate.detect(image, again=[0]).xyxy.tolist())
    (region,) = detector.calls[1]
    assert region[2] < 100


def test_context_sees_whole_frames():
    detector = DiscDetector()
    detector.stages = ("boost", "context")
    images = [scene(), scene(noise=1), scene((99, 99, RED))]
    assert scan_all(images, detector)[1] == [None, None]
    assert scan_all(images, detector, stages=("boost",))[1][-1] is not None


def test_a_model_without_boost_has_no_windows():
    detector = DiscDetector()
    detector.stages = ("parts",)
    detector.size_range = None
    found, calls = scan_all([scene(), scene(noise=1), scene((99, 99, RED))], detector, stages=("all",))
    assert (calls, len(found[-1])) == ([None, None], 1)


@pytest.mark.parametrize(("threshold", "scans", "boxes"), [(0.5, 1, 1), (0.95, 2, 0)])
def test_a_detection_may_change_a_little_but_a_weak_box_may_not(threshold, scans, boxes):
    changed = scene((99, 99, RED))
    changed[96:102, 96:102] = 0
    found, calls = scan_all([scene((99, 99, RED)), changed], threshold=threshold)
    assert (len(calls), len(found[-1])) == (scans, boxes)


def test_a_box_keeps_up_with_a_creeping_object():
    images = [scene((60 + n / 2, 99, RED), noise=n) for n in range(FULL_SCAN_EVERY - 1)]
    assert np.abs(np.subtract(scan_all(images)[0], scan_all(images, full_scan=True)[0])).max() <= 3


def test_a_mask_hides_objects_and_their_movement():
    images = [scene((40 + 5 * n, 60, RED), (250, 200, BLUE)) for n in range(10)]
    found, calls = scan_all(images, masks=(Zone.parse("0,0,0.5,0.5"),))
    assert len(calls) == 1
    assert all(len(boxes) == 1 and boxes[0][0] > 200 for boxes in found)


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (7, 5), (241, 323)])
def test_awkward_sizes(shape):
    images = list(np.random.default_rng(0).integers(0, 60, (4, *shape, 3), np.uint8))
    assert scan_all(images + [as_yuv(image) for image in images])[0] == [[]] * 8
