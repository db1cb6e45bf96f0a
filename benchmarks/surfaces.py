"""Pixel accuracy of the surface classifier, beside a baseline that knows only the row.

python benchmarks/surfaces.py DATA [--train export/parts/surfaces.npz]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from edge_export.parts.examples import labeller_of
from edge_export.parts.surfaces import bundled_surfaces, read_masked, train_surfaces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/ and test/ of NAME.jpg and NAME.png masks")
    parser.add_argument("--train", type=Path, metavar="FILE", help="train a new classifier and save it here")
    args = parser.parse_args()
    train, test = read_masked(args.data / "train"), read_masked(args.data / "test")
    classifier = train_surfaces(train) if args.train else bundled_surfaces()
    if args.train:
        np.savez(args.train, hidden=classifier.hidden, output=classifier.output)

    masks = np.array([mask for _, mask in train])
    by_row = np.array([(masks == label).sum(axis=(0, 2)) for label in range(3)]).argmax(axis=0).astype(np.uint8)
    right, known = np.zeros(2), 0
    for picture, mask in test:
        guesses = labeller_of(picture, False, classifier).surfaces, by_row[:, None]
        right += [
            (cv2.resize(g, mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) == mask).sum() for g in guesses
        ]
        known += (mask < 3).sum()
    print(f"{len(test)} test pictures: classifier {right[0] / known:.3f}, row alone {right[1] / known:.3f}")


if __name__ == "__main__":
    main()
