"""Zone entries while nothing moves: real pictures, each held still for ten minutes under sensor noise.

    python benchmarks/loop_still.py faces PICTURES

Of a sample of the folder, it takes the pictures that have a box nearest the threshold:
their detections flicker most. Three zones cover each: the whole picture, and its two halves.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import edge_runtime
from edge_runtime.images import list_images, read_image
from edge_runtime.loop import ObjectCounter, Settings, Zone

ZONES = tuple(map(Zone.parse, ("all=0,0,1,1", "left=0,0,0.5,1", "right=0.5,0,1,1")))
SECONDS, SETTLING_SECONDS = 600, 30
SLACK = 1 << 20  # values of noise beyond one frame's; each frame takes them from another offset


def doubt(detector, path):
    """Return how far a picture's most doubtful box lies from its threshold."""
    found = detector.detect(read_image(path), 0.1)
    return np.abs(found.confidence - detector.thresholds()[found.class_id]).min(initial=1)


def hold_still(detector, image, args, random):
    """Return the entries of zone `all` while settling, those of any zone afterwards, and the leaves afterwards."""
    noise = random.normal(0, args.sigma, image.size + SLACK).round().astype(np.int16)
    counter, clean = ObjectCounter(detector, Settings(zones=ZONES, full_scan=args.full_scan)), image.astype(np.int16)
    early = late = leaves = 0
    for index in range(round(SECONDS * args.fps)):
        grain = noise[random.integers(SLACK) :][: image.size].reshape(image.shape)
        for event in counter.update(cv2.add(clean, grain, dtype=cv2.CV_8U), index / args.fps)[1]:
            if index < SETTLING_SECONDS * args.fps:
                early += event.type == "enter" and event.zone == "all"
            else:
                late += event.type == "enter" and event.zone is not None
                leaves += event.type == "leave" and event.zone is None
    return early, late, leaves


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--sample", type=int, default=400, help="pictures to choose from; --count takes any")
    parser.add_argument("--fps", type=float, default=5)
    parser.add_argument("--sigma", type=float, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--full-scan", action="store_true")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector, random = edge_runtime.load(args.model), np.random.default_rng(args.seed)
    sample = random.permutation(list_images(args.pictures))[: args.sample]
    rows = []
    for path in sorted(sample, key=lambda path: doubt(detector, path))[: args.count]:
        rows.append(hold_still(detector, read_image(path), args, random))
        print(path.name, *rows[-1], flush=True)
    early, late, leaves = np.sum(rows, axis=0)
    print(f"{early} objects in the first {SETTLING_SECONDS} s; afterwards {late} zone entries and {leaves} leaves")


if __name__ == "__main__":
    main()
