"""Count 500 identical washers on a belt that stops and starts, with a trained model.

python benchmarks/loop_belt.py washers.edge     # see loop_scenes.py
"""

import argparse

import numpy as np
from loop_clips import TimedSource
from loop_scenes import RADIUS, WIDTH, draw_washers, ground

import edge_runtime
from edge_runtime.loop import CameraLoop, Line, Settings
from edge_runtime.loop.sources import CapturedFrame

OBJECTS = 500


def belt_frames(spacing, speed, dropping):
    """Yield frames of a 30 fps camera; `dropping` says which half goes missing."""
    random = np.random.default_rng(1)
    surface = np.tile(ground(random), (1, 2, 1))
    places = -np.cumsum(random.uniform(*spacing, OBJECTS))
    runs = [[speed] * random.integers(20, 150) + [0] * random.integers(5, 45) for _ in range(OBJECTS)]
    travel = np.cumsum(np.concatenate(runs))
    steps = np.flatnonzero(travel < WIDTH - places[-1])
    steps = {"none": steps, "alternate": steps[::2]}.get(dropping, steps[random.random(len(steps)) < 0.5])
    for count, step in enumerate(steps.tolist()):
        image = surface[:, -travel[step] % WIDTH :][:, :WIDTH].copy()
        xs = places + travel[step]
        xs = xs[(xs > -RADIUS) & (xs < WIDTH + RADIUS)]
        draw_washers(image, np.c_[xs, np.full(len(xs), 240)])
        yield CapturedFrame(image, step, (count if dropping == "random, untimed" else step) / 30, 0.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--speed", type=int, default=10, help="pixels per frame")
    args = parser.parse_args()
    detector = edge_runtime.load(args.model)
    settings = Settings(lines=(Line.parse("gate=0.5,0,0.5,1"),))
    for spacing in ((80, 80), (60, 140)):
        for dropping in ("none", "alternate", "random", "random, untimed"):
            summary = CameraLoop(detector, TimedSource(belt_frames(spacing, args.speed, dropping)), settings).run()
            print(f"spacing {spacing}, dropped: {dropping:15} {summary.totals['lines']['gate']} of {OBJECTS}")


if __name__ == "__main__":
    main()
