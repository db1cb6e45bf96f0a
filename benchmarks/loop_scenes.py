"""Drawn 640x480 scenes of identical washers, for the belt, soak and backgrounds benchmarks.

python benchmarks/loop_scenes.py OUT     # writes a training set
edge-runtime train OUT -o washers.edge
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from edge_runtime.images import write_image

WIDTH, HEIGHT = 640, 480
RADIUS = 24


def ground(random, width=WIDTH):
    """Return a mottled grey BGR surface."""
    coarse = random.normal(random.uniform(70, 100), 8, (HEIGHT // 16, width // 16))
    grey = cv2.resize(coarse, (width, HEIGHT), interpolation=cv2.INTER_CUBIC) + random.normal(0, 3, (HEIGHT, width))
    return cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)


def draw_washers(image, centres, radius=RADIUS):
    """Draw in place, and return the (n, 4) boxes."""
    for centre in np.round(centres).astype(int).tolist():
        cv2.circle(image, centre, radius, (70, 180, 220), cv2.FILLED, cv2.LINE_AA)
        cv2.circle(image, centre, radius * 2 // 5, (30, 30, 30), cv2.FILLED, cv2.LINE_AA)
    return np.hstack([centres - radius, centres + radius]).astype(np.float32)


def scattered(random, count):
    """Return (count, 2) centres that lie well apart."""
    cells = random.choice(8 * 6, count, replace=False)
    return np.c_[cells % 8, cells // 8] * 80 + 40 + random.uniform(-10, 10, (count, 2))


def write_labelled(folder, name, image, boxes):
    """Add a picture to a YOLO set of one class."""
    write_image(folder / "images" / f"{name}.jpg", image)
    rows = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
    (folder / "labels").mkdir(exist_ok=True)
    np.savetxt(folder / "labels" / f"{name}.txt", rows / np.tile(image.shape[1::-1], 2), "0" + " %.4f" * 4)
    (folder / "classes.txt").write_text("object\n")


def write_training_set(folder):
    random = np.random.default_rng(0)
    for number in range(40):
        image = ground(random)
        boxes = draw_washers(image, scattered(random, 5), int(random.integers(RADIUS - 3, RADIUS + 4)))
        write_labelled(folder, number, image, boxes)


if __name__ == "__main__":
    write_training_set(Path(sys.argv[1]))
