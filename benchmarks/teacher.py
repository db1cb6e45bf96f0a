"""`train --find` beside training on the true labels.

python benchmarks/teacher.py SET NAME            # SET has train/ and test/, and one class
python benchmarks/teacher.py --video CLIP NAME   # learns from the first half
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
from fastestdet import fastestdet

import edge_export
from edge_export.teacher import DEFAULT_TEACHER
from edge_runtime.frames import to_bgr
from edge_runtime.loop.sources import open_source


def teach(source: Path, args: argparse.Namespace):
    """Return a detector trained with nothing but the name."""
    start = time.monotonic()
    dataset = edge_export.label(source, args.name, args.out / "labels", args.teacher, verbose=False)
    labelled = time.monotonic()
    detector = edge_export.train(dataset, args.out / "found.edge", verbose=False)
    print(f"labelling {labelled - start:.0f} s, training {time.monotonic() - labelled:.0f} s")
    return detector


def on_pictures(args: argparse.Namespace) -> None:
    training, test = (edge_export.load_dataset(args.source, purpose=purpose) for purpose in ("train", "eval"))
    (args.out / "pictures").mkdir()
    for sample in training.samples:
        shutil.copy(sample.source, args.out / "pictures")
    found = teach(args.out / "pictures", args)
    print(f"--find       AP {edge_export.evaluate(found, replace(test, classes=found.classes)).mean_ap:.3f}")
    if not args.no_baseline:
        print(f"true labels  AP {edge_export.evaluate(edge_export.train(training, verbose=False), test).mean_ap:.3f}")


def on_video(args: argparse.Namespace) -> None:
    with open_source(args.source) as source:
        seconds = max(frame.time for frame in source)
    half = args.out / f"half{args.source.suffix}"
    subprocess.run(["ffmpeg", "-v", "error", "-i", args.source, "-t", str(seconds / 2), "-c", "copy", half], check=True)
    detector = teach(half, args)
    with open_source(args.source) as source:
        frames = [to_bgr(frame.image) for frame in source if frame.index % 10 == 0]
    finders = {"--find": detector.detect} | ({"FastestDet": fastestdet(args.peer, [args.name])} if args.peer else {})
    cv2.setNumThreads(1)
    for name, find in finders.items():
        start = time.process_time()
        for frame in frames:
            find(frame)
        print(f"{name:<12} {1000 * (time.process_time() - start) / len(frames):.2f} CPU ms a frame", flush=True)
    counting = ["run", args.out / "found.edge", "--source", args.source, "--line", args.line]
    subprocess.run([sys.executable, "-m", "edge_runtime", *counting], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("name")
    parser.add_argument("--video", action="store_true")
    parser.add_argument("--peer", type=Path, metavar="FastestDet.onnx", help="time it on the same frames")
    parser.add_argument("--line", default="0.8,0,0.8,1", help="where the video's objects are counted")
    parser.add_argument("--teacher", default=DEFAULT_TEACHER)
    parser.add_argument("--no-baseline", action="store_true", help="do not train on the true labels")
    parser.add_argument("--out", type=Path, help="a new folder for the labels and the model")
    args = parser.parse_args()
    args.out = args.out or Path(tempfile.mkdtemp())
    args.out.mkdir(exist_ok=True)
    (on_video if args.video else on_pictures)(args)


if __name__ == "__main__":
    main()
