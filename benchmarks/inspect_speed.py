"""CPU time of `inspect` on generated sets, beside supervision loading them, and at a tenth of the size.

python benchmarks/inspect_speed.py --peer PYTHON

PYTHON is an interpreter that has supervision. Each figure is the best of some interleaved runs in new processes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import label_files as files

CLASSES = ("cat", "dog", "fox")
WRITERS = {"COCO": files.coco, "VOC": files.voc, "YOLO": files.yolo}
# Both print the CPU time of the work alone, then that of the whole process.
TIMED = """
import sys, time
{imports}
folder = sys.argv[1]
start = time.process_time()
{work}
print(time.process_time() - start, time.process_time())
"""
OURS = TIMED.format(
    imports="import edge_export.commands.inspect_data; from edge_runtime.cli import main",
    work="assert main(['inspect', folder]) == 0",
)
PEER = {
    name: TIMED.format(imports="from supervision import DetectionDataset", work=f"assert len(DetectionDataset.{call})")
    for name, call in {
        "COCO": "from_coco(folder + '/images', folder + '/labels/instances.json')",
        "VOC": "from_pascal_voc(folder + '/images', folder + '/labels')",
        "YOLO": "from_yolo(folder + '/images', folder + '/labels', folder + '/data.yaml')",
    }.items()
}


def make_set(folder: Path, name: str, count: int) -> Path:
    """Write `count` small JPEGs with one to five boxes each."""
    rng = np.random.default_rng(0)
    pictures = [files.picture(folder / "images" / f"{index}.jpg").read_bytes() for index in range(50)]
    truth = {}
    for index in range(count):
        files.write(folder / "images" / f"{index}.jpg", pictures[index % len(pictures)])
        corners = rng.integers((0, 0, 50, 40), (40, 30, 100, 80), (rng.integers(1, 6), 4)).tolist()
        truth[f"{index}.jpg"] = [(CLASSES[rng.integers(3)], *box) for box in corners]
    for file_name, text in WRITERS[name](truth).items():
        files.write(folder / "labels" / file_name, text)
    files.write(folder / "data.yaml", f"names: {json.dumps(CLASSES)}\n")
    return folder


def seconds(python: str, program: str, folder: Path) -> list[float]:
    done = subprocess.run([python, "-c", program, folder], capture_output=True, text=True, check=True)
    return [float(value) for value in done.stdout.split()[-2:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    print("CPU seconds, without start-up (and with it)")
    for name in WRITERS:
        with tempfile.TemporaryDirectory() as scratch:
            whole = make_set(Path(scratch, "whole"), name, args.images)
            tenth = make_set(Path(scratch, "tenth"), name, args.images // 10)
            jobs = [(sys.executable, OURS, whole), (args.peer, PEER[name], whole), (sys.executable, OURS, tenth)]
            ours, peer, small = np.min([[seconds(*job) for job in jobs] for _ in range(args.runs)], axis=0)
        print(
            f"{name:5} inspect {ours[0]:.2f} ({ours[1]:.2f})   supervision {peer[0]:.2f} ({peer[1]:.2f})   "
            f"ten times the data takes {ours[0] / small[0]:.1f} ({ours[1] / small[1]:.1f}) times as long"
        )


if __name__ == "__main__":
    main()
