import pytest
from loop.support import Replay, passing_disc, run_loop

PLAY = """
const [name, done] = arguments, video = document.createElement("video");
Object.assign(video, {muted: true, playbackRate: 16, defaultPlaybackRate: 16, src: name});
video.onended = () => done([video.videoWidth, video.currentTime]);
video.play().catch(error => done(String(error)));
"""


def test_recordings_and_clips_play_to_their_end_in_chromium(browser, tmp_path):
    for name in ("a.mp4", "a.mkv", "a.mov"):
        run_loop(Replay(passing_disc(25)), record=tmp_path / name, clips=tmp_path)
    (tmp_path / "empty.html").touch()
    browser.get((tmp_path / "empty.html").as_uri())
    for name in ("a.mp4", "a.mkv", "a.mov", "clip-00000001-enter-red.mp4"):
        assert browser.execute_async_script(PLAY, name) == [320, pytest.approx(2.45, abs=0.06)]
