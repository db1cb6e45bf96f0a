import cv2
import numpy as np
import pytest
from loop.support import DiscDetector, Replay, run_loop, scene

from edge_runtime import Yuv420
from edge_runtime.model.lighting import measure, summarise


def tinted(gains, noise=0):
    """A warm scene, under these gains of blue, green and red."""
    return (scene(noise=noise) * np.multiply(gains, (0.8, 1, 1.1))).clip(0, 255).astype(np.uint8)


def warnings_for(images, caplog, lighting=None):
    detector = DiscDetector()
    detector.provenance = {"lighting": lighting or summarise(tinted(gain) for gain in (0.9, 1, 1.1))}
    run_loop(Replay(images), detector)
    return [message for message in caplog.messages if "training pictures" in message]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda image: image // 5, "much darker"),
        (lambda image: image[..., ::-1].copy(), "red and blue were swapped"),
        (lambda image: image[..., [1, 1, 1]].copy(), "grey"),
        (lambda image: (image * (0.6, 1, 1.2)).astype(np.uint8), "much redder"),
        (lambda image: (image * (1, 0.6, 1)).astype(np.uint8), "more purple"),
    ],
)
def test_frames_far_from_the_training_pictures_are_named_once(caplog, change, words):
    (message,) = warnings_for((change(tinted(1, n)) for n in range(80)), caplog)
    assert words in message


@pytest.mark.parametrize("gains", [1, 0.5, (1.1, 1, 0.9), (0.9, 1, 1.1)])
def test_changes_that_a_model_bears_and_a_short_blackout_are_not(caplog, gains):
    assert not warnings_for((tinted(gains, n) * (n > 4) for n in range(80)), caplog)


def test_a_damaged_record_does_not_stop_the_loop(caplog):
    assert not warnings_for([scene()] * 9, caplog, {"brightness": "dark"})


def test_planes_measure_as_their_picture_does():
    image = tinted(1)
    y, u, v = np.split(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420).ravel(), [76800, 96000])
    planes = Yuv420(y.reshape(240, 320), u.reshape(120, 160), v.reshape(120, 160), full_range=False)
    np.testing.assert_allclose(measure(planes), measure(image), rtol=0.03, atol=0.02)
