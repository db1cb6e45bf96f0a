from dataclasses import replace

import numpy as np
import pytest
from context import reference
from context.scenes import in_a_row, make_rescoring, random_boxes

from edge_runtime.errors import ModelError
from edge_runtime.model.context import COINCIDENT, PLACES
from edge_runtime.native import kernels
from edge_runtime.stages import Candidates

SINK, FAUCET, VASE = range(3)


def rescored(rescoring, boxes, logits):
    return kernels("context").Rescorer(rescoring).rescore(np.array(boxes, np.float32), np.array(logits, np.float32))[0]


def reported(rescoring, boxes, logits):
    found = Candidates(np.array(boxes, np.float32), rescored(rescoring, boxes, logits)).select(0.5, 0.4, 2000, 2000)
    return sorted(found.class_id.tolist())


@pytest.mark.parametrize(("count", "classes"), [(0, 3), (1, 2), (7, 4), (63, 5), (64, 12), (65, 13), (1000, 12)])
def test_the_kernel_matches_the_reference(count, classes):
    rng = np.random.default_rng(count)
    rescoring = make_rescoring(classes, rng, gain=1.1, bias=-0.2)
    boxes, logits = random_boxes(rng, count), rng.normal(-5, 2.5, (count, classes)).round().astype(np.float32)
    result = rescored(rescoring, boxes, logits)
    assert result.shape == logits.shape and np.isfinite(result).all()
    np.testing.assert_allclose(result, reference.rescore(rescoring, boxes, logits), atol=1e-5)


def test_the_result_depends_on_neither_the_order_nor_the_origin_nor_a_mirror():
    rng = np.random.default_rng(0)
    rescoring, boxes, logits = make_rescoring(5, rng), random_boxes(rng, 90), rng.normal(-4, 2, (90, 5))
    order, expected = rng.permutation(90), rescored(rescoring, boxes, logits)
    np.testing.assert_array_equal(rescored(rescoring, boxes[order], logits[order]), expected[order])
    np.testing.assert_array_equal(rescored(rescoring, 2 * boxes + 64, logits), expected)
    mirrored = np.ascontiguousarray(boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1))
    np.testing.assert_array_equal(rescored(rescoring, mirrored, logits), expected)


def test_places_and_sizes():
    anchor = np.array([[100, 100, 120, 120]], np.float32)
    boxes = [[101, 100, 121, 120], [100, 120, 120, 140], [105, 60, 115, 70], [130, 100, 150, 120], [0, 90, 20, 130]]
    places, sizes = kernels("context").relate(anchor, np.array(boxes, np.float32))[:, 0]
    assert places.tolist() == [COINCIDENT, 3, 0, 7, 12]
    assert sizes.tolist() == [3, 3, 1, 3, 4]


def test_overlapping_candidates_become_one_object_with_a_distribution():
    boxes, logits = [[0, 0, 100, 100], [5, 0, 105, 100]], [[3, -9, -9], [-9, -9, 2]]
    probabilities = (1 / (1 + np.exp(-rescored(make_rescoring(3), boxes, logits)))).max(axis=0)
    odds = np.exp([3, -9, 2])
    np.testing.assert_allclose(probabilities, odds / (1 + odds.sum()), rtol=1e-5)
    assert reported(make_rescoring(3), boxes, logits) == [SINK]


def test_nested_objects_both_survive():
    boxes, logits = [[0, 0, 100, 100], [40, 0, 70, 40]], [[5, -9, -9], [-9, 1, -9]]
    assert reported(make_rescoring(3), boxes, logits) == [SINK, FAUCET]


def test_classes_that_really_share_a_spot_both_survive():
    rivals = np.array([[0, 0, 1], [0, 0, 1], [1, 1, 0]], np.uint8)
    assert reported(make_rescoring(3, rivals=rivals), [[0, 0, 100, 100]], [[5, 2, 1]]) == [SINK, FAUCET]


def test_a_sure_sink_turns_a_vase_into_a_faucet():
    by_place = np.zeros((3, PLACES, 3), np.int8)
    by_place[SINK, :, FAUCET], by_place[SINK, :, VASE] = 64, -64
    boxes, logits = [[0, 50, 100, 100], [40, 0, 70, 45]], [[5, -9, -9], [-9, -1, 1]]
    assert reported(make_rescoring(3), boxes, logits) == [SINK, VASE]
    assert reported(make_rescoring(3, by_place=by_place), boxes, logits) == [SINK, FAUCET]


def test_objects_past_the_limit_of_fixed_labels_still_get_one_class():
    count = 3 * reference.MOST_FIXED
    assert reported(make_rescoring(3), in_a_row(*range(10, 20 * count, 20)), [[1, 3, -9]] * count) == [FAUCET] * count


@pytest.mark.parametrize(
    "change",
    [
        {"gain": float("nan")},
        {"by_place": np.zeros((3, PLACES - 1, 3), np.int8)},
        {"by_size": np.zeros((2, 7, 2), np.int8)},
        {"rivals": np.zeros((3, 2), np.uint8)},
        {"rivals": np.ones((3, 3), np.uint8)},
    ],
)
def test_damaged_tables_are_refused(change):
    with pytest.raises(ModelError):
        replace(make_rescoring(3), **change)
