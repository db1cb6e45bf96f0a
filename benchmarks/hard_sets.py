"""Two trials of the trainer: objects on their side, and 1,000 photos of 12 megapixels.

python benchmarks/hard_sets.py turned ../shared/data/faces
python benchmarks/hard_sets.py photos
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from suite import train

import edge_export
import edge_runtime
from edge_export import synthetic
from edge_export.evaluation.metrics import mean_ap


def accuracy(detector, dataset):
    return mean_ap([detector.detect(sample.read(), 0.0) for sample in dataset.samples], dataset)


def turned(data):
    """Train with `rotate` on 60 pictures, and test on pictures as they are and turned by 90 degrees."""
    fit, test = edge_export.load_dataset(data), edge_export.load_dataset(data, purpose="eval")
    few = fit.subset(np.random.default_rng(0).permutation(len(fit.samples))[:60])
    detector = edge_export.train(few, rotate=True, verbose=False)
    images = [np.rot90(sample.read()) for sample in test.samples]
    boxes = [sample.xyxy[:, [1, 2, 3, 0]] * [1, -1, 1, -1] + [0, sample.width] * 2 for sample in test.samples]
    on_its_side = edge_export.from_arrays(images, boxes, [sample.class_id for sample in test.samples], test.classes)
    print(f"mean AP upright {accuracy(detector, test):.3f}, turned {accuracy(detector, on_its_side):.3f}")


def photos(count):
    """Train on large generated photos, and test on small frames of the same kind."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "photos")
        synthetic.write_dataset(folder, count, 0)
        for path in folder.rglob("*.jpg"):
            cv2.imwrite(str(path), cv2.resize(cv2.imread(str(path)), (4000, 3000)))
        seconds, megabytes = train(folder, folder.with_suffix(".edge"))
        ap = accuracy(edge_runtime.load(folder.with_suffix(".edge")), synthetic.make_dataset(100, 1, (640, 480)))
    print(f"{count} photos: {seconds:.0f} s, {megabytes:.0f} MB at the peak; mean AP at 640x480 {ap:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    trials = parser.add_subparsers(dest="trial", required=True)
    trials.add_parser("turned").add_argument("data")
    trials.add_parser("photos").add_argument("--count", type=int, default=1000)
    args = parser.parse_args()
    if args.trial == "turned":
        turned(args.data)
    else:
        photos(args.count)


if __name__ == "__main__":
    main()
