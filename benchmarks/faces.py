"""AP against time on the faces test split, beside YuNet-s, dlib and Haar, on one thread and on two.

python benchmarks/faces.py ../shared/data/faces --yunet yunet_s_dynamic.onnx --plot docs/faces.png

Accuracy and time come from the same calls, on decoded pictures. The detectors take turns on runs of 100 pictures, so
that a change in the machine's speed falls on all of them.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import cv2
import face_peers
import matplotlib.pyplot as plt
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

import edge_runtime
from edge_export.data import load_dataset
from edge_export.data.holdback import split_held_back
from edge_export.evaluation.metrics import mean_ap

RUN = 100
MIN_SIZES = {"fast": (48,), "balanced": (20, 48), "best": (16,)}


@dataclass
class Entry:
    family: str
    setting: str
    threads: int
    detect: Callable
    reshape: Callable | None = None
    found: list = field(default_factory=list)
    seconds: float = 0.0
    ap: float = 0.0


def entries(args, fit):
    for threads in args.threads:
        detector = edge_runtime.load(args.model, threads)
        for effort, sizes in MIN_SIZES.items():
            for size in (None, *sizes):
                detect = partial(detector.detect, threshold=0.0, effort=effort, min_size=size)
                yield Entry(f"edge-runtime {effort}", f"min_size {size}" if size else "default", threads, detect)
        peers = []
        if args.yunet:
            for divisor in (4, 3, 2, 1.5, 1):
                size = "full size" if divisor == 1 else f"size / {divisor}"
                peers.append(("YuNet-s", size, face_peers.yunet(args.yunet, divisor, threads)))
        if not args.quick:
            peers.append(("dlib HOG", "", face_peers.dlib_hog()))
            if hasattr(cv2, "CascadeClassifier"):
                peers.append(("OpenCV Haar", "", face_peers.haar()))
        for family, setting, detect in peers:
            yield Entry(family, setting, threads, detect, face_peers.fit_box_shape(detect, fit.samples[:100]))


def measure(table, test, clock):
    for start in range(0, len(test.samples), RUN):
        images = [sample.read() for sample in test.samples[start : start + RUN]]
        for entry in table:
            cv2.setNumThreads(entry.threads)
            time.sleep(0.05)  # onnxruntime's workers spin for a while after a call
            entry.detect(images[0])
            began = clock()
            entry.found += [entry.detect(image) for image in images]
            entry.seconds += (clock() - began) / len(test.samples)
    for entry in table:
        entry.ap = mean_ap(list(map(entry.reshape, entry.found, test.samples)) if entry.reshape else entry.found, test)


def plot(table, path):
    counts = sorted({entry.threads for entry in table})
    figure, axes = plt.subplots(
        1, len(counts), figsize=(5.5 * len(counts), 4.4), sharex=True, sharey=True, squeeze=False
    )
    for axis, threads in zip(axes[0], counts, strict=True):
        for family in dict.fromkeys(entry.family for entry in table):
            own = [entry for entry in table if (entry.family, entry.threads) == (family, threads)]
            points = sorted((1000 * entry.seconds, entry.ap) for entry in own)
            axis.plot(*zip(*points, strict=True), "o-" if family.startswith("edge") else "s--", label=family)
        axis.set(xscale="log", xlabel="ms per picture", title=f"{threads} thread{'s' * (threads > 1)}")
        axis.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=FormatStrFormatter("%g"))
        axis.xaxis.set_minor_formatter(NullFormatter())
        axis.grid(alpha=0.3)
    axes[0, 0].set_ylabel("AP at IoU 0.5, FDDB folds 8-10")
    axes[0, 0].legend(loc="lower left")
    figure.savefig(path, dpi=90, bbox_inches="tight")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--model", default="faces")
    parser.add_argument("--yunet", help="onnx/yunet_s_dynamic.onnx of github.com/ShiqiYu/libfacedetection.train")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--plot", help="a picture file to write")
    parser.add_argument("--quick", action="store_true", help="leave out dlib and Haar, which take most of the time")
    parser.add_argument("--held-back", action="store_true", help="for tuning: score held-back training pictures")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    args = parser.parse_args()
    if not hasattr(cv2, "CascadeClassifier"):
        print("Haar is left out: it needs OpenCV 4, as in benchmarks/requirements.txt.")
    fit = load_dataset(args.data)
    fit, test = split_held_back(fit) if args.held_back else (fit, load_dataset(args.data, purpose="eval"))
    table = list(entries(args, fit))
    measure(table, test, time.process_time if args.cpu_time else time.perf_counter)
    print("| detector | setting | threads | AP | ms |\n|---|---|---|---|---|")
    for entry in table:
        print(f"| {entry.family} | {entry.setting} | {entry.threads} | {entry.ap:.3f} | {1000 * entry.seconds:.2f} |")
    if args.plot:
        plot(table, args.plot)


if __name__ == "__main__":
    main()
