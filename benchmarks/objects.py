"""The model `objects` on the VOC 2007 test set, beside detectors trained on COCO: 11-point AP, and time on one thread.

python benchmarks/objects.py VOC2007 --fastestdet FastestDet.onnx --yolo yolov5n.onnx [--peers-every 5]
"""

import argparse
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from comparison import evenly_spaced, print_table, renumbered, take_turns
from fastestdet import COCO_INDEX, fastestdet
from voc import eleven_point_aps
from yolo_peer import RUNTIMES, YoloPeer

import edge_runtime
from edge_export.data import load_dataset
from edge_runtime.stages import EFFORTS


def peers(classes, args):
    if args.fastestdet:
        yield "FastestDet, onnxruntime", fastestdet(args.fastestdet, classes)
    for runtime in RUNTIMES if args.yolo else ():
        peer = YoloPeer(args.yolo, runtime)
        yield f"YOLOv5n at {peer.side}, {runtime}", renumbered(peer, [COCO_INDEX[name] for name in classes])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the VOC2007 folder")
    parser.add_argument("--model", default="objects")
    parser.add_argument("--efforts", nargs="+", choices=EFFORTS, default=EFFORTS)
    parser.add_argument("--fastestdet", type=Path, metavar="ONNX")
    parser.add_argument("--yolo", type=Path, metavar="ONNX", help="YOLOv5's own export, with COCO's classes")
    parser.add_argument("--pictures", type=int, metavar="N", help="use only N evenly spaced pictures")
    parser.add_argument("--peers-every", type=int, default=1, metavar="N", help="give the peers every Nth of those")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = edge_runtime.load(args.model, threads=1)
    test = evenly_spaced(load_dataset(args.data, "test", "eval", detector.classes), args.pictures)
    ours = {effort: partial(detector.detect, threshold=0.0, effort=effort) for effort in args.efforts}
    others = dict(peers(detector.classes, args))
    found, milliseconds = take_turns(ours | others, test.samples, dict.fromkeys(others, args.peers_every))
    rows = []
    for step in sorted({1, args.peers_every}):  # so that the model is scored on the peers' pictures too
        pictures = range(0, len(test.samples), step)
        for name in ours | others if step == args.peers_every else ours:
            aps, times = eleven_point_aps(found[name], pictures, test)[0], [milliseconds[name][at] for at in pictures]
            row = {"detector": name, "pictures": len(pictures), "ms": f"{np.mean(times):.2f}"}
            row["mean AP"] = f"{np.nanmean(aps):.3f}"
            rows.append(row | {kind: f"{ap:.3f}" for kind, ap in zip(test.classes, aps, strict=True)})
    print_table(rows)


if __name__ == "__main__":
    main()
