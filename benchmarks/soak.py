"""Run `edge-runtime run` for 200,000 frames through 50 camera and 50 broker outages (Linux).

    python benchmarks/soak.py washers.edge     # see loop_scenes.py; needs mosquitto

The camera is a 640x480 HTTP stream of a moving belt, uncompressed so that it can run far faster
than a real one. Every output is on. Outages alternate between a cut and a stall. Memory, threads and
descriptors of the real process are read from /proc before each outage. Exits with 1 if a target is missed.
"""

import argparse
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from loop_scenes import HEIGHT, WIDTH, draw_washers, ground

TIMEOUT = 1.0
WARM_UP = 0.1  # of the run


class Camera:
    """Serves YUV4MPEG over HTTP on loopback."""

    def __init__(self, fps):
        belt = ground(np.random.default_rng(0))
        draw_washers(belt, np.array([[100.0, 200], [420, 280]]))
        rolled = (np.roll(belt, shift, axis=1) for shift in range(0, WIDTH, 4))
        self.frames = [b"FRAME\n" + cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420).tobytes() for image in rolled]
        self.period, self.sent, self.fault = 1 / fps, 0, None
        self.server = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            with self.server.accept()[0] as client, suppress(OSError):
                client.recv(4096)
                client.sendall(f"HTTP/1.0 200 OK\r\n\r\nYUV4MPEG2 W{WIDTH} H{HEIGHT} F30:1 C420jpeg\n".encode())
                while not self.fault:
                    client.sendall(self.frames[self.sent % len(self.frames)])
                    self.sent += 1
                    time.sleep(self.period)
                fault, self.fault = self.fault, None
                time.sleep(1.5 * TIMEOUT if fault == "stall" else 0)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def process_status(pid):
    return dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def megabytes(text):
    return int(text.split()[0]) * 1024 / 1e6


def usage(pid):
    """Return resident MB, threads, descriptors and MB of data: the least of a few looks, past passing requests."""
    looks = []
    for _ in range(5):
        time.sleep(0.1)
        status = process_status(pid)
        descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
        looks.append((megabytes(status["VmRSS"]), int(status["Threads"]), descriptors, megabytes(status["RssAnon"])))
    return np.min(looks, axis=0)


def wait_for_frames(loop, port, count):
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    while loop.poll() is None:
        time.sleep(0.25)
        with suppress(OSError):
            fetch(f"http://127.0.0.1:{port}/frame.jpg", timeout=5).read()
            status = json.load(fetch(f"http://127.0.0.1:{port}/status.json", timeout=5))
            if status["frame"] - status["dropped"] >= count and not status["outage"]:
                return
    sys.exit("the loop has ended")


def soak(args, work):
    camera, broker_port, preview_port = Camera(args.fps), free_port(), free_port()
    mosquitto = [shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-p", str(broker_port)]
    options = {
        "source": f"http://127.0.0.1:{camera.server.getsockname()[1]}/",
        "timeout": TIMEOUT,
        "mqtt": f"127.0.0.1:{broker_port}",
        "preview": preview_port,
        "line": "0.5,0,0.5,1",
        "zone": "0.2,0,0.4,1",
        "max-megabytes": 10,
        **{name: work / name for name in ("jsonl", "events", "snapshots", "clips", "collect", "state")},
        "record": work / "out.mp4",
    }
    command = [Path(sys.executable).with_name("edge-runtime"), "run", args.model]
    broker = subprocess.Popen(mosquitto, stderr=subprocess.DEVNULL)
    with (work / "log").open("w") as log:
        loop = subprocess.Popen([*command, *(f"--{name}={value}" for name, value in options.items())], stderr=log)
    samples = []
    try:
        for outage in range(args.outages + 1):
            wait_for_frames(loop, preview_port, args.frames * (outage + 1) / (args.outages + 1))
            samples.append(usage(loop.pid))
            print(
                "{:3d}: {:.1f} MB, {:.0f} threads, {:.0f} descriptors, {:.1f} MB of data".format(outage, *samples[-1]),
                file=sys.stderr,
            )
            if outage < args.outages:
                camera.fault = ("cut", "stall")[outage % 2]
                broker.kill()
                broker.wait()
                time.sleep(0.3)
                broker = subprocess.Popen(mosquitto, stderr=subprocess.DEVNULL)
        peak = megabytes(process_status(loop.pid)["VmHWM"])
    finally:
        for process in (loop, broker):
            process.terminate()
            process.wait()
    return np.array(samples), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--frames", type=int, default=200_000)
    parser.add_argument("--outages", type=int, default=50)
    parser.add_argument("--fps", type=float, default=500, help="the camera's highest rate")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        samples, peak = soak(args, Path(work))
        log = Path(work, "log").read_text()
    print(log[log.rfind("\n", 0, log.rfind(" frames at ")) + 1 :], end="")
    print(f"{log.count('publishing under') - 1} reconnections to the broker")
    warm = samples[int(WARM_UP * len(samples)) :]
    first, last = (half.max(axis=0) for half in np.array_split(warm, 2))
    spread = np.ptp(warm[:, 3])  # the kernel evicts and reloads pages of code as it likes
    print(
        f"memory after warm-up: {warm[:, 0].min():.1f} to {warm[:, 0].max():.1f} MB, "
        f"data within {spread:.1f} MB; peak {peak:.1f} MB"
    )
    print(
        f"first and second half: {first[1]:.0f} and {last[1]:.0f} threads, {first[2]:.0f} and {last[2]:.0f} descriptors"
    )
    return int(spread > 5 or peak >= 120 or (last[1:3] > first[1:3]).any())


if __name__ == "__main__":
    sys.exit(main())
