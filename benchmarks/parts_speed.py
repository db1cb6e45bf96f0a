"""What the parts and scene stages cost: likelihood maps against cv2.filter2D, a frame, the file and the learning.

python benchmarks/parts_speed.py VOC2007 voc.edge [--learn]

All times are CPU time on one thread, and rivals take turns.
"""

import argparse
import resource
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import edge_runtime
from edge_export.boost.training import train_boost
from edge_export.data import load_dataset
from edge_export.data.holdback import split_held_back
from edge_export.parts.examples import labeller_of
from edge_export.parts.training import train_parts
from edge_export.run import start_run
from edge_runtime.model import Model
from edge_runtime.parts.matching import likelihood_map

PICTURES = 300
RUN = 10  # pictures in a turn


def timed(work, *arguments):
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def filtered(one_hot, table):
    """The same map from OpenCV. Its one-hot planes are made beforehand, and only for labels that occur."""
    height, width = table.shape[:2]
    total = sum(
        cv2.filter2D(plane, -1, np.float32(table[..., label]), anchor=(0, 0)) for label, plane in one_hot.items()
    )
    return total[: 1 - height, : 1 - width]


def likelihood_maps(model, pixels):
    for kind in ("generative", "refitted"):
        star = getattr(model.parts.views[0], kind)
        labels = labeller_of(pixels).windows(
            np.zeros((1, 2)), np.array([pixels.shape[1] / 640]), (240, 320), (star.planes[0],)
        )[0]
        one_hot = {label: np.float32(labels[0] == label) for label in np.unique(labels) if star.tables[:, label].any()}
        ours = theirs = 0
        for table in star.templates * 3:
            (native, own), (expected, other) = timed(likelihood_map, labels, table), timed(filtered, one_hot, table)
            np.testing.assert_allclose(native[0], expected, atol=0.1)
            ours, theirs = ours + own, theirs + other
        each = 1000 / (3 * len(star.shapes))
        print(
            f"12x12 template on 320x240 cells of {len(one_hot)} labels: {ours * each:.3f} ms, "
            f"cv2.filter2D {theirs * each:.2f} ms, {theirs / ours:.1f} times as long"
        )


def frames(detector, pictures):
    held = detector.model.trained_stages
    seconds = dict.fromkeys([held[:count] for count in range(1, len(held) + 1)], 0.0)
    for start in range(0, len(pictures), RUN):
        for stages in seconds:
            detect = partial(detector.detect, stages=stages)
            detect(pictures[start - 1])
            seconds[stages] += sum(timed(detect, pixels)[1] for pixels in pictures[start : start + RUN])
    for stages, spent in seconds.items():
        print(
            f"{'+'.join(stages)}: {1000 * spent / len(pictures):.2f} ms, {spent / seconds[held[:1]]:.2f} of boost alone"
        )


def learning(data, classes):
    fit, held_back = split_held_back(load_dataset(data, classes=classes))
    with start_run(0, 1, False) as run:
        (boost, overlap, symmetry), boosting = timed(train_boost, fit, held_back, None, None, run)
        model = Model(classes, ("boost",), overlap=overlap, boost=boost)
        _, spent = timed(train_parts, model, fit, held_back, ("parts", "scene"), symmetry, run)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"learning: boost {boosting:.0f} s, parts and scene {spent:.0f} s ({spent / boosting:.2f}), peak {peak:.2f} GB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, help="a model with boost, parts and scene")
    parser.add_argument("--learn", action="store_true", help="also train the stages anew, which takes minutes")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = edge_runtime.load(args.model)
    samples = load_dataset(args.data, purpose="eval", classes=detector.classes).samples
    pictures = [sample.read() for sample in samples[:: max(len(samples) // PICTURES, 1)][:PICTURES]]
    likelihood_maps(detector.model, pictures[0])
    frames(detector, pictures)
    print(f"file: {args.model.stat().st_size / 1000 / len(detector.classes):.0f} kB a class")
    if args.learn:
        learning(args.data, detector.classes)


if __name__ == "__main__":
    main()
