"""How much does `train --backgrounds` cut false alarms, and what does it cost in recall?

    python benchmarks/loop_backgrounds.py WORK_FOLDER

A model is trained on washers on a clean surface, then used where look-alikes lie around. It is
trained again with a video of that place without washers. Both are scored on later footage, in
which all things lie elsewhere, at their default thresholds.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from loop_scenes import HEIGHT, RADIUS, WIDTH, draw_washers, ground, scattered, write_training_set

import edge_runtime
from edge_runtime.boxes import iou
from edge_runtime.cli import main as command


def cluttered(random, washers):
    """Return a frame with eight look-alikes (discs, square nuts, pale rings), and its washers' boxes."""
    image, centres = ground(random), scattered(random, 8 + washers)
    for x, y in centres[:8].astype(int).tolist():
        kind, radius = random.integers(3), int(random.integers(RADIUS - 3, RADIUS + 4))
        if kind == 0:
            cv2.rectangle(image, (x - radius, y - radius), (x + radius, y + radius), (70, 180, 220), cv2.FILLED)
        else:
            cv2.circle(image, (x, y), radius, (70, 180, 220) if kind == 1 else (170, 190, 190), cv2.FILLED, cv2.LINE_AA)
        if kind != 1:
            cv2.circle(image, (x, y), radius * 2 // 5, (30, 30, 30), cv2.FILLED, cv2.LINE_AA)
    return image, draw_washers(image, centres[8:])


def score(model, frames=200):
    detector, random = edge_runtime.load(model), np.random.default_rng(2)
    false_alarms = found = 0
    for _ in range(frames):
        image, boxes = cluttered(random, 3)
        hits = iou(detector.detect(image).xyxy, boxes) >= 0.5
        false_alarms += (~hits.any(axis=1)).sum()
        found += hits.any(axis=0).sum()
    print(f"{model.name}: {false_alarms} false alarms in {frames} frames, recall {found / (3 * frames):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="models that it holds already are not trained again")
    work = parser.parse_args().work
    write_training_set(work / "washers")
    video, random = work / "place.avi", np.random.default_rng(1)
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"MJPG"), 10, (WIDTH, HEIGHT))
    for _ in range(60):
        writer.write(cluttered(random, 0)[0])
    writer.release()
    for name, options in (("washers", []), ("washers-backgrounds", ["--backgrounds", str(video)])):
        model = work / f"{name}.edge"
        if not model.exists():
            command(["train", str(work / "washers"), "-o", str(model), "--threads", "1", *options])
        score(model)


if __name__ == "__main__":
    main()
