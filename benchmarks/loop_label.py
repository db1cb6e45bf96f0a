"""Make a model-labelled YOLO set from the early frames of a fixed camera's clip.

    python benchmarks/loop_label.py CLIP OUT --until 620 --onnx FastestDet.onnx --coco-class 0
    python benchmarks/loop_label.py CLIP OUT --until 400 --below-blue 62 210
    python benchmarks/loop_label.py CLIP OUT --until 125

With --onnx, FastestDet (COCO-trained) gives the boxes. With --below-blue, a box of that size hangs
from every deep blue spot, such as a bottle's cap. Otherwise boxes go around whatever is much brighter
than the median frame, which suits light vehicles on asphalt.
"""

import argparse
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from loop_scenes import write_labelled

from edge_runtime.loop.sources import open_source
from edge_runtime.loop.varied import choose_varied, unpack


def fastestdet_boxes(network, image, coco_class):
    """Return (n, 4) boxes."""
    network.setInput(cv2.dnn.blobFromImage(cv2.resize(image, (352, 352), interpolation=cv2.INTER_AREA), 1 / 255))
    grid = network.forward()[0]
    scores = grid[0] ** 0.6 * grid[5 + coco_class] ** 0.4
    rows, columns = np.nonzero(scores > 0.45)
    cells = grid[:, rows, columns]
    centres = (np.c_[columns, rows] + np.tanh(cells[1:3].T)) / scores.shape[::-1]
    sizes = 1 / (1 + np.exp(-cells[3:5].T))
    kept = cv2.dnn.NMSBoxes(np.c_[centres - sizes / 2, sizes].tolist(), scores[rows, columns].tolist(), 0, 0.3)
    return np.c_[centres - sizes / 2, centres + sizes / 2][np.array(kept, int)].clip(0, 1) * np.tile(
        image.shape[1::-1], 2
    )


def bright_boxes(background, image):
    """Return (n, 4) boxes."""
    ratio = image.max(axis=2) / np.maximum(background, 1)
    bright = (image.max(axis=2) - background * np.median(ratio) > 50).astype(np.uint8)
    bright = cv2.morphologyEx(bright, cv2.MORPH_OPEN, np.ones((3, 3)))
    blobs = cv2.connectedComponentsWithStats(cv2.morphologyEx(bright, cv2.MORPH_CLOSE, np.ones((45, 9))))[2][1:]
    blobs = blobs[blobs[:, 4] > 0.01 * bright.size]
    return np.c_[blobs[:, :2], blobs[:, :2] + blobs[:, 2:4]]


def boxes_below_blue(image, width, height):
    """Return (n, 4) boxes."""
    blue = (cv2.subtract(image[..., 0], image[..., 1]) > 45).astype(np.uint8)
    spots = cv2.connectedComponentsWithStats(cv2.morphologyEx(blue, cv2.MORPH_CLOSE, np.ones((15, 15))))[2][1:]
    spots = spots[spots[:, 4] > 80]
    middle, top = spots[:, 0] + spots[:, 2] / 2, spots[:, 1]
    return np.c_[middle - width / 2, top, middle + width / 2, top + height]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--until", type=int, required=True, help="first frame that is left for the benchmark")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--onnx", type=Path)
    parser.add_argument("--coco-class", type=int, default=0)
    parser.add_argument("--below-blue", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"))
    args = parser.parse_args()

    with open_source(args.clip) as source:
        chosen = choose_varied(islice(source, args.until), args.count)
    images = [unpack(packed) for _, packed in chosen]
    network = cv2.dnn.readNetFromONNX(str(args.onnx)) if args.onnx else None
    background = np.median([image.max(axis=2) for image in images], axis=0)
    for (index, _), image in zip(chosen, images, strict=True):
        if network:
            boxes = fastestdet_boxes(network, image, args.coco_class)
        elif args.below_blue:
            boxes = boxes_below_blue(image, *args.below_blue)
        else:
            boxes = bright_boxes(background, image)
        write_labelled(args.out, f"{index:06d}", image, boxes)


if __name__ == "__main__":
    main()
