"""The int8 engine beside onnxruntime on the same network in float32: the time of the network alone, and mean AP.

    python benchmarks/engine.py objects VOC2007 [--pictures 500]

All get the same input, and their outputs are decoded alike. The engine limits each channel to seven bits' range. With
those limits onnxruntime differs from it by rounding alone; without them it has fewer operators, and is at its quickest.
"""

import argparse
import time
from contextlib import nullcontext
from functools import cache, partial
from unittest.mock import patch

import numpy as np
from comparison import evenly_spaced, print_table, take_turns

import edge_runtime
from edge_export.data import load_dataset
from edge_export.evaluation.coco_ap import coco_ap
from edge_export.evaluation.metrics import mean_ap
from edge_export.onnx_export import layers
from edge_export.onnx_export.graph import Graph
from edge_runtime.model.network import INPUT_CHANNELS, LARGEST_VALUE, edge_distances
from edge_runtime.model.onnx_file import open_session
from edge_runtime.native import back_ends, kernels
from edge_runtime.network.lowering import lower_network
from edge_runtime.network.windows import choose_zooms, cut_windows
from edge_runtime.stages import EFFORTS, Candidates


def timed(work):
    began = time.thread_time()
    return work(), 1000 * (time.thread_time() - began)


def in_engine(network, back_end):
    """Return a function from a (rows, columns, 4) input to the real output maps and the milliseconds."""
    graph = kernels("graph", back_end).Graph(lower_network(network.layers))

    @cache
    def prepared(rows, columns):
        plan = graph.plan(columns, rows)
        return plan, np.ones(plan.memory_bytes + 64, np.uint8)

    def run(levels):
        plan, spare = prepared(*levels.shape[:2])
        memory = spare[-spare.ctypes.data % 64 :]  # on a cache line, as a detector's is
        plan.view(memory, 0)[:] = levels
        _, milliseconds = timed(partial(plan.run, memory))
        return [plan.view(memory, index) * network.layers[index].scale for index in network.outputs], milliseconds

    return run


def in_onnxruntime(network, has_limits):
    """Likewise. Each input size gets a session of its own, so that onnxruntime knows every shape."""

    @cache
    def session(rows, columns):
        graph = Graph()
        levels = graph.input("levels", np.float32, (1, INPUT_CHANNELS, rows, columns))
        with nullcontext() if has_limits else patch.object(layers, "_clip", lambda values, _: values):
            maps = layers.output_maps(network, levels)
        outputs = {f"map{index}": (values, [None] * 4) for index, values in enumerate(maps)}
        return open_session(graph.model("network", outputs).SerializeToString(), 1)

    def run(levels):
        feed = {"levels": levels.transpose(2, 0, 1)[None].astype(np.float32, order="C")}
        maps, milliseconds = timed(partial(session(*levels.shape[:2]).run, None, feed))
        return [values[0].transpose(1, 2, 0) for values in maps], milliseconds

    return run


def detect(model, effort, run, pixels):
    """Return the detections in the whole picture, seen at once, and the network's milliseconds."""
    network, (height, width) = model.network, pixels.shape[:2]
    ((columns, rows, grid, _),) = cut_windows(width, height, choose_zooms(network, width, height, effort, None)[-1])
    image, levels = kernels("detect").Image(pixels), np.zeros((rows, columns, INPUT_CHANNELS), np.uint8)
    for plane in range(3):
        levels[..., plane] = np.minimum((image.sample(plane, grid, columns, rows) + np.int16(1)) // 2, LARGEST_VALUE)
    (maps, milliseconds), boxes, logits = run(levels), [], []
    for index, values in zip(network.outputs, maps, strict=True):
        centres = np.indices(values.shape[:2])[::-1].reshape(2, -1).T + 0.5
        cells, cell_size = values.reshape(len(centres), -1), network.strides[index] * np.array(grid[2:] * 2) / 65536
        distances = edge_distances(cells[:, -4:])
        boxes.append(np.hstack([centres - distances[:, :2], centres + distances[:, 2:]]) * cell_size)
        logits.append(cells[:, :-4])
    candidates = Candidates(*(np.concatenate(part, dtype=np.float32) for part in (boxes, logits)))
    return candidates.select(0, model.overlap, width, height, model.duplicate_limits), milliseconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="one that holds the stage network")
    parser.add_argument("data")
    parser.add_argument("--pictures", type=int, metavar="N", help="use only N evenly spaced test pictures")
    parser.add_argument("--effort", choices=EFFORTS, default="balanced")
    args = parser.parse_args()
    model = edge_runtime.load(args.model).require_model("this benchmark")
    test = evenly_spaced(load_dataset(args.data, purpose="eval", classes=model.classes), args.pictures)
    runs = {f"engine, {name}": in_engine(model.network, name) for name in back_ends()[:-1]}
    runs["onnxruntime, with the limits"] = in_onnxruntime(model.network, True)
    runs["onnxruntime, without"] = in_onnxruntime(model.network, False)
    detectors = {name: partial(detect, model, EFFORTS.index(args.effort), run) for name, run in runs.items()}
    rows = []
    for name, results in take_turns(detectors, test.samples)[0].items():
        found, milliseconds = zip(*results.values(), strict=True)
        figures = {"AP": mean_ap(found, test), "COCO AP": np.nanmean(coco_ap(found, test)), "ms": np.mean(milliseconds)}
        rows.append({"network in": name} | {column: f"{value:.3f}" for column, value in figures.items()})
    print_table(rows)


if __name__ == "__main__":
    main()
