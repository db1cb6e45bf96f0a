"""What the context stage costs, and what it does for `detect`: python benchmarks/context.py MODEL DATA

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


def jobs(detector: Detector, frame: NDArray[np.uint8], rng: np.random.Generator) -> dict[str, Callable[[], object]]:
    """Return what is timed on one frame, by name."""
    assert detector.model.context is not None
    stage, classifier, size = (
        ContextStage(detector.model),
        CollectiveClassifier(detector.model.context),
        frame.shape[1::-1],
    )
    corners = rng.uniform(0, 0.7, (OBJECTS, 2))
    boxes = (np.hstack([corners, corners + rng.uniform(0.05, 0.3, (OBJECTS, 2))]) * (size * 2)).astype(np.float32)
    alone = detector.classify(frame, boxes, "none").data["probabilities"].astype(np.float64)
    crowd = Candidates(boxes, np.log(alone / (1 - alone)).astype(np.float32))
    return {
        "detect, boost alone": partial(detector.detect, frame, stages="boost"),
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
    whole = medians["detect, boost alone"]
    for name, seconds in medians.items():
        print(f"{name:40}{1000 * seconds:8.3f} ms of CPU{seconds / whole:9.2%}")
    return all(medians[f"{name}, on {OBJECTS} objects"] < MOST_COST * whole for name in ("the stage", "ranked"))


def is_harmless(detector: Detector, dataset: Dataset) -> bool:
    """Print the accuracy without the stage and with it, both at the model's threshold."""
    others, is_on = [name for name in detector.model.stages if name != "context"], "context" in detector.model.stages
    without, within = (evaluate(detector, dataset, stages=stages).mean for stages in (others, [*others, "context"]))
    print(f"context is {'on' if is_on else 'off'} by default")
    print(f"mean AP {without.ap:.3f} without, {within.ap:.3f} with; F1 {without.f1:.3f} without, {within.f1:.3f} with")
    return not is_on or min(within.ap - without.ap, within.f1 - without.f1) >= -MOST_LOSS


def main() -> None:
    """Measure on the test split."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model of several classes")
    parser.add_argument("data", help="a labelled set")
    parser.add_argument("--only", choices=("time", "accuracy"))
    args = parser.parse_args()
    detector, dataset = edge_runtime.load(args.model), load_dataset([args.data], None, purpose="eval")
    if detector.model.context is None:
        parser.error("the model has no stage context")
    checks = {"time": is_cheap, "accuracy": is_harmless}
    results = [check(detector, dataset) for name, check in checks.items() if args.only in (None, name)]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
