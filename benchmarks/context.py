"""What the context stage gains on a test split, as a mean over models of several seeds, and what it costs.

python benchmarks/context.py rooms-0.edge rooms-1.edge rooms-2.edge ../shared/data/rooms

Exits with 1 if propagation over 50 objects takes 2% of `detect`, or if the stage is on by default and lowers mean AP
or F1 by more than 0.005.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import edge_runtime
from edge_export.context.given_boxes import label_given_boxes
from edge_export.data import Dataset, load_dataset
from edge_export.evaluation import evaluate
from edge_runtime.context.labelling import METHODS, CollectiveClassifier
from edge_runtime.context.stage import ContextStage
from edge_runtime.detector import Detector
from edge_runtime.stages import Candidates

OBJECTS, FRAMES, REPEATS = 50, 20, 5
MOST_COST, MOST_LOSS = 0.02, 0.005


def cpu_seconds(work: Callable[[], object]) -> float:
    """Return the least CPU time of several calls."""
    times = []
    for _ in range(REPEATS):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return min(times)


def other_stages(detector: Detector) -> list[str]:
    return [name for name in detector.stages if name != "context"]


def jobs(detector: Detector, frame: NDArray[np.uint8], rng: np.random.Generator) -> dict[str, Callable[[], object]]:
    """Return what is timed on one frame, by name."""
    assert detector.model.context is not None
    stage, classifier = ContextStage(detector.model), CollectiveClassifier(detector.model.context)
    size = frame.shape[1::-1]
    corners = rng.uniform(0, 0.7, (OBJECTS, 2))
    boxes = (np.hstack([corners, corners + rng.uniform(0.05, 0.3, (OBJECTS, 2))]) * (size * 2)).astype(np.float32)
    alone = detector.classify(frame, boxes, "none").data["probabilities"].astype(np.float64)
    crowd = Candidates(boxes, np.log(alone / (1 - alone)).astype(np.float32))
    return {
        "detect, without the stage": partial(detector.detect, frame, stages=other_stages(detector)),
        "the stage, on the frame's candidates": partial(stage.rescore, detector.propose(frame), *size),
        f"the stage, on {OBJECTS} objects": partial(stage.rescore, crowd, *size),
        **{f"{name}, on {OBJECTS} objects": partial(classifier.label, alone, boxes, name) for name in METHODS[1:]},
        f"classify {OBJECTS} boxes, pixels included": partial(detector.classify, frame, boxes),
    }


def is_cheap(detector: Detector, dataset: Dataset) -> bool:
    """Print the median times."""
    rng, times = np.random.default_rng(0), []
    for sample in dataset.samples[:: len(dataset.samples) // FRAMES + 1]:
        times.append({name: cpu_seconds(work) for name, work in jobs(detector, sample.read(), rng).items()})
    medians = {name: float(np.median([frame[name] for frame in times])) for name in times[0]}
    whole = medians["detect, without the stage"]
    for name, seconds in medians.items():
        print(f"{name:40}{1000 * seconds:8.3f} ms of CPU{seconds / whole:9.2%}")
    return all(medians[f"{name}, on {OBJECTS} objects"] < MOST_COST * whole for name in ("the stage", "ranked"))


def accuracy(detector: Detector, dataset: Dataset) -> dict[str, float]:
    """Return the macro F1 of each way to label given boxes, and `detect`'s figures at the model's threshold."""
    given, others = label_given_boxes(detector, dataset).to_dict(), other_stages(detector)
    without, within = (evaluate(detector, dataset, stages=stages).mean for stages in (others, [*others, "context"]))
    return {
        **{f"given boxes, {method}": f1 for method, f1 in given["macro_f1"].items()},
        **{f"ranked, {name} alone": each["f1"] for name, each in given["evidence"].items()},
        **{f"ranked, neighbours {name}": each["f1"] for name, each in given["neighbors"].items()},
        "detect, on by default": "context" in detector.stages,
        "detect, mean AP without": without.ap,
        "detect, mean AP with": within.ap,
        "detect, F1 without": without.f1,
        "detect, F1 with": within.f1,
    }


def is_harmless(detectors: list[Detector], dataset: Dataset) -> bool:
    """Print each model's accuracy, and the mean."""
    columns = [accuracy(detector, dataset) for detector in detectors]
    for name in columns[0]:
        values = [column[name] for column in columns]
        print(f"{name:32}{''.join(f'{value:7.3f}' for value in values)}   mean {np.mean(values):.3f}")
    return all(
        column[f"detect, {measure} without"] - column[f"detect, {measure} with"] <= MOST_LOSS
        for column in columns
        for measure in ("mean AP", "F1")
        if column["detect, on by default"]
    )


def main() -> None:
    """Measure on the test split."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", help="models of the same classes; the first is timed")
    parser.add_argument("data", help="a labelled set")
    parser.add_argument("--only", choices=("time", "accuracy"))
    args = parser.parse_args()
    detectors = [edge_runtime.load(model) for model in args.models]
    if any(detector.model.context is None for detector in detectors):
        parser.error("a model has no stage context")
    dataset = load_dataset([args.data], None, "eval", detectors[0].classes)
    cheap = args.only == "accuracy" or is_cheap(detectors[0], dataset)
    harmless = args.only == "time" or is_harmless(detectors, dataset)
    sys.exit(not (cheap and harmless))


if __name__ == "__main__":
    main()
