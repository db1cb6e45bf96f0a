"""Each step of the graph against the kernel that it mirrors."""

from dataclasses import replace

import numpy as np
import pytest
from onnx_export.support import assert_identical, compiled, photograph

from edge_export.onnx_export.channels import BOX_UNIT, Channels
from edge_export.onnx_export.objects import find_candidates
from edge_export.onnx_export.propagation import propagate_labels
from edge_export.onnx_export.pyramid import Pyramid
from edge_export.onnx_export.sampling import Grids
from edge_export.onnx_export.scan import scan
from edge_export.onnx_export.suppress import select
from edge_runtime import Detections, NativeDetector
from edge_runtime.context.stage import ContextStage
from edge_runtime.native import kernels
from edge_runtime.network.verifier import boost_engine
from edge_runtime.stages import EFFORTS, Candidates

IMAGE = {"image": (np.uint8, 3)}
CANDIDATES = {"boxes": (np.float32, 2), "logits": (np.float32, 2)}
native = kernels("detect")


def frames():
    rng = np.random.default_rng(1)
    yield photograph("coffee", (211, 157))
    yield photograph("astronaut", (330, 290))
    yield rng.integers(0, 256, (64, 97, 3), np.uint8)
    yield rng.integers(0, 2, (45, 130, 3), np.uint8) * 255  # the strongest gradients and colours
    yield photograph("coffee", (400, 13))
    yield photograph("coffee", (9, 301))
    yield np.full((1, 1, 3), 200, np.uint8)


def crowd(rng, count):
    """Boxes on a coarse grid and logits in quarters, so that both often tie."""
    corners = rng.integers(0, 12, (count, 2)) * 8
    boxes = np.hstack([corners, corners + rng.integers(1, 6, (count, 2)) * 8]).astype(np.float32)
    return boxes, (rng.integers(-32, 8, (count, 3)) / 4).astype(np.float32)


@pytest.fixture(scope="module")
def level_channels():
    def build(image, grid, sides):
        return [Channels(image).of_levels(Grids(*grid.split(2, axis=1)), sides[None])(image.graph.tensor(0))]

    return compiled(build, **IMAGE, grid=(np.int64, 2), sides=(np.int64, 1))


@pytest.mark.parametrize("step", [16384, 26008, 65536, 82570, 131072, 233544, 1177000, 2**26])
def test_a_pyramid_levels_channels_are_reproduced_exactly(level_channels, step):
    grid, columns, rows = (-12 * step, -8 * step, step, step), 45, 34
    for frame in frames():
        (cells,) = level_channels(frame, np.array([grid]), np.array([columns, rows]))
        expected = native.grid_channels(native.Image(frame), grid, columns, rows)
        np.testing.assert_array_equal(cells, expected, strict=True)


def test_crops_are_reproduced_exactly():
    rng = np.random.default_rng(2)
    crops = compiled(lambda image, boxes: [Channels(image).of_boxes(boxes, 5, 7, 2)], **IMAGE, boxes=(np.int64, 2))
    for frame in frames():
        corners = rng.integers(0, np.array(frame.shape[1::-1]) * BOX_UNIT, (30, 2))
        boxes = np.hstack([corners, corners + np.rint(2 ** rng.uniform(4, 13, (30, 2))).astype(int)])
        expected = native.crops(native.Image(frame), boxes / BOX_UNIT, 5, 7, 2)
        np.testing.assert_array_equal(crops(frame, boxes)[0].transpose(0, 2, 3, 1), expected)


@pytest.mark.parametrize(("effort", "min_size"), [(0, 0), (1, 0), (2, 0), (0, 9), (1, 100)])
def test_hits_are_the_same_and_in_the_same_order(full_model, effort, min_size):
    def build(image):
        hits = scan(Pyramid(Channels(image), full_model.boost, effort, min_size), full_model.boost, effort)
        return hits.boxes, hits.margins, hits.cascades

    hits, workspace, owners = compiled(build, **IMAGE), native.Workspace(boost_engine(full_model.boost), 1), set()
    for frame in frames():
        workspace.run(frame, effort, min_size, None, native.Step.PROPOSE)
        boxes, margins, cascades = hits(frame)
        for found, expected in zip((boxes / BOX_UNIT, margins, cascades), workspace.hits(), strict=True):
            np.testing.assert_array_equal(found, expected)
        owners.update(cascades.tolist())
    assert len(owners) > 1


@pytest.mark.parametrize(("effort", "min_size"), [(0, 0), (1, 0), (2, 0), (1, 20)])
def test_candidates_are_the_same(full_model, effort, min_size):
    candidates = compiled(lambda image: find_candidates(image, full_model.boost, effort, min_size), **IMAGE)
    total = 0
    for frame in frames():
        boxes, logits = candidates(frame)
        expected = NativeDetector(full_model).propose(frame, EFFORTS[effort], min_size or None)
        np.testing.assert_array_equal(boxes, expected.xyxy)
        np.testing.assert_array_equal(logits, expected.logits)
        total += len(boxes)
    assert total > 10


def test_labels_propagate_alike(full_model):
    rng, stage = np.random.default_rng(3), ContextStage(full_model)
    propagate = compiled(lambda *given: [propagate_labels(full_model.context.rescoring, *given)], **CANDIDATES)
    for count in (0, 1, 2, 3, 5, 12, 40, 300):
        boxes, logits = crowd(rng, count)
        expected = stage.rescore(Candidates(boxes, logits), 200, 200).logits
        np.testing.assert_allclose(propagate(boxes, logits)[0], expected, atol=1e-5)


@pytest.mark.parametrize("threshold", [0.0, 0.5, 1.0])
def test_selection_breaks_ties_alike(full_model, threshold):
    model = replace(full_model, overlap=0.25)

    def build(boxes, logits):
        return select(boxes, logits, boxes.graph.tensor([threshold] * len(model.classes), np.float32), model)

    rng, selected = np.random.default_rng(4), compiled(build, **CANDIDATES)
    for count in (0, 1, 7, 400):
        boxes, logits = crowd(rng, count)
        expected = Candidates(boxes, logits).select(threshold, 0.25, 200, 200, model.duplicate_limits)
        assert_identical(Detections(*selected(boxes, logits)), expected)
