"""What the comparisons with peers share: detectors that take turns on the same pictures, and Markdown tables."""

import time
from collections import defaultdict

import numpy as np
from tqdm import tqdm

TURN = 16  # pictures: more keep each detector's weights in the cache, as in use; fewer share out the machine's drift


def evenly_spaced(dataset, count):
    """Return at most `count` of the pictures; all for None."""
    total = len(dataset.samples)
    count = min(count or total, total)
    return dataset.subset(np.arange(count) * total // count)


def take_turns(detectors, samples, every=None):
    """Return {name: {picture's index: detections}}, and likewise the CPU milliseconds of those same calls.

    A detector is a function of a picture. One that is named in `every` gets only every so many. Each has first seen a
    picture of that size, untimed, as it would have with a camera.
    """
    found, milliseconds, seen = defaultdict(dict), defaultdict(dict), set()
    for first in tqdm(range(0, len(samples), TURN), unit_scale=TURN, unit="picture", leave=False, disable=None):
        pictures = {index: sample.read() for index, sample in enumerate(samples[first : first + TURN], first)}
        for name, detect in detectors.items():
            for index, pixels in pictures.items():
                if index % (every or {}).get(name, 1):
                    continue
                if (name, pixels.shape) not in seen:
                    seen.add((name, pixels.shape))
                    detect(pixels)
                began = time.thread_time()
                found[name][index] = detect(pixels)
                milliseconds[name][index] = 1000 * (time.thread_time() - began)
    return found, milliseconds


def renumbered(detector, ids):
    """Return a function that finds every candidate of the detector's classes `ids`, numbered in that order."""
    new_ids = np.full(len(detector.classes), -1)
    new_ids[ids] = range(len(ids))

    def detect(pixels):
        found = detector.detect(pixels, 0.0)
        found.class_id[:] = new_ids[found.class_id]
        return found if len(ids) == len(new_ids) else found[found.class_id >= 0]

    return detect


def print_table(rows):
    """Print dictionaries as a table, whose columns are their keys."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows:
        print(f"| {' | '.join(str(row.get(column, '')) for column in columns)} |")
    print(flush=True)
