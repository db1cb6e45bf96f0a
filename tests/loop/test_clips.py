import numpy as np
import pytest
from loop.support import RED, DiscDetector, Replay, run_loop, scene

from edge_runtime.loop import Line, Settings
from edge_runtime.loop.sources import open_source


def visits(*spans, frames):
    """Ten frames a second, with a disc in view during each (first, last) span."""
    return Replay(scene(*[(99, 99, RED)] * any(a <= n <= b for a, b in spans), noise=n) for n in range(frames))


def disc_seen(path):
    with open_source(path) as source:
        return {round(frame.time, 1): len(DiscDetector().detect(frame.image)) > 0 for frame in source}


def test_a_clip_holds_the_seconds_before_and_after_its_event(tmp_path):
    run_loop(visits((100, 110), (250, 260), frames=270), clips=tmp_path)
    first, second = sorted(tmp_path.glob("*.mp4"))
    assert first.name == "clip-00000001-enter-red.mp4"
    seen = disc_seen(first)
    np.testing.assert_allclose(np.diff(list(seen)), 0.1, atol=0.001)
    arrival = min(time for time in seen if seen[time])
    assert 2.7 <= arrival <= 5 and 3 <= max(seen) - arrival <= 3.4
    assert sum(disc_seen(second).values()) == 11  # cut short by the end of the source


def test_events_in_a_row_make_clips_of_a_bounded_length_that_miss_none(tmp_path):
    images = (scene((20 + 14 * (n % 20), 60 + 100 * (n // 20 % 2), RED), noise=n) for n in range(400))
    summary, _ = run_loop(Replay(images), clips=tmp_path, lines=(Line.parse("0.5,0,0.5,1"),))
    lengths = [max(disc_seen(path)) for path in tmp_path.glob("*.mp4")]
    assert len(lengths) == 2 and max(lengths) <= 28 and sum(lengths) >= 40
    assert not summary.unwritten


def test_old_clips_make_room_and_the_user_s_stay(tmp_path):
    (mine := tmp_path / "clip-00000002-enter-red.mp4").write_text("mine")
    run_loop(visits(*((n, n + 5) for n in range(10, 800, 80)), frames=800), clips=tmp_path, max_megabytes=0.1)
    clips = sorted(set(tmp_path.glob("*.mp4")) - {mine})
    assert 0 < len(clips) < 10 and clips[-1].name.startswith("clip-00000011")
    assert len(clips) == 1 or sum(path.stat().st_size for path in clips) <= 0.1e6
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("live", [False, True])
def test_only_a_camera_s_output_is_capped_by_default(live):
    assert Settings().storage_cap(live) == (1e9 if live else np.inf)
    assert Settings(max_megabytes=5).storage_cap(live) == 5e6
