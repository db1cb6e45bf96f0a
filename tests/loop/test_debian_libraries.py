import os
import subprocess
from pathlib import Path

from loop.support import debian_python

ROOT = Path(__file__).parents[2]


def test_video_on_the_pyav_and_opencv_that_a_pi_has(tmp_path):
    command = [debian_python(), "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    command += [
        "tests/loop/test_video.py",
        "tests/loop/test_clips.py::test_a_clip_holds_the_seconds_before_and_after_its_event",
    ]
    command += ["-k", "not slow_decoder and not (killed and mkv)"]
    run = subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-5000:]
