"""Check that two machines find the same objects: `write FOLDER` on one, then `check FOLDER` on the other."""

import argparse
import platform
import sys
from pathlib import Path

import cv2
import numpy as np

import edge_runtime
from edge_runtime.images import list_images, read_image, write_image
from edge_runtime.native import default_back_end

MODEL = Path(__file__).parents[1] / "tests/deploy/four_stages.edge"
BUNDLED = Path(__file__).parents[1] / "edge_runtime/models"
SIZES = ((320, 240),) * 5 + ((251, 187),)
BOOST, ALL = ("boost",), ("boost", "parts", "scene", "context")
WHOLE_FRAME = ("parts", "scene", "context")  # the part search without proposals: slow, so it gets the last frame only


def detections(folder: Path) -> dict[str, np.ndarray]:
    """Return every candidate of each way to run the model on each picture, and of the bundled networks on the last."""
    four_stages = edge_runtime.load(MODEL, threads=2)
    frames = [read_image(path) for path in list_images(folder)]
    last = len(frames) - 1
    cases = [(four_stages, index, stages) for index in range(len(frames)) for stages in (BOOST, ALL)]
    bundled = [edge_runtime.load(path, threads=2) for path in sorted(BUNDLED.glob("*.edge"))]
    cases += [(detector, last, detector.stages) for detector in bundled if "network" in detector.stages]
    arrays = {}
    for detector, index, stages in [*cases, (four_stages, last, WHOLE_FRAME)]:
        found = detector.detect(frames[index], threshold=0.0, stages=stages)
        if not len(found):
            sys.exit(f"{'+'.join(stages)} finds nothing in picture {index}, so it would prove nothing")
        fields = {"xyxy": found.xyxy, "class_id": found.class_id, "confidence": found.confidence, **found.data}
        arrays |= {f"picture {index}, {'+'.join(stages)}: {name}": values for name, values in fields.items()}
    return arrays


def write(folder: Path) -> None:
    """Save generated scenes, and this machine's detections in them."""
    from edge_export.synthetic import scene

    random = np.random.default_rng(7)
    for index, size in enumerate(SIZES):
        # Double exposures: on clean scenes every confidence is so near 1 that it would hide a changed score.
        write_image(
            folder / f"{index}.png", cv2.addWeighted(scene(random, size)[0], 0.6, scene(random, size)[0], 0.4, 0)
        )
    np.savez(folder / "detections.npz", machine=f"{platform.machine()} ({default_back_end()})", **detections(folder))


def check(folder: Path) -> None:
    """Exit with the first difference. Not one bit may differ."""
    found = detections(folder)
    with np.load(folder / "detections.npz") as expected:
        for name, values in found.items():
            np.testing.assert_array_equal(values, expected[name], name)
        count = sum(len(values) for name, values in found.items() if name.endswith("xyxy"))
        print(
            f"{count} detections on {platform.machine()} ({default_back_end()}, NumPy {np.__version__}, "
            f"OpenCV {cv2.__version__}) equal those on {expected['machine']}"
        )


if __name__ == "__main__":
    actions = {"write": write, "check": check}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    actions[args.action](args.folder)
