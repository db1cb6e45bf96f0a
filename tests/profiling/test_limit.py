import time

import pytest
from loop.support import ScriptedCamera, still_disc

from edge_runtime.loop.live import LiveSource
from edge_runtime.profiling import Feed, Setup, feed, profile
from edge_runtime.profiling.limit import find_limit
from edge_runtime.profiling.samples import spread
from edge_runtime.profiling.sensors import Reading


def limit(stages, flags=(), cpu_fraction=1.0, live=False, fps_cap=None, two_threads=1.0, **options):
    """The limit of a run whose stages take so many milliseconds."""
    total = sum(stages.values())
    run = {
        "fps": 1e3 / total,
        "frame": spread([total / 1e3]),
        "detect": spread([(total - stages["capture"]) / 1e3]),
        "stages": {name: spread([ms / 1e3]) for name, ms in stages.items()},
        "cpu_fraction": cpu_fraction,
        "health": {"flags": list(flags)},
    }
    scaling = [{"threads": 1, "p50_ms": 1.0}, {"threads": 2, "p50_ms": 1 / two_threads}]
    return find_limit(run, {"live": live, "generated": False, "fps_cap": fps_cap}, Setup("faces", **options), scaling)


SLOW_SCAN, SLOW_CAPTURE = {"capture": 4, "channels": 3, "scan": 3.5}, {"capture": 90, "scan": 10}


@pytest.mark.parametrize(
    ("stages", "options", "cause", "words"),
    [
        (SLOW_CAPTURE, {"live": True, "flags": ["hot"]}, "camera", "10.0 fps (detection alone could do 100)"),
        (SLOW_CAPTURE, {"live": True, "fps_cap": 10}, "camera", "raise --fps"),
        (SLOW_CAPTURE, {}, "capture", "90% of a frame's time"),
        (SLOW_SCAN, {"flags": ["throttled"]}, "heat", "fan"),
        (SLOW_SCAN, {"cpu_fraction": 0.5}, "other programs", "50% of the time"),
        (SLOW_SCAN, {}, "scan", "try --effort fast, a larger --min-size"),
        (SLOW_SCAN, {"effort": "fast"}, "scan", "try a larger --min-size"),
        (SLOW_SCAN, {"two_threads": 1.7}, "scan", "try --threads 2 (1.7 times as fast)"),
        ({"capture": 1, "network": 20}, {"live": True}, "network", "--effort fast"),
        ({"capture": 1, "onnxruntime": 20}, {}, "onnxruntime", "smaller input"),
        ({"capture": 1, "unheard of": 20}, {}, "unheard of", "--size"),
    ],
)
def test_the_cause_and_its_remedy_are_named(stages, options, cause, words):
    found = limit(stages, **options)
    assert found["cause"] == cause
    assert words in found["sentence"]


def test_a_camera_s_rate_is_not_overstated_by_slow_sensors(monkeypatch):
    monkeypatch.setattr(feed, "open_source", lambda *_: LiveSource(ScriptedCamera(still_disc, period=0.05), "camera"))
    report = profile(Setup("faces"), Feed("0"), 0.5, lambda: time.sleep(0.04) or Reading())
    assert report["fps"] == report["frames"] / report["seconds"] < 24
    assert report["limit"]["cause"] == "camera"
