"""Import, load and first detection in a new process, against `import numpy` alone. Targets: 1.5 times, and 50 MB.

python benchmarks/cold_start.py [MODEL] [--picture FILE] [--cpu-time]
"""

import argparse
import compileall
import os
from pathlib import Path
from statistics import median

import edge_runtime
from edge_runtime.images import read_image
from edge_runtime.profiling import Setup
from edge_runtime.profiling.cold_start import cold_start
from edge_runtime.profiling.feed import dead_leaves


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default="faces")
    parser.add_argument("--picture", help="by default a generated one of 640x480")
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    args = parser.parse_args()
    if args.cpu_time:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, which would flatter the ratio
    compileall.compile_dir(Path(edge_runtime.__file__).parent, quiet=1)  # as an install does
    image = read_image(args.picture) if args.picture else dead_leaves(640, 480)
    clock = "thread_time" if args.cpu_time else "perf_counter"
    runs = [cold_start(Setup(args.model), image, clock) for _ in range(args.runs)]
    for key in runs[0]:
        if runs[0][key] is not None:
            print(f"{key:<20}{median(run[key] for run in runs):8.1f}")
    print(f"{'total / numpy':<20}{median(run['total_ms'] / run['import_numpy_ms'] for run in runs):8.2f}")


if __name__ == "__main__":
    main()
