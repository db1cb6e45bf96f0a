"""Count ARM instructions per frame and stage. Run by deploy/count-instructions, whose clock ticks once for each."""

import argparse
import math
import platform
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import islice
from time import perf_counter_ns

import cv2
import numpy as np

from edge_runtime import EdgeError, FrameProfile
from edge_runtime.cli.frames import add_picture_options, picture_from
from edge_runtime.cli.run import add_detection_options
from edge_runtime.frames import frame_size
from edge_runtime.loop.sources import open_source
from edge_runtime.profiling import Setup

# GHz, and the instructions per cycle that are assumed at worst and at best; docs/raspberry-pi.md gives the reasons.
BOARDS = {"Zero 2 W": (1.0, 0.4, 0.8), "4": (1.5, 0.8, 1.9), "5": (2.4, 1.3, 2.6)}
YUNET_SHRINK = 3


def count(work: Callable[[], object]) -> int:
    """Return the instructions that `work` takes."""
    start = perf_counter_ns()
    work()
    return perf_counter_ns() - start


def peer_counter(path: str, shrink: Callable[[int], float]) -> Callable[[int, int], int]:
    """Return the count for a peer's graph alone: no resizing or suppression.

    `shrink` takes a picture's longest side, and gives the factor by which the peer reduces it.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    @cache
    def padded(height: int, width: int) -> int:
        pixels = np.random.default_rng(0).uniform(0, 255, (1, 3, height, width)).astype(np.float32)
        # The first two runs of a shape plan its memory.
        return min(count(partial(session.run, None, {session.get_inputs()[0].name: pixels})) for _ in range(3))

    return lambda *sides: padded(*(32 * math.ceil(round(side / shrink(max(sides))) / 32) for side in sides))


def print_estimates(instructions: float) -> None:
    """Print a range of frame rates for each board."""
    print("ESTIMATE, not a measurement: full scans a second on one core, without capture")
    for board, (gigahertz, worst, best) in BOARDS.items():
        low, high = (float(f"{gigahertz * 1e9 * rate / instructions:.2g}") for rate in (worst, best))
        print(f"  Pi {board:<9}{low:g} to {high:g}  ({gigahertz} GHz, {worst} to {best} instructions a cycle)")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(prog="deploy/count-instructions TARGET")
    parser.add_argument("model")
    parser.add_argument("source", help="a picture, a folder of pictures or a video")
    parser.add_argument("--frames", type=int, metavar="N", help="stop after this many")
    parser.add_argument("--yunet", metavar="FILE.onnx", help="also count yunet_s_dynamic.onnx (arm64 only)")
    parser.add_argument("--yolo", metavar="FILE.onnx", help="also count a YOLO of any input size (arm64 only)")
    parser.add_argument("--yolo-side", type=int, default=224, metavar="PIXELS", help="its longest; default: 224")
    add_picture_options(parser)
    add_detection_options(parser)
    args = parser.parse_args(argv)
    if args.threads not in (None, 1) or (args.frames is not None and args.frames < 1):
        parser.error("counts need one thread and at least one frame")
    return args


def main() -> None:
    """Count, and print the means."""
    args = parse(sys.argv[1:])
    cv2.setNumThreads(0)
    setup = Setup(args.model, 1, args.effort or "balanced", args.min_size, args.stages, args.threshold)
    peers = {"YuNet-s": peer_counter(args.yunet, lambda _: YUNET_SHRINK)} if args.yunet else {}
    peers |= {"YOLO": peer_counter(args.yolo, lambda side: side / args.yolo_side)} if args.yolo else {}
    profile, stages, totals, peer_totals = FrameProfile(), Counter[str](), [], Counter[str]()
    with open_source(args.source, picture_from(args)) as source:
        for frame in islice(source, args.frames):
            if not totals or "network" in setup.detector.stages:  # which plans its memory for each new size
                setup.detect(frame.image, profile)
            totals.append(count(partial(setup.detect, frame.image, profile)))
            stages.update({name: round(seconds * 1e9) for name, seconds in profile.stages.items()})
            peer_totals.update({name: peer(*frame_size(frame.image)[::-1]) for name, peer in peers.items()})
    timed, untimed = (count(partial(setup.detect, frame.image, each)) for each in (profile, None))

    mean = float(np.mean(totals))
    print(f"{args.model}, effort {setup.effort}, {len(totals)} frames, {platform.machine()} {setup.detector.back_end}")
    print("millions of instructions per frame")
    for name, total in stages.items():
        print(f"  {name:<12}{total / len(totals) / 1e6:8.3f}")
    print(f"  {'whole frame':<12}{mean / 1e6:8.3f}  (p95 {np.percentile(totals, 95) / 1e6:.3f})")
    print(f"  {'timers':<12}{(timed - untimed) / 1e6:8.3f}  (included above; not spent without a profile)")
    for name, total in peer_totals.items():
        fraction = sum(totals) / total
        print(f"  {name:<12}{total / len(totals) / 1e6:8.3f}  (network only; this model takes {fraction:.2f} of it)")
    print_estimates(mean)


if __name__ == "__main__":
    try:
        main()
    except (EdgeError, OSError) as error:
        sys.exit(f"count-instructions: {error}")
