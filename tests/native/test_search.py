"""The scan, the verifier and suppression against their references, and across back ends, threads and regions."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from native import reference
from native.random_models import random_frame, random_model

from edge_runtime import NativeDetector
from edge_runtime.boxes import intersection
from edge_runtime.native import back_ends
from edge_runtime.network.verifier import boost_engine

MODEL = random_model()
CASES = [(83, 61, 0), (131, 47, 1), (40, 36, 2), (1100, 14, 0)]


@cache
def expected_hits(width, height, effort):
    frame = random_frame(np.random.default_rng(width), width, height)
    planes, levels = reference.octaves(frame), reference.levels(MODEL.boost, width, height, effort, 17)
    return frame, planes, reference.hits(planes, MODEL.boost, levels, effort)


def back_end(native):
    return Path(native.__file__).parent.name


def run(native, frame, effort, until, **options):
    workspace = native.Workspace(boost_engine(MODEL.boost, back_end(native)), 1)
    workspace.run(frame, effort, 17, until=native.Step[until], **options)
    return workspace


@pytest.mark.parametrize(("width", "height", "effort"), CASES)
def test_the_scan_passes_the_windows_that_the_reference_does(native, width, height, effort):
    frame, _, expected = expected_hits(width, height, effort)
    boxes, margins, cascades = run(native, frame, effort, "PROPOSE").hits()
    assert expected
    assert list(zip(margins.tolist(), cascades.tolist(), (16 * boxes).tolist(), strict=True)) == expected


@pytest.mark.parametrize(("width", "height", "effort"), CASES[:3])
def test_candidates_are_those_of_the_reference(native, width, height, effort):
    frame, planes, hits = expected_hits(width, height, effort)
    limit = int(
        MODEL.boost.efforts[effort].proposals * max(1, width * height / 100**2 * ((30, 24, 17)[effort] / 17) ** 2)
    )
    boxes, logits = reference.candidates(planes, MODEL.boost, hits, effort, limit, native.CONSTANTS)
    found = run(native, frame, effort, "VERIFY").candidates()
    assert len(boxes)
    np.testing.assert_array_equal(found[0], boxes)
    np.testing.assert_allclose(found[1], logits, atol=1e-5)


def test_running_scores_are_those_of_the_reference(native):
    windows = np.random.default_rng(0).integers(0, 128, (50, 10, 7, 10), np.uint8)
    cascade = MODEL.boost.cascades[0]
    np.testing.assert_array_equal(native.running_scores(cascade, windows), reference.running_scores(cascade, windows))


def test_the_verifier_gives_the_reference_s_outputs(native):
    frame = random_frame(np.random.default_rng(4), 90, 70)
    boxes = np.array([(3, 4, 50, 66), (-9, 20.5, 30, 41), (60, 0, 95, 12)])
    expected = [reference.verify(reference.octaves(frame), MODEL.boost.verifier, 16 * box) for box in boxes]
    np.testing.assert_array_equal(
        boost_engine(MODEL.boost, back_end(native)).verify(native.Image(frame), boxes), expected
    )


@pytest.mark.parametrize("overlap", [0.05, 0.3, 0.5, 0.9])
def test_selection_is_greedy_and_breaks_ties_by_class_and_row(native, overlap):
    rng = np.random.default_rng(5)
    corners = rng.integers(0, 200, (150, 2))
    boxes = np.hstack([corners, corners + rng.integers(5, 100, (150, 2))])
    logits = rng.integers(-4, 5, (150, 2)).astype(np.float32)  # with many ties
    expected = []
    for class_id, own in enumerate(logits.T):
        rows = [row for row in np.argsort(-own, kind="stable").tolist() if own[row] >= -1]
        kept = set(reference.owners(boxes[rows], overlap))
        expected += [(-own[rows[index]], class_id, rows[index]) for index in kept]
    xyxy, confidence, class_id, rows = native.select(boxes, logits, 0.2, overlap, 300, 300)
    assert list(zip(class_id.tolist(), rows.tolist(), strict=True)) == [entry[1:] for entry in sorted(expected)]
    np.testing.assert_array_equal(xyxy, boxes[rows])
    np.testing.assert_allclose(confidence, 1 / (1 + np.exp(-logits[rows, class_id])), rtol=1e-6)


def test_back_ends_and_thread_counts_agree():
    frame = random_frame(np.random.default_rng(6), 333, 290)
    results = [NativeDetector(MODEL, threads, name).detect(frame, 0.0) for name in back_ends() for threads in (1, 2, 5)]
    assert len(results[0]) > 20
    assert all(result == results[0] for result in results)


def test_regions_give_the_same_windows_as_the_whole_frame(native):
    frame = random_frame(np.random.default_rng(7), 320, 200)
    regions = np.array([(10.5, 20.5, 30.5, 25.5), (250.5, 150.5, 319.5, 199.5), (200.5, 10.5, 201.5, 11.5)])
    whole = np.column_stack(run(native, frame, 1, "PROPOSE").hits())
    part = np.column_stack(run(native, frame, 1, "PROPOSE", regions=regions).hits())
    touches = intersection(whole[:, :4], regions).any(axis=1)
    assert 0 < touches.sum() < len(whole)
    np.testing.assert_array_equal(part, whole[touches])
