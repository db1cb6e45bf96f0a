"""CPU time and kept detections of the default loop against --full-scan.

    python benchmarks/loop_clips.py MODEL CLIP --start 400

Three scenes are made of the clip from frame --start on: the clip itself, its fullest frame held
still under sensor noise, and the clip seen by a panning camera. Times are CPU times, the least of
--repeats runs; the loop's are those of its own thread, without the time spent getting frames.
"""

import argparse
import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import edge_runtime
from edge_runtime.boxes import iou
from edge_runtime.loop import CameraLoop, Settings
from edge_runtime.loop.sources import Source, open_source

MADE_UP_FRAMES = 300


class TimedSource(Source):
    name = "benchmark"

    def __init__(self, frames):
        self.frames, self.seconds = frames, 0.0

    def read(self, wait):
        start = time.thread_time()
        frame = next(self.frames, None)
        self.finished = frame is None
        self.seconds += time.thread_time() - start
        return frame


class TimedDetector:
    def __init__(self, detector):
        self.detector, self.seconds, self.calls = detector, 0.0, 0

    def __getattr__(self, name):
        return getattr(self.detector, name)

    def detect(self, *args, **options):
        start = time.thread_time()
        found = self.detector.detect(*args, **options)
        self.seconds += time.thread_time() - start
        self.calls += 1
        return found


@dataclass
class Run:
    found: list
    scans: int
    loop: float  # seconds per frame, detection included
    detect: float
    decode: float


def run(detector, frames, full_scan):
    source, timed, found = TimedSource(frames), TimedDetector(detector), []
    process, thread = time.process_time(), time.thread_time()
    CameraLoop(timed, source, Settings(full_scan=full_scan)).run(lambda result: found.append(result.detections))
    loop = time.thread_time() - thread - source.seconds
    decode = time.process_time() - process - loop
    return Run(found, timed.calls, *(seconds / len(found) for seconds in (loop, timed.seconds, decode)))


def clip_frames(clip, start):
    frames = iter(open_source(clip))
    for _ in islice(frames, start):  # here, before the clocks start
        pass
    return frames


def still_frames(frame):
    noise = np.random.default_rng(0).normal(0, 3, (7, *frame.image.shape))
    images = (frame.image + noise).clip(0, 255).astype(np.uint8)
    return (replace(frame, image=images[n % 7].copy(), index=n, time=n / 30) for n in range(MADE_UP_FRAMES))


def panned_frames(frames):
    for n, frame in enumerate(islice(frames, MADE_UP_FRAMES)):
        height, width = frame.image.shape[:2]
        shift = np.float32([[1, 0, 0.15 * width * np.sin(n / 12)], [0, 1, 0.1 * height * np.cos(n / 12)]])
        yield replace(frame, image=cv2.warpAffine(frame.image, shift, (width, height), borderMode=cv2.BORDER_REFLECT))


def count_kept(full, default):
    """Count the full scan's detections that the default loop has too: same frame and class, IoU >= 0.5."""
    return sum(
        ((iou(a.xyxy, b.xyxy) >= 0.5) & (a.class_id[:, None] == b.class_id)).any(axis=1).sum()
        for a, b in zip(full, default, strict=True)
    )


def compare(name, detector, make_frames, repeats):
    pairs = [[run(detector, make_frames(), full_scan) for full_scan in (True, False)] for _ in range(repeats)]
    full, default = (min(runs, key=lambda one: one.loop) for runs in zip(*pairs, strict=True))
    wanted, given = (sum(map(len, one.found)) for one in (full, default))
    print(
        f"{name:7} full {full.loop * 1e3:.3f} ms, default {default.loop * 1e3:.3f} ms "
        f"({default.loop / full.loop:.2f}), scanned {default.scans}/{len(default.found)} frames, "
        f"kept {count_kept(full.found, default.found) / max(wanted, 1):.1%} of {wanted} (gave {given})"
    )
    return full, default


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("clip", type=Path)
    parser.add_argument("--start", type=int, default=0, help="first frame after those trained on")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = edge_runtime.load(args.model)

    full, default = compare("clip", detector, lambda: clip_frames(args.clip, args.start), args.repeats)
    for name, one in (("full", full), ("default", default)):
        overhead = one.loop - one.detect
        share = overhead / (one.decode + one.detect)
        print(f"  {name} overhead {overhead * 1e6:.0f} us, {share:.1%} of decode ({one.decode * 1e3:.2f} ms) + detect")
    fullest = next(clip_frames(args.clip, args.start + int(np.argmax([len(found) for found in full.found]))))
    compare("still", detector, lambda: still_frames(fullest), args.repeats)
    compare("panned", detector, lambda: panned_frames(clip_frames(args.clip, args.start)), args.repeats)


if __name__ == "__main__":
    main()
