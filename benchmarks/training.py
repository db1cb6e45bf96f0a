"""Default training on each set: time, memory, file size and test accuracy, and dlib's trainer beside it.

python benchmarks/training.py ../shared/data/{faces,cells,cards} --out build/models [--dlib 600]
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

import edge_runtime
from edge_export.boost.shapes import log_aspects
from edge_export.data import load_dataset
from edge_export.evaluation.metrics import mean_ap
from edge_runtime.boxes import area, iou
from edge_runtime.stages import EFFORTS

WINDOW = 80  # dlib's default, in pixels


def train(data, model):
    """Return the command's wall seconds and peak megabytes."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "edge_runtime", "train", data, "-o", model]
    with model.with_suffix(".log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(model.with_suffix(".log").read_text())
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def accuracy(model, data):
    """Return "AP / ms" for each effort, on one thread."""
    detector, test = edge_runtime.load(model), load_dataset(data, purpose="eval")
    images, cells = [sample.read() for sample in test.samples], []
    for effort in EFFORTS:
        detector.detect(images[0], effort=effort)
        began = time.perf_counter()
        found = [detector.detect(image, 0.0, effort=effort) for image in images]
        cells.append(f"{mean_ap(found, test):.3f} / {1000 * (time.perf_counter() - began) / len(images):.2f}")
    return cells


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
    parser.add_argument("data", nargs="+")
    parser.add_argument("--out", type=Path, default=Path("build/models"), help="for the models and their logs")
    parser.add_argument("--dlib", type=int, metavar="SECONDS", help="also time dlib's trainer, for at most this long")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    columns = ["set", "training, s", "peak MB", "kB", *(f"{effort}: AP / ms" for effort in EFFORTS)]
    columns += ["dlib, s"] * bool(args.dlib)
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for data in args.data:
        model = args.out / f"{Path(data).name}.edge"
        row = [model.stem, *(f"{value:.0f}" for value in (*train(data, model), model.stat().st_size / 1000))]
        row += accuracy(model, data) + ([time_dlib(data, args.dlib)] if args.dlib else [])
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
