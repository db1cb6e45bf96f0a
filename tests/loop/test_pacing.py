from types import SimpleNamespace

import pytest
from loop.support import scene

from edge_runtime.loop import pacing
from edge_runtime.loop.source import CapturedFrame


def test_a_video_keeps_its_own_pace_only_while_it_is_watched(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + max(seconds, 1e-9))
    monkeypatch.setattr(pacing, "time", clock)
    pacer, shown, image = pacing.Pacer(lambda: 200 <= len(shown) < 300, lambda: False), [], scene()
    for index in range(400):
        pacer.wait(frame := CapturedFrame(image, index, index / 10, clock.now))
        shown.append(frame.captured)
        clock.now += 0.01  # detection
    assert shown[9] == pytest.approx(0.9)  # time for a browser to open
    assert shown[199] - shown[149] == pytest.approx(0.5)
    assert shown[299] - shown[200] == pytest.approx(9.9)
    assert shown[399] - shown[300] == pytest.approx(0.99)
