"""Crandall & Huttenlocher's table 1 on the VOC 2007 test set, with paired bootstrap intervals for the gains.

edge-runtime train VOC2007 --classes bicycle,bus,car,motorbike --stages all -o voc.edge
python benchmarks/voc.py VOC2007 voc.edge --fastestdet FastestDet.onnx --cache DIR

The paper's search settings are run on 200 evenly spaced pictures, beside the default ones.
"""

import argparse
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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

RUNS = ("boost", "search", "generative", "paper", "fastestdet")
PAPER_PICTURES = 200
RESAMPLES = 1000
GAINS = [
    ("parts+scene", "parts"),
    ("generative parts+scene", "generative parts"),
    ("parts+scene", "generative parts+scene"),
    ("boost+parts", "boost"),
    ("boost+parts+scene", "boost"),
    ("boost+parts+scene", "boost+parts"),
    ("paper's search, parts+scene", "parts+scene"),
]


def searcher(model, prefix, search):
    """Return a function from a picture to two rows' detections: the scene only rescores what the parts found."""
    stage = PartsStage(model)

    def find(pixels):
        evidence = stage.examine_image(kernels("detect").Image(pixels), ("parts", "scene"), "balanced", None, search)
        rows = {}
        for stages in (("parts",), ("parts", "scene")):
            candidates = stage.fuse_search(evidence, stages, search.generative)
            rows[prefix + "+".join(stages)] = candidates.select(0, model.overlap, *pixels.shape[1::-1])
        return rows

    return find


def finder(run, detector, args):
    """Return a function from a picture to {row: detections}."""
    if run == "boost":
        detect, rows = partial(detector.detect, threshold=0), ("boost", "boost+parts", "boost+parts+scene")
        return lambda pixels: {row: detect(pixels, stages=row.split("+")) for row in rows}
    if run == "fastestdet":
        detect = fastestdet(args.fastestdet, detector.classes)
        return lambda pixels: {"FastestDet": detect(pixels)}
    settings = {"search": ("", Search()), "generative": ("generative ", Search(tables="generative"))}
    return searcher(detector.model, *settings.get(run, ("paper's search, ", PAPER)))


def measure(run, find, samples, args):
    """Return {picture's index: ({row: detections}, CPU seconds)}. An interrupted run resumes from the cache."""
    file = args.cache and args.cache / f"{run}.pickle"
    done = pickle.loads(file.read_bytes()) if file and file.exists() else {}
    count = min(PAPER_PICTURES if run == "paper" else args.pictures or len(samples), len(samples))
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
    parser.add_argument("model", type=Path, help="a model with boost, parts and scene")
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
    for run in (run for run in args.runs if run != "fastestdet" or args.fastestdet):
        done = measure(run, finder(run, detector, args), test.samples, args)
        for name in next(iter(done.values()))[0]:
            rows[name] = {index: found[name] for index, (found, _) in done.items()}
            seconds[name] = np.mean([spent for _, spent in done.values()])
    report(rows, seconds, test)


if __name__ == "__main__":
    main()
