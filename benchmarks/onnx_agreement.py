"""How closely an export follows the native runtime on real pictures, and on wide, tall and blank frames.

python benchmarks/onnx_agreement.py faces ../shared/data/faces

Every candidate is compared, at threshold 0. The exit status is 1 if any frame is outside export's tolerances.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import edge_runtime
from edge_export import export, load_dataset
from edge_export.onnx_export.check import POSTERIOR_TOLERANCE, posterior_error, same_detections
from edge_runtime.model.onnx_file import open_session
from edge_runtime.model.parts import LABEL_CELL, Plane
from edge_runtime.native import kernels
from edge_runtime.parts.labels import Labeller

LABELLED_PICTURES = 10


def frames(samples):
    yield from (sample.read() for sample in samples)
    for size in ((1280, 160), (160, 1280)):
        yield cv2.resize(samples[0].read(), size)
    for grey in (0, 128, 255):
        yield np.full((480, 640, 3), grey, np.uint8)


def compare_detections(native, exported, samples):
    count = detections = differing = 0
    box_error = confidence_error = 0.0
    for frame in frames(samples):
        expected, found = native.detect(frame, 0.0, stages=exported.stages), exported.detect(frame, 0.0)
        count, detections = count + 1, detections + len(expected)
        differing += not same_detections(found, expected)
        if len(found) == len(expected):
            box_error = max(box_error, np.abs(found.xyxy - expected.xyxy).max(initial=0))
            confidence_error = max(confidence_error, np.abs(found.confidence - expected.confidence).max(initial=0))
    print(
        f"{'+'.join(exported.stages)}: {count} frames, {detections} detections, {differing} frames differ; "
        f"largest differences {box_error:g} px and {confidence_error:g} in confidence"
    )
    return not differing


def compare_posteriors(model, path, samples):
    session, errors = open_session(path.read_bytes(), 1), []
    inputs = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    for sample in samples:
        labeller = Labeller(kernels("detect").Image(sample.read()), model.scene and model.scene.surfaces)
        labels = {}
        for source, facts in inputs.items():
            shape = np.add(facts["smallest"], (40, 60))
            planes = tuple(Plane[name.upper()] for name in facts["planes"])
            step = np.array([sample.width / LABEL_CELL / shape[1]])
            labels[source] = labeller.windows(np.zeros((1, 2)), step, tuple(shape.tolist()), planes)[0]
        errors.append(posterior_error(session, model, labels))
    print(f"{len(session.get_outputs())} root posterior maps of {len(samples)} pictures: within {max(errors):g} nats")
    return max(errors) <= POSTERIOR_TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--pictures", type=int, default=200)
    args = parser.parse_args()
    native, samples = edge_runtime.load(args.model), load_dataset(args.data).samples[: args.pictures]
    with tempfile.TemporaryDirectory() as folder:
        exported = export(native, Path(folder, "model.onnx"))
        print(f"The export is {exported.path.stat().st_size / 1000:.0f} kB.")
        agrees = compare_detections(native, edge_runtime.load(exported), samples)
        if exported.parts_path:
            agrees &= compare_posteriors(native.model, exported.parts_path, samples[:LABELLED_PICTURES])
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
