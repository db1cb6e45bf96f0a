"""`edge-runtime demo`: the whole product on generated pictures, with no download and no camera."""

from __future__ import annotations

import argparse
import os
import time
from pathlib import Path

import numpy as np
import skimage.data

import edge_runtime
from edge_export import synthetic
from edge_export.commands.train import summary
from edge_export.data import load_dataset
from edge_export.evaluation import evaluate
from edge_export.training import train
from edge_runtime.draw import draw_detections
from edge_runtime.guard import check_replaceable, mark_own
from edge_runtime.images import write_image
from edge_runtime.loop import CameraLoop, Line, Settings

_FILES = ("signs.edge", "signs.jpg", "faces.jpg", "clip.mp4", "counted.mp4")
_SIGNS_IN_CLIP = 10


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")


def run(args: argparse.Namespace) -> None:
    """Generate, train, reload, detect, and run the camera loop."""
    check_replaceable(_files_in(args.out) or [args.out / "data"])
    try:
        _demonstrate(args.out)
    finally:
        for path in _files_in(args.out):
            mark_own(path)


def _demonstrate(folder: Path) -> None:
    print(f"1. Generating labelled pictures in {folder / 'data'}", flush=True)
    synthetic.write_dataset(folder / "data", train=150, test=50)

    print(f"2. Training {folder / 'signs.edge'}", flush=True)
    print(summary(train(folder / "data", folder / "signs.edge")))

    print("3. Loading it again, and testing it on pictures that it has not seen", flush=True)
    detector, test = edge_runtime.load(folder / "signs.edge"), load_dataset(folder / "data", "test")
    print(evaluate(detector, test))
    images = [sample.read() for sample in test.samples[:12]]
    drawn = [draw_detections(image, detector.detect(image), detector.classes) for image in images]
    write_image(folder / "signs.jpg", np.vstack([np.hstack(drawn[row : row + 4]) for row in (0, 4, 8)]))

    print("4. Running the bundled faces model on a photograph (NASA, from scikit-image)", flush=True)
    faces, photo = edge_runtime.load("faces"), np.ascontiguousarray(skimage.data.astronaut()[..., ::-1])
    faces.detect(photo)
    start = time.perf_counter()
    found = faces.detect(photo)
    print(f"Found {len(found)} in {1000 * (time.perf_counter() - start):.1f} ms.")
    write_image(folder / "faces.jpg", draw_detections(photo, found, faces.classes))

    print(f"5. Running the camera loop on a clip in which {_SIGNS_IN_CLIP} signs cross a line", flush=True)
    synthetic.write_clip(folder / "clip.mp4", _SIGNS_IN_CLIP)
    recording = folder / "counted.mp4"
    settings = Settings(record=recording, lines=(Line.parse("gate=0.5,0,0.5,1"),))
    result = CameraLoop(detector, folder / "clip.mp4", settings).run()
    crossings = result.totals["lines"]["gate"]
    print(f"{result.frames} frames at {result.fps:.0f} a second, with recording.")
    print(f"Counted {crossings['forward']} left to right and {crossings['backward']} right to left.")
    print(f"Look at {folder / 'signs.jpg'}, {folder / 'faces.jpg'} and {recording}.")


def _files_in(folder: Path) -> list[Path]:
    """Return the files that are there under the demo's names."""
    paths = [*(folder / name for name in _FILES), *(folder / "data").rglob("[!.]*"), folder / "data"]
    return [path for path in paths if os.path.lexists(path) and path.suffix != ".mark" and not path.is_dir()]
