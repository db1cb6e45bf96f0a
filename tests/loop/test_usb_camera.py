import json
import os
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path
from unittest.mock import Mock

import cv2
import pytest
from loop.support import debian_python, program, scene

from edge_runtime.loop.sources import open_source

HERE = Path(__file__).parent
CASES = [
    ({}, "YUYV 640x480 30", []),
    ({"fps": 10}, "YUYV 640x480 15", []),
    ({"fps": 0.2, "size": [600, 400]}, "YUYV 640x480 15", []),
    ({"size": [1280, 720]}, "MJPG 1280x720 30", []),
    ({"size": [1280, 720], "fps": 10}, "YUYV 1280x720 10", []),
    ({"size": [1920, 1080], "fps": 5}, "MJPG 1920x1080 30", []),
    ({"focus": 35, "exposure": [8, 20], "white_balance": [4500]}, "YUYV 640x480 30", [0, 0, 1, 20, 35, 80, 4500]),
]


@pytest.fixture(scope="module")
def webcam_environment(tmp_path_factory):
    pytest.importorskip("Cython")
    folder = tmp_path_factory.mktemp("webcam")
    (folder / "videodev2").symlink_to(Path(pytest.importorskip("videodev2").__file__).parent)
    source, library = folder / "ioctl_hook.c", folder / "hook.so"
    subprocess.run([sys.executable, "-m", "cython", "-3", HERE / "ioctl_hook.pyx", "-o", source], check=True)
    include = f"-I{sysconfig.get_path('include')}"
    subprocess.run([program("gcc"), "-shared", "-fPIC", include, source, "-o", library], check=True)
    return os.environ | {"LD_PRELOAD": str(library), "PYTHONPATH": f"{folder}:{HERE.parents[1]}"}


@pytest.mark.parametrize("opencv", ["pip", "apt"])
def test_the_format_that_gives_the_size_and_rate_is_chosen(webcam_environment, tmp_path, opencv):
    python = sys.executable if opencv == "pip" else debian_python()
    command = [python, HERE / "fake_webcam.py", tmp_path / "buffers", json.dumps([case[0] for case in CASES])]
    answers = json.loads(subprocess.check_output(command, env=webcam_environment, timeout=120))
    assert answers == [[mode, controls] for _, mode, controls in CASES]


@pytest.mark.parametrize("system", ["linux", "darwin"])
def test_linux_takes_v4l2_and_macos_opens_on_the_main_thread_first(monkeypatch, system):
    opened = []

    def capture(number, backend=cv2.CAP_ANY):
        opened.append((backend, threading.current_thread() is threading.main_thread()))
        return Mock(read=lambda: (True, scene()), get=lambda _: 0)

    monkeypatch.setattr(cv2, "VideoCapture", capture)
    monkeypatch.setattr(sys, "platform", system)
    with open_source("0") as source:
        next(iter(source))
    assert opened[0] == ((cv2.CAP_V4L2, False) if system == "linux" else (cv2.CAP_ANY, True))
