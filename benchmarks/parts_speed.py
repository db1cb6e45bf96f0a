"""What the parts and scene stages cost: likelihood maps against cv2.filter2D, a frame, and the file.

python benchmarks/parts_speed.py VOC2007 voc.edge

Rivals take turns. Frames are timed by the clock, on one thread and on `--threads`, so the machine must be quiet.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import edge_runtime
from edge_export.data import load_dataset
from edge_export.parts.examples import labeller_of
from edge_runtime.parts.matching import likelihood_map

RUN = 10  # pictures in a turn


def timed(work, *arguments):
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def filtered(one_hot, table):
    """The same map from OpenCV. Its one-hot planes are made beforehand, and only for labels that occur."""
    height, width = table.shape[:2]
    total = sum(
        cv2.filter2D(plane, -1, np.float32(table[..., label]), anchor=(0, 0)) for label, plane in one_hot.items()
    )
    return total[: 1 - height, : 1 - width]


def likelihood_maps(model, pixels):
    star = model.parts.views[0].refitted
    steps = np.array([pixels.shape[1] / 640])
    labels = labeller_of(pixels).windows(np.zeros((1, 2)), steps, (240, 320), (star.planes[0],))[0]
    one_hot = {label: np.float32(labels[0] == label) for label in np.unique(labels)}
    ours = theirs = 0
    for table in star.templates * 3:
        (native, own), (expected, other) = timed(likelihood_map, labels, table), timed(filtered, one_hot, table)
        np.testing.assert_allclose(native[0], expected, atol=0.1)
        ours, theirs = ours + own, theirs + other
    each = 1000 / (3 * len(star.shapes))
    print(f"12x12 template on 320x240 cells: {ours * each:.3f} ms, cv2.filter2D {theirs * each:.2f} ms")


def frames(detectors, pictures):
    first = tuple(name for name in detectors[0].stages if name not in ("parts", "scene", "context"))
    choices = [first, (*first, "parts"), (*first, "parts", "scene")] if first else []
    seconds = {(stages, detector): [] for stages in (*choices, ("parts", "scene")) for detector in detectors}
    for start in range(0, len(pictures), RUN):
        for (stages, detector), spent in seconds.items():
            detect = partial(detector.detect, stages=stages)
            detect(pictures[start - 1])
            spent += [timed(detect, pixels)[1] for pixels in pictures[start : start + RUN]]
    for (stages, detector), spent in seconds.items():
        print(f"{'+'.join(stages)}, threads {detector.threads}: {1000 * np.mean(spent):.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, help="a model with parts and scene")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--pictures", type=int, default=100)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detectors = [edge_runtime.load(args.model, threads) for threads in sorted({1, args.threads})]
    model = detectors[0].model
    samples = load_dataset(args.data, purpose="eval", classes=model.classes).samples
    pictures = [sample.read() for sample in samples[:: max(len(samples) // args.pictures, 1)][: args.pictures]]
    likelihood_maps(model, pictures[0])
    frames(detectors, pictures)
    print(f"file: {args.model.stat().st_size / 1000 / len(model.classes):.0f} kB a class")


if __name__ == "__main__":
    main()
