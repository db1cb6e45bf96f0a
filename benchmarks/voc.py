"""Crandall & Huttenlocher's table 1 on the VOC 2007 test set, with paired bootstrap intervals for the gains.

edge-runtime train VOC2007 --classes bicycle,bus,car,motorbike --stages all -o voc.edge
python benchmarks/voc.py VOC2007 voc.edge --fastestdet FastestDet.onnx --cache DIR

`--runs generative` needs only a model of `--stages parts,scene`. The paper's search settings are run on at most 200
evenly spaced pictures.
"""

import argparse
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from fastestdet import fastestdet
from tqdm import tqdm

import edge_runtime
from edge_export.data import load_dataset
from edge_export.evaluation.metrics import average_precision, judge
from edge_runtime.native import kernels
from edge_runtime.parts.search import PAPER, Search
from edge_runtime.parts.stage import PartsStage

RUNS = ("generative", "refitted", "paper", "proposals", "fastestdet")
PAPER_PICTURES = 200
GENERATIVE_MIN_SIZE = 60  # pixels: on validation pictures, smaller objects doubled the time and added no AP
RESAMPLES = 1000
GAINS = [
    ("generative parts+scene", "generative parts"),
    ("refitted parts+scene", "refitted parts"),
    ("refitted parts+scene", "generative parts+scene"),
    ("paper parts+scene", "generative parts+scene"),
    *((f"{first}+parts", first) for first in ("boost", "network")),
    *((f"{first}+parts+scene", f"{first}+parts") for first in ("boost", "network")),
]


def searcher(model, name, search):
    """Return a function from a picture to what `detect` finds without the scene and with it, from one search."""
    stage, min_size = PartsStage(model), GENERATIVE_MIN_SIZE if search.generative else None

    def find(pixels):
        image, rows = kernels("detect").Image(pixels), {}
        evidence = stage.examine_image(image, ("parts", "scene"), "balanced", min_size, search)
        for stages in (("parts",), ("parts", "scene")):
            candidates = stage.fuse_search(evidence, stages, search.generative)
            found = candidates.select(0, model.overlap, image.width, image.height, model.duplicate_limits)
            rows[f"{name} {'+'.join(stages)}"] = found
        return rows

    return find


def finders(detector, args):
    """Yield the name of each run that was asked for, and its function from a picture to {row: detections}."""
    for run, search in (("generative", Search(tables="generative")), ("refitted", Search()), ("paper", PAPER)):
        if run in args.runs:
            yield run, searcher(detector.model, run, search)
    if "proposals" in args.runs and (first := detector.stages[0]) != "parts":
        choices = (first,), (first, "parts"), (first, "parts", "scene"), detector.stages
        for row in dict.fromkeys(map("+".join, choices)):
            yield row, lambda pixels, row=row: {row: detector.detect(pixels, 0, stages=row.split("+"))}
    if "fastestdet" in args.runs and args.fastestdet:
        detect = fastestdet(args.fastestdet, detector.classes)
        yield "fastestdet", lambda pixels: {"FastestDet": detect(pixels)}


def measure(run, find, samples, args):
    """Return {picture's index: ({row: detections}, CPU seconds)}. An interrupted run resumes from the cache."""
    file = args.cache and args.cache / f"{run}.pickle"
    done = pickle.loads(file.read_bytes()) if file and file.exists() else {}
    count = min(PAPER_PICTURES if run == "paper" else len(samples), args.pictures or len(samples), len(samples))
    left = [index for index in (np.arange(count) * len(samples) // count).tolist() if index not in done]

    def work(index):
        pixels, began = samples[index].read(), time.thread_time()
        rows = find(pixels)
        for found in rows.values():
            found.data.clear()
        return rows, time.thread_time() - began

    pool = ThreadPoolExecutor(args.threads)
    try:
        for index, result in zip(left, tqdm(pool.map(work, left), run, len(left), disable=None), strict=True):
            done[index] = result
    finally:
        pool.shutdown(cancel_futures=True)
        if file and left:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(pickle.dumps(done))
    return done


def eleven_point_aps(found, pictures, test, resamples=0):
    """Return (1 + resamples, classes) APs: on the pictures, then on draws from them that are the same for every row."""
    verdicts = judge([found[index] for index in pictures], [test.samples[index] for index in pictures])
    rng, count, truths = np.random.default_rng(0), len(pictures), verdicts.truths
    draws = [np.ones(count, int), *rng.multinomial(count, np.full(count, 1 / count), resamples)]
    aps = np.empty((len(draws), len(test.classes)))
    for class_id in range(len(test.classes)):
        matches = verdicts.matches(class_id)
        owners = truths.image_index[(truths.class_id == class_id) & ~truths.difficult]
        for row, times in enumerate(draws):
            drawn = matches._replace(
                is_true=matches.is_true.repeat(times[matches.image_index]), n_truth=times[owners].sum()
            )
            aps[row, class_id] = average_precision(drawn, eleven_point=True)
    return aps


def report(rows, seconds, test):
    print("| stages | pictures |", " | ".join(test.classes), "| mean | CPU ms a picture, whole run |")
    for name, found in rows.items():
        aps = eleven_point_aps(found, sorted(found), test)[0]
        figures = " | ".join(f"{ap:.3f}" for ap in (*aps, np.nanmean(aps)))
        print(f"| {name} | {len(found)} | {figures} | {1000 * seconds[name]:.1f} |")
    print("\n| gain in mean AP of | over | pictures | from, to | gain | 95% interval |")
    for new, old in GAINS:
        if new in rows and old in rows:
            pictures = sorted(rows[new].keys() & rows[old].keys())
            after, before = (
                np.nanmean(eleven_point_aps(rows[row], pictures, test, RESAMPLES), 1) for row in (new, old)
            )
            low, high = np.quantile((after - before)[1:], [0.025, 0.975])
            figures = f"{before[0]:.3f}, {after[0]:.3f} | {after[0] - before[0]:+.3f} | {low:+.3f} to {high:+.3f}"
            print(f"| {new} | {old} | {len(pictures)} | {figures} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the VOC2007 folder")
    parser.add_argument("model", type=Path, help="a model with parts and scene")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--pictures", type=int, metavar="N", help="use only N evenly spaced pictures")
    parser.add_argument("--fastestdet", type=Path, metavar="ONNX", help="its weights; without them its row is left out")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep detections there; empty it for a new model")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = edge_runtime.load(args.model)
    test = load_dataset(args.data, "test", "eval", detector.classes)
    rows, seconds = {}, {}
    for run, find in finders(detector, args):
        done = measure(run, find, test.samples, args)
        for name in next(iter(done.values()))[0]:
            rows[name] = {index: found[name] for index, (found, _) in done.items()}
            seconds[name] = np.mean([spent for _, spent in done.values()])
    report(rows, seconds, test)


if __name__ == "__main__":
    main()
