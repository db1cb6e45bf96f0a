"""Runs finished files in onnxruntime and compares them with the native runtime."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from edge_runtime import Detections, EdgeError, GreyFrameWarning, NativeDetector
from edge_runtime.boxes import area, intersection
from edge_runtime.detector.exported import ExportedDetector
from edge_runtime.frames import as_bgr
from edge_runtime.model import Model
from edge_runtime.model.network import NetworkModel
from edge_runtime.model.onnx_file import OUTPUTS, open_session
from edge_runtime.model.parts import LABELS
from edge_runtime.network.stage import NetworkStage
from edge_runtime.parts.matching import root_posterior_map

from .posterior import planes_of, stars_by_input

BOX_TOLERANCE = 1.0  # pixels
CONFIDENCE_TOLERANCE = 0.01
# The network runs in floats there and in integers here. Their scores may differ by this much.
SCORE_TOLERANCE = 0.25
POSTERIOR_TOLERANCE = 1e-3  # nats
_PHOTOGRAPHS = ("astronaut", "coffee", "immunohistochemistry")  # scikit-image ships these; nothing is downloaded

Pixels = NDArray[np.uint8]


def check_detector(content: bytes, model: Model, pictures: Sequence[Pixels]) -> int:
    """Raise EdgeError unless the file finds what `model` does. Return how many detections were compared."""
    exported, native, compared = ExportedDetector(content), NativeDetector(model), 0
    frames = list(_usual_frames(exported.size or (640, 480)))
    settings: dict[str, Any] = {"min_size": exported.min_size, "effort": exported.effort, "stages": exported.stages}
    agree = like_detections if "network" in exported.stages else same_detections
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GreyFrameWarning)
        for frame in [*frames, *pictures]:
            expected = native.detect(frame, 0.0, **settings)
            _require(agree, exported.detect(frame, 0.0), expected)
            compared += len(expected)
        # Once more as other programs will run it: at its declared size, with the threshold that it holds.
        found = Detections(*open_session(content, 1).run(OUTPUTS, {"image": frames[0]}))
        _require(same_detections, found, exported.detect(frames[0]))
    return compared


def same_detections(found: Detections, expected: Detections) -> bool:
    """Whether they pair off within the tolerances. Detections of nearly equal confidence may come in either order."""
    close = (found.class_id[:, None] == expected.class_id) & (
        np.abs(found.confidence[:, None] - expected.confidence) <= CONFIDENCE_TOLERANCE
    )
    for edge in range(4):
        close &= np.abs(found.xyxy[:, None, edge] - expected.xyxy[:, edge]) <= BOX_TOLERANCE
    return len(found) == len(expected) and bool(close.any(axis=0).all() and close.any(axis=1).all())


def like_detections(found: Detections, expected: Detections) -> bool:
    """Whether nine in ten confident detections of either lie on one of the other that is nearly as confident.

    Of two boxes or classes that nearly tie for an object, either may win, and in a crowd that affects further ones.
    """
    for one, other in ((found, expected), (expected, found)):
        one = one[one.confidence >= 0.5]
        touches = intersection(one.xyxy, other.xyxy) > 0.3 * np.minimum.outer(area(one.xyxy), area(other.xyxy))
        has_partner = (touches & (other.confidence >= one.confidence[:, None] - SCORE_TOLERANCE)).any(axis=1)
        if has_partner.sum() < 0.9 * len(one):
            return False
    return True


def check_yolo(content: bytes, network: NetworkModel, size: tuple[int, int], pictures: Sequence[Pixels]) -> int:
    """Raise EdgeError unless the file's scores are the native ones, cell by cell. Return how many were compared."""
    session, error, compared = open_session(content, 1), 0.0, 0
    stage = NetworkStage(replace(network, input_sizes=(math.sqrt(size[0] * size[1]),) * 3, fits_frame=True))
    for picture in [*_usual_frames(size), *pictures]:
        pixels = np.asarray(cv2.resize(as_bgr(picture), size, interpolation=cv2.INTER_AREA), np.uint8)
        (output,) = session.run(None, {"images": cv2.dnn.blobFromImage(pixels, 1 / 255, swapRB=True)})
        with stage.scorer() as scorer:
            cells = stage.score_cells(scorer, pixels, 0, floor=-math.inf)
        scores, expected = output[0, 4:].T, expit(cells.logits)
        # A suppressed cell scores 0, so scores can only be too high, except for the best.
        error = max(error, (scores - expected).max(), expected.max() - scores.max())
        compared += len(scores)
    if error > SCORE_TOLERANCE:
        raise EdgeError(f"the export's scores are up to {error:.2f} from the native ones, so nothing was written")
    return compared


def check_posteriors(content: bytes, model: Model, inputs: dict[str, Any]) -> None:
    """Raise EdgeError unless the file's maps of random labels are the native ones. `inputs` is from its metadata."""
    rng = np.random.default_rng(0)
    labels = {
        source: rng.integers(0, LABELS, (len(facts["planes"]), *np.add(facts["smallest"], (8, 12))), np.uint8)
        for source, facts in inputs.items()
    }
    if (error := posterior_error(open_session(content, 1), model, labels)) > POSTERIOR_TOLERANCE:
        raise EdgeError(f"the exported posterior maps are {error:g} nats from the native ones, so nothing was written")


def posterior_error(session: Any, model: Model, labels: dict[str, Pixels]) -> float:
    """Return the largest difference, in nats, between the maps of a session's inputs and the native maps."""
    errors = []
    maps = dict(zip((output.name for output in session.get_outputs()), session.run(None, labels), strict=True))
    for source, stars in stars_by_input(model).items():
        planes = planes_of(stars.values())
        for name, star in stars.items():
            expected = root_posterior_map(star, labels[source][np.isin(planes, star.planes)])
            errors.append(np.abs(maps[name] - expected).max() if maps[name].shape == expected.shape else np.inf)
    return float(max(errors))


def _usual_frames(size: tuple[int, int]) -> Iterator[Pixels]:
    """Yield a photograph at `size`, the others as they are, and a blank frame."""
    from skimage import data

    first, *others = (np.ascontiguousarray(getattr(data, name)()[:, :, ::-1]) for name in _PHOTOGRAPHS)
    yield np.asarray(cv2.resize(first, size), np.uint8)
    yield from others
    yield np.zeros((99, 131, 3), np.uint8)


def _require(agree: Callable[[Detections, Detections], bool], found: Detections, expected: Detections) -> None:
    if not agree(found, expected):
        raise EdgeError(
            f"the export's {len(found)} detections differ from the native runtime's {len(expected)} "
            "on a test picture, so nothing was written"
        )
