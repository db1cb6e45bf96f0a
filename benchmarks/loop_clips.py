"""CPU time and kept detections of the default loop against --full-scan.

    python benchmarks/loop_clips.py MODEL CLIP --start 400

Three scenes are made of the clip from frame --start on: the clip itself, its fullest frame held still under sensor
noise, and the clip seen by a panning camera. Times are CPU times of the loop's thread, without the time spent getting
frames. Each frame's is the least of --repeats runs, and the two modes take turns. The first frame, which sets the loop
up, is left out.
"""

import argparse
import time
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import edge_runtime
from edge_runtime.boxes import iou
from edge_runtime.frames import to_bgr
from edge_runtime.loop import CameraLoop, Settings
from edge_runtime.loop.sources import FrameSource, open_source

MADE_UP_FRAMES = 300


class TimedSource(FrameSource):
    """Notes the thread's CPU time between one read and the next."""

    name = "benchmark"

    def __init__(self, frames):
        self.frames, self.asked, self.answered = frames, [], []

    def read(self, wait):
        self.asked.append(time.thread_time())
        frame = next(self.frames, None)
        self.finished = frame is None
        self.answered.append(time.thread_time())
        return frame


@dataclass
class Run:
    found: list
    loop: np.ndarray  # seconds of each frame, detection included
    decode: float  # mean seconds, on all threads


def run(detector, source, full_scan):
    found, start = [], time.process_time()
    CameraLoop(detector, source, Settings(full_scan=full_scan)).run(lambda result: found.append(result.detections))
    loop = np.subtract(source.asked[1:], source.answered[:-1])
    return Run(found, loop, (time.process_time() - start - loop.sum()) / len(loop))


def split_times(detector, frames):
    """Return (3, frames) seconds of the default loop: around `detect`, inside it, and the mean spent decoding."""
    source, inside = TimedSource(frames), Counter()

    class Timed(edge_runtime.NativeDetector):
        def detect(self, *args, **options):
            start = time.thread_time()
            found = super().detect(*args, **options)
            inside[len(source.asked) - 1] += time.thread_time() - start
            return found

    timed = run(Timed(detector.model), source, full_scan=False)
    return np.array([(spent - inside[n], inside[n], timed.decode) for n, spent in enumerate(timed.loop)]).T


def clip_frames(clip, start):
    frames = iter(open_source(clip))
    for _ in islice(frames, start):  # here, before the clocks start
        pass
    return frames


def still_frames(frame):
    image = to_bgr(frame.image)
    images = (image + np.random.default_rng(0).normal(0, 3, (7, *image.shape))).clip(0, 255).astype(np.uint8)
    return (replace(frame, image=images[n % 7].copy(), index=n, time=n / 30) for n in range(MADE_UP_FRAMES))


def panned_frames(frames):
    for n, frame in enumerate(islice(frames, MADE_UP_FRAMES)):
        height, width = frame.image.shape[:2]
        left, top = round(0.1 * width * (1 + np.sin(n / 8))), round(0.1 * height * (1 + np.cos(n / 8)))
        yield replace(
            frame, image=to_bgr(frame.image)[top : top + height * 4 // 5, left : left + width * 4 // 5].copy()
        )


def count_kept(full, default):
    """Count the full scan's detections that the default loop has too: same frame and class, IoU >= 0.5."""
    return sum(
        ((iou(a.xyxy, b.xyxy) >= 0.5) & (a.class_id[:, None] == b.class_id)).any(axis=1).sum()
        for a, b in zip(full, default, strict=True)
    )


def compare(name, detector, make_frames, repeats):
    """Print one scene's figures, and return the full scan's detections."""
    pairs = [
        [run(detector, TimedSource(make_frames()), full_scan) for full_scan in (True, False)] for _ in range(repeats)
    ]
    # The first frame also sets the loop up.
    full, default = (np.min([one.loop[1:] for one in runs], axis=0).mean() for runs in zip(*pairs, strict=True))
    wanted, given = (one.found for one in pairs[0])
    count = sum(map(len, wanted))
    print(
        f"{name:7} full {full * 1e6:.0f} us, default {default * 1e6:.0f} us ({default / full:.2f}), "
        f"kept {count_kept(wanted, given) / max(count, 1):.1%} of {count}, gave {sum(map(len, given))}"
    )
    return wanted


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("clip", type=Path)
    parser.add_argument("--start", type=int, default=0, help="first frame after those trained on")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = edge_runtime.load(args.model)

    def clip():
        return clip_frames(args.clip, args.start)

    found = compare("clip", detector, clip, args.repeats)
    times = np.min([split_times(detector, clip()) for _ in range(args.repeats)], axis=0)[:, 1:]
    (overhead, detect, decode), scanned = times.mean(axis=1), np.mean(times[1] > 0)
    print(
        f"        default scans {scanned:.0%} of the frames; its overhead of {overhead * 1e6:.0f} us is "
        f"{overhead / (decode + detect):.1%} of decode ({decode * 1e6:.0f} us) + detect"
    )
    fullest = next(clip_frames(args.clip, args.start + int(np.argmax([len(each) for each in found]))))
    compare("still", detector, lambda: still_frames(fullest), args.repeats)
    compare("panned", detector, lambda: panned_frames(clip()), args.repeats)


if __name__ == "__main__":
    main()
