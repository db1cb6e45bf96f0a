"""A stand-in detector, drawn scenes, scripted cameras and real servers on loopback."""

import http.client
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge_runtime import Detections, Detector
from edge_runtime.boxes import intersection
from edge_runtime.frames import to_bgr
from edge_runtime.loop import CameraLoop, Settings
from edge_runtime.loop.live import Camera
from edge_runtime.loop.source import CapturedFrame, FrameSource
from edge_runtime.stages import parse_stages

RED, BLUE = (30, 30, 220), (220, 30, 30)


class DiscDetector(Detector):
    """Finds red and blue blobs by colour, so that a test knows exactly what the loop was told."""

    supports_regions, threshold, overlap, stages = True, 0.5, 0.4, ("boost",)

    def __init__(self, classes=("red", "blue"), delay=0.0):
        self.provenance = {}
        self.classes, self.delay = classes, delay
        self.class_thresholds, self.calls = {}, []

    def choose_stages(self, names):
        return parse_stages(names, self.stages)

    def size_range(self, width, height, *_):
        return 24.0, float(min(width, height))

    def find(self, frame, request):
        self.calls.append(regions := request.regions)
        time.sleep(self.delay)
        blue, _, red = cv2.split(to_bgr(frame))
        rows = []
        for class_id, excess in enumerate((cv2.subtract(red, blue), cv2.subtract(blue, red))):
            for outline in cv2.findContours((excess > 90).view(np.uint8), cv2.RETR_EXTERNAL, 1)[0]:
                x, y, width, height = cv2.boundingRect(outline)
                if width * height > 100:
                    rows.append((x, y, x + width, y + height, class_id))
        table = np.array(rows, np.float32).reshape(-1, 5)
        found = detections(table[:, :4], table[:, 4])
        return found if regions is None else found[intersection(found.xyxy, regions).any(axis=1)]


def detections(boxes, class_ids=0):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return Detections(boxes, np.full(len(boxes), 0.9, np.float32), (np.zeros(len(boxes)) + class_ids).astype(np.int64))


_random = np.random.default_rng(0)
_GROUND = cv2.resize(_random.integers(70, 150, (12, 16, 1), np.uint8).repeat(3, axis=2), (320, 240))
_NOISE = _random.integers(0, 6, (300, 320, 3), np.uint8)


def scene(*discs, noise=0, size=None):
    """A 320x240 grey ground with (x, y, colour) discs; each value of `noise` gives other grain."""
    image = _GROUND.copy()
    for x, y, colour in discs:
        cv2.circle(image, (round(x), round(y)), 14, colour, cv2.FILLED)
    image += _NOISE[noise % 60 :][:240]
    return cv2.resize(image, size) if size else image


def passing_disc(frames=40):
    return [scene((20 + 7 * step, 120, RED), noise=step) for step in range(frames)]


def write_video(path, images, fps=10):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, images[0].shape[1::-1])
    for image in images:
        writer.write(image)
    writer.release()
    return path


def read_video(path):
    capture = cv2.VideoCapture(str(path))
    return [image for _, image in iter_while(capture.read)]


def iter_while(read):
    while (result := read())[0]:
        yield result


def read_lines(path):
    text = Path(path).read_text()
    assert not text or text.endswith("\n")
    return [json.loads(line) for line in text.splitlines()]


class Replay(FrameSource):
    """Images at ten frames a second of source time, as fast as they are read."""

    name, fps = "replay", 10.0

    def __init__(self, images):
        self._images = enumerate(images)

    def read(self, wait):
        for index, image in self._images:
            return CapturedFrame(image, index, index / self.fps, time.monotonic())
        self.finish()
        return None


class ScriptedCamera(Camera):
    """Is its own `connect`. `show(count)` gives each frame; None makes the camera absent."""

    def __init__(self, show, period=0.01):
        self.show, self.period = show, period
        self.count = 0
        self.connections = []

    def __call__(self):
        self.connections.append(time.monotonic())
        return self

    def read(self):
        time.sleep(self.period)
        if self.show is None:
            raise ConnectionError("is unplugged")
        self.count += 1
        return self.show(self.count)

    def close(self):
        pass


def still_disc(count):
    return scene((100, 100, RED), noise=count)


def run_loop(source, detector=None, **settings):
    """Run to the end; return the summary and every frame's result."""
    results = []
    summary = CameraLoop(detector or DiscDetector(), source, Settings(**settings)).run(results.append)
    return summary, results


@contextmanager
def running(source, detector=None, **settings):
    """Run a loop on another thread; yield the lists that its results and events go to."""
    results, events = [], []
    loop = CameraLoop(detector or DiscDetector(), source, Settings(**settings))
    thread = threading.Thread(target=loop.run, args=(results.append, events.append))
    thread.start()
    try:
        yield results, events
    finally:
        loop.stop()
        thread.join(20)
    assert not thread.is_alive()


def kinds(events):
    return [event.type for event in events]


def object_events(events):
    """Leave out outages, which a starved machine may add to a test."""
    return [event for event in events if event.track_id]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def ask(port, path, method="GET", body=None, headers=None):
    """Return the preview's status code and answer, parsed if it is JSON."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.load(response) if is_json else response.read()


def put_shapes(port, shapes, headers=None):
    body = {"shapes": shapes, "version": ask(port, "/status.json")[1]["version"]}
    return ask(port, "/shapes.json", "PUT", json.dumps(body), headers)


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"needs {name}")


def debian_python():
    """The system's interpreter, if it has apt's libraries and can load the kernels that were built here."""
    check = "import av, cv2, PIL, pytest, edge_runtime; edge_runtime.load('faces')"
    python = program("/usr/bin/python3")
    if subprocess.run([python, "-c", check], cwd=Path(__file__).parents[2], capture_output=True).returncode:
        pytest.skip("needs python3-av, python3-opencv, python3-pil and python3-pytest")
    return python


class Server:
    """A program on a loopback port, which can be killed and started again."""

    def __init__(self, port, command):
        self.port, self._command = port, command

    def launch(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def start(self):
        self.launch()
        wait_until(lambda: is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


def start_command(*arguments, **options):
    """Start `edge-runtime` in a process of its own, with every model standing for `DiscDetector`."""
    code = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
        "import edge_runtime, edge_runtime.cli, loop.support\n"
        "edge_runtime.load = lambda *_, **__: loop.support.DiscDetector()\n"
        "sys.exit(edge_runtime.cli.main())"
    )
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], text=True, **options)
