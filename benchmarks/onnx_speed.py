"""An export in plain onnxruntime on one thread, beside the native runtime and dlib's face detector.

python benchmarks/onnx_speed.py ../shared/data/faces

Test pictures are resized to the frame. The detectors take turns on runs of ten, so that a change in the machine's
speed falls on all of them.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import dlib
import onnxruntime

import edge_runtime
from edge_export import export, load_dataset
from edge_export.onnx_export.exporting import parse_size

RUN = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--model", default="faces")
    parser.add_argument("--size", type=parse_size, default="640x480")
    parser.add_argument("--pictures", type=int, default=100)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    samples = load_dataset(args.data, purpose="eval").samples[: args.pictures]

    with tempfile.TemporaryDirectory() as folder:
        exported = export(args.model, Path(folder, "model.onnx"), args.size)
        content = exported.path.read_bytes()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    native, hog = edge_runtime.load(args.model), dlib.get_frontal_face_detector()
    # Each is given the frame in its own colours, converted off the clock.
    detectors = {
        "native": (None, lambda frame: native.detect(frame, stages=exported.stages)),
        f"export, onnxruntime {onnxruntime.__version__}": (None, lambda frame: session.run(None, {"image": frame})),
        "dlib HOG, colour": (cv2.COLOR_BGR2RGB, lambda frame: hog(frame, 0)),
        "dlib HOG, grey": (cv2.COLOR_BGR2GRAY, lambda frame: hog(frame, 0)),
    }

    seconds = Counter()
    for start in range(0, len(samples), RUN):
        frames = [cv2.resize(sample.read(), args.size) for sample in samples[start : start + RUN]]
        for name, (conversion, detect) in detectors.items():
            given = frames if conversion is None else [cv2.cvtColor(frame, conversion) for frame in frames]
            detect(given[0])
            began = clock()
            for frame in given:
                detect(frame)
            seconds[name] += clock() - began
    print(
        f"The export is {len(content) / 1000:.0f} kB. Means of {len(samples)} frames:\n\n| detector | ms |\n|---|---|"
    )
    for name, total in seconds.items():
        print(f"| {name} | {1000 * total / len(samples):.2f} |")


if __name__ == "__main__":
    main()
