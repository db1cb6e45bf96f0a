"""Trains and scores each set, beside a YOLOv5n that was fine-tuned on it. suite_data.py lays out the public sets.

    python benchmarks/suite.py SETS/{kangaroo,dog,pcb} --models build/models --peers PEERS [--lighting]

A model that is in --models already is not trained again. The peer of the set NAME is PEERS/NAME.onnx, YOLOv5's own
export. Accuracy and time come from the same calls, on one thread, from a decoded picture to every candidate's box.
A folder NAME-good beside a set holds pictures with none of its objects.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from comparison import evenly_spaced, print_table, renumbered, take_turns
from suite_data import write_split
from yolo_peer import RUNTIMES, YoloPeer

import edge_runtime
from edge_export.data import load_dataset
from edge_export.evaluation.coco_ap import coco_ap
from edge_export.evaluation.metrics import judge, mean_ap
from edge_runtime.stages import EFFORTS

UNRELATED_PICTURES = 500
ONE_BASED = np.array([1, 1, 0, 0])
# Gains of blue, green and red.
LIGHTINGS = {"warm": (0.9, 1, 1.1), "cold": (1.1, 1, 0.9), "half brightness": (0.5, 0.5, 0.5)}


def train(data, model, options=()):
    """Return the command's wall seconds and peak megabytes."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "edge_runtime", "train", data, "-o", model, *options]
    with model.with_suffix(".log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(model.with_suffix(".log").read_text())
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def write_few(data, count, folder):
    """Write `count` training pictures, chosen at random, as a set of their own."""
    whole, pictures = load_dataset(data), []
    for sample in whole.subset(np.random.default_rng(0).permutation(len(whole.samples))[:count]).samples:
        names, corners = np.array(whole.classes)[sample.class_id], np.rint(sample.xyxy + ONE_BASED).astype(int)
        pictures.append((sample.source, list(zip(names, corners, sample.difficult, strict=True))))
    write_split(folder, pictures)
    return folder


def trained_model(data, args):
    """Return the path of the set's model. The cost of its training is kept beside it."""
    name = data.name + f"-{args.few}-pictures" * bool(args.few)
    model = args.models / (f"{name}-{args.minutes}-minutes.edge" if args.minutes else f"{name}.edge")
    if not model.exists():
        print(f"training {model}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            source = write_few(data, args.few, Path(folder, "few")) if args.few else data
            cost = train(source, model, ["--minutes", args.minutes] if args.minutes else [])
        model.with_suffix(".cost").write_text(json.dumps(cost))
    return model


def training_cells(model):
    cells = {"training, s": "", "peak MB": "", "kB": f"{model.stat().st_size / 1000:.0f}"}
    if (record := model.with_suffix(".cost")).exists():
        cells["training, s"], cells["peak MB"] = map(round, json.loads(record.read_text()))
    return cells


def accuracy_cells(found, test, prefix=""):
    found = list(found.values())
    return {f"{prefix}AP": f"{mean_ap(found, test):.3f}", f"{prefix}COCO AP": f"{np.nanmean(coco_ap(found, test)):.3f}"}


def peer_cells(found, milliseconds, test, ours):
    means = {runtime: np.mean([*milliseconds[runtime].values()]) for runtime in RUNTIMES}
    cells = accuracy_cells(found[RUNTIMES[0]], test, "YOLOv5n: ")
    cells |= {f"{runtime}, ms": f"{mean:.2f}" for runtime, mean in means.items()}
    return cells | {"times as fast": f"{min(means.values()) / ours:.1f}"}


def found_objects(found, test):
    """Return the labelled boxes that were found, and the number of detections that count."""
    verdicts = judge(found, test.samples)
    return set(verdicts.truth_index[verdicts.truth_index >= 0].tolist()), np.count_nonzero(verdicts.counts)


def threshold_cells(detector, effort, candidates, test, data, args):
    """Return what happens at the model's own threshold: on the test split, on good pictures and in other light."""
    lowest = detector.thresholds()
    hits, count = found_objects([each[each.confidence >= lowest[each.class_id]] for each in candidates.values()], test)
    cells = {"precision": f"{len(hits) / max(count, 1):.3f}", "recall": f"{len(hits) / test.box_counts().sum():.3f}"}
    if (folder := data.with_name(f"{data.name}-good")).is_dir():
        good = evenly_spaced(load_dataset(folder, purpose="eval"), args.pictures).samples
        flagged = sum(len(detector.detect(sample.read(), effort=effort)) > 0 for sample in good)
        cells["good pictures flagged"] = f"{flagged} of {len(good)}"
    if args.unrelated:
        photographs = sorted(args.unrelated.glob("*.jpg"))[:UNRELATED_PICTURES]
        fired = [len(detector.detect(cv2.imread(str(path)), effort=effort)) > 0 for path in photographs]
        cells["unrelated pictures flagged"] = f"{sum(fired)} of {len(fired)}"
    relit = {name: [] for name in LIGHTINGS if args.lighting}
    for sample in test.samples if relit else ():
        pixels = sample.read()
        for name, found in relit.items():
            found.append(detector.detect(cv2.transform(pixels, np.diag(LIGHTINGS[name])), effort=effort))
    for name, found in relit.items():
        cells[f"still found: {name}"] = f"{len(hits & found_objects(found, test)[0]) / max(len(hits), 1):.3f}"
    return cells


def measure(data, args):
    """Yield, for each effort, its row of the comparison and its row at the threshold."""
    model = trained_model(data, args)
    detector = edge_runtime.load(model, threads=1)
    test = evenly_spaced(load_dataset(data, purpose="eval", classes=detector.classes), args.pictures)
    detectors = {effort: partial(detector.detect, threshold=0.0, effort=effort) for effort in args.efforts}
    has_peer = args.peers and (file := args.peers / f"{data.name}.onnx").exists()
    for runtime in RUNTIMES if has_peer else ():
        peer = YoloPeer(file, runtime)
        detectors[runtime] = renumbered(peer, [peer.classes.index(name) for name in detector.classes])
    found, milliseconds = take_turns(detectors, test.samples)
    if has_peer:
        aps = ", ".join(f"{mean_ap([*found[runtime].values()], test):.3f} in {runtime}" for runtime in RUNTIMES)
        print(f"{file} ({peer.description or peer.side}): AP {aps}", file=sys.stderr)
    for effort in args.efforts:
        name = {"set": model.stem} | ({"effort": effort} if args.efforts != ["balanced"] else {})
        ours = np.mean([*milliseconds[effort].values()])
        row = name | {"stages": "+".join(detector.stages)} | accuracy_cells(found[effort], test) | {"ms": f"{ours:.2f}"}
        row |= training_cells(model) | (peer_cells(found, milliseconds, test, ours) if has_peer else {})
        yield row, name | threshold_cells(detector, effort, found[effort], test, data, args)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="for the models and their logs")
    parser.add_argument("--peers", type=Path, metavar="DIR", help="a set with no file there gets no peer")
    parser.add_argument("--minutes", metavar="N", help="train with this budget")
    parser.add_argument("--few", type=int, metavar="N", help="train on N pictures, chosen at random")
    parser.add_argument("--pictures", type=int, metavar="N", help="score only N evenly spaced test pictures")
    parser.add_argument("--efforts", nargs="+", choices=EFFORTS, default=["balanced"])
    parser.add_argument(
        "--lighting", action="store_true", help="also detect under casts of 10%%, and in half the light"
    )
    parser.add_argument("--unrelated", type=Path, metavar="DIR", help="photographs in which nothing should be found")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    args.models.mkdir(parents=True, exist_ok=True)
    for rows in zip(*(pair for data in args.sets for pair in measure(data, args)), strict=True):
        print_table(rows)


if __name__ == "__main__":
    main()
