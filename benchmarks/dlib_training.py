"""The time of dlib's trainer on a set, to put beside the training times of suite.py.

python benchmarks/dlib_training.py ../shared/data/cells --seconds 170
"""

import argparse
import multiprocessing
import os
import sys
import time

import cv2
import numpy as np

from edge_export.boost.shapes import log_aspects
from edge_export.data import load_dataset
from edge_runtime.boxes import area, iou

WINDOW = 80  # dlib's default, in pixels


def train_dlib(data):
    """One detector a class, with no mirrored copies, on the boxes that it accepts, enlarged to fit its window."""
    import dlib

    dataset = load_dataset(data)
    images = [sample.read()[..., ::-1].copy() for sample in dataset.samples]
    for class_id, name in enumerate(dataset.classes):
        began = time.perf_counter()
        boxes = [sample.xyxy[sample.class_id == class_id] for sample in dataset.samples]
        every = np.vstack(boxes)
        scale, aspect = max(1, WINDOW / np.quantile(np.sqrt(area(every)), 0.1)), np.median(log_aspects(every))
        boxes = [
            scale * own[(scale**2 * area(own) >= WINDOW**2) & (abs(log_aspects(own) - aspect) < 0.3)] for own in boxes
        ]
        boxes = [own[np.tril(iou(own, own), -1).max(axis=1, initial=0) < 0.4] for own in boxes]
        options = dlib.simple_object_detector_training_options()
        options.num_threads, options.C, options.upsample_limit = os.cpu_count(), 5, 0
        rectangles = [[dlib.rectangle(*box) for box in own.astype(int).tolist()] for own in boxes]
        enlarged = [cv2.resize(image, None, fx=scale, fy=scale) for image in images]
        dlib.train_simple_object_detector(enlarged, rectangles, options)
        print(f"dlib, {name}: {time.perf_counter() - began:.0f} s", file=sys.stderr, flush=True)


def time_dlib(data, limit):
    began, process = time.perf_counter(), multiprocessing.Process(target=train_dlib, args=(data,))
    process.start()
    process.join(limit)
    process.kill()
    return {None: f"over {limit}", 0: f"{time.perf_counter() - began:.0f}"}.get(process.exitcode, "failed")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seconds", type=int, default=600, help="stop it after this long")
    args = parser.parse_args()
    print(f"dlib, seconds: {time_dlib(args.data, args.seconds)}")


if __name__ == "__main__":
    main()
