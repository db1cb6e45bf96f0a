"""Pixel accuracy of the surface classifier, beside a baseline that knows only the row.

python benchmarks/surfaces.py DATA [--train export/parts/surfaces.npz]
"""

import argparse
from pathlib import Path

import numpy as np

from edge_export.parts.surfaces import bundled_surfaces, pixel_accuracies, read_masked, train_surfaces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/ and test/ of NAME.jpg and NAME.png masks")
    parser.add_argument("--train", type=Path, metavar="FILE", help="train a new classifier and save it here")
    args = parser.parse_args()
    train, test = read_masked(args.data / "train"), read_masked(args.data / "test")
    classifier = train_surfaces(train) if args.train else bundled_surfaces()
    if args.train:
        np.savez(args.train, hidden=classifier.hidden, output=classifier.output)

    learned, by_row = pixel_accuracies(classifier, train, test)
    print(f"{len(test)} test pictures: classifier {learned:.3f}, row alone {by_row:.3f}")


if __name__ == "__main__":
    main()
