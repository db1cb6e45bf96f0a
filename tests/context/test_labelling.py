import numpy as np
import pytest
from context import reference
from context.scenes import in_a_row, make_context, random_boxes, random_context

from edge_runtime.context.labelling import METHODS, CollectiveClassifier
from edge_runtime.model.context import PLACES
from edge_runtime.native import kernels

MONITOR, KEYBOARD, SINK = range(3)
TABLE = [[0.3, 0.6, 0.1], [0.5, 0.4, 0.1], [0.1, 0.1, 0.8]]
DESK = np.array([[0.2, 0.3, 0.5], [0.8, 0.1, 0.1], [0.3, 0.2, 0.5]])


def test_a_scene_worked_on_paper_matches_figure_1():
    """Step 0: box 1 is the surest, a monitor at 0.8. The others are multiplied by (0.3, 0.6, 0.1):
        box 0: (0.06, 0.18, 0.05) / 0.29; box 2: (0.09, 0.12, 0.05) / 0.26.
    Step 1: box 0 is a keyboard at 18/29, above box 2's 12/26. Box 2 is multiplied by (0.5, 0.4, 0.1):
        (0.045, 0.048, 0.005) / 0.098.
    Step 2: box 2 is a keyboard at 48/98.
    """
    labels = CollectiveClassifier(make_context(TABLE)).label(DESK, in_a_row(0, 20, 50), "ranked-literal")
    assert labels.fixed_at.tolist() == [1, 0, 2]
    expected = [np.array([6, 18, 5]) / 29, [0.8, 0.1, 0.1], np.array([45, 48, 5]) / 98]
    np.testing.assert_allclose(labels.probabilities, expected, rtol=1e-6)
    # For keyboard against sink, the monitor gave box 2 odds of 6, and the keyboard odds of 4.
    assert labels.changed_by.tolist() == [[1, -1, -1], [-1, -1, -1], [1, 0, -1]]


def test_one_neighbour_on_paper():
    """The monitor reaches box 0 only, whose own nearest box is the monitor, which is fixed. Box 2 hears nothing."""
    labels = CollectiveClassifier(make_context(TABLE)).label(DESK, in_a_row(0, 20, 50), "ranked-literal", neighbors=1)
    np.testing.assert_allclose(labels.probabilities, [np.array([6, 18, 5]) / 29, DESK[1], DESK[2]], rtol=1e-6)
    assert labels.changed_by[:, 0].tolist() == [1, -1, -1]


def test_joint_ends_where_each_box_agrees_with_the_other():
    first, second = CollectiveClassifier(make_context(TABLE)).label(DESK[:2], in_a_row(0, 20), "joint").probabilities
    for own, prior, other in ((first, DESK[0], second), (second, DESK[1], first)):
        product = prior * (other @ TABLE)
        np.testing.assert_allclose(own, product / product.sum(), atol=1e-3)


def test_only_the_literal_update_drifts_to_the_common_class():
    """These classes are independent, so the other boxes say nothing."""
    classifier = CollectiveClassifier(make_context([[0.9, 0.1]] * 2))
    alone, boxes = np.array([[0.99, 0.01]] * 4 + [[0.1, 0.9]]), in_a_row(0, 20, 40, 60, 80)
    np.testing.assert_allclose(classifier.label(alone, boxes, "ranked").probabilities, alone, rtol=1e-6)
    assert classifier.label(alone, boxes, "ranked-literal").probabilities[4].argmax() == 0


def test_ranked_tells_above_from_below():
    layout = np.zeros((3, PLACES, 3), np.int8)
    layout[MONITOR, 3, KEYBOARD] = 32  # just below
    classifier = CollectiveClassifier(make_context(np.full((3, 3), 1 / 3), layout=layout))
    boxes = np.array([[0, 20, 10, 30], [0, 30, 10, 40], [0, 10, 10, 20]], np.float32)
    labels = classifier.label(DESK[[1, 0, 0]], boxes, "ranked")
    assert labels.probabilities.argmax(axis=1).tolist() == [MONITOR, KEYBOARD, SINK]


def test_a_crowd_does_not_overrule_a_sure_box_in_ranked():
    alone = np.array([[0.9999, 0.00005, 0.00005]] * 999 + [[0.001, 0.001, 0.998]])
    labels = CollectiveClassifier(make_context(TABLE)).label(alone, in_a_row(*range(0, 20_000, 20)), "ranked")
    assert labels.probabilities[-1].argmax() == SINK


@pytest.mark.parametrize("neighbors", [None, 1, 2, 5])
@pytest.mark.parametrize("seed", range(6))
def test_kernels_match_the_references(seed, neighbors):
    rng = np.random.default_rng(seed)
    count, classes = rng.integers(2, 25), rng.integers(2, 14)
    boxes, alone = random_boxes(rng, count), rng.dirichlet(np.ones(classes), count)
    factors, nearest = rng.uniform(0.2, 3, (classes, PLACES, classes)), neighbors or count
    for is_weighted in (False, True):
        expected, order = reference.propagate_labels(alone, boxes, factors, neighbors, is_weighted)
        probabilities = alone.copy()
        fixed_at = kernels("context").propagate_labels(probabilities, boxes, factors, nearest, is_weighted)
        assert np.argsort(fixed_at).tolist() == order
        np.testing.assert_allclose(probabilities, expected, atol=1e-12)
    table = rng.dirichlet(np.full(classes, 3.0), classes)
    np.testing.assert_allclose(
        kernels("context").classify_jointly(alone, boxes, table, nearest),
        reference.classify_jointly(alone, boxes, table, neighbors),
        atol=1e-8,
    )


@pytest.mark.parametrize("neighbors", [None, 3])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", ["no objects", "one object", "ties", "unseen pairs", "1,000 objects"])
def test_results_are_finite_and_normalised(case, method, neighbors):
    rng = np.random.default_rng(0)
    count = {"no objects": 0, "one object": 1, "1,000 objects": 1000}.get(case, 40)
    context, alone = random_context(rng, 12), rng.dirichlet(np.full(12, 0.2), count)
    if case == "ties":
        context, alone = make_context(np.full((12, 12), 1 / 12)), np.full((count, 12), 1 / 12)
    if case == "unseen pairs":
        context, alone = make_context(np.eye(12).clip(1e-11), strengths=(10, 10)), np.eye(12)[np.arange(count) % 12]
    probabilities = (
        CollectiveClassifier(context).label(alone, random_boxes(rng, count), method, neighbors).probabilities
    )
    assert probabilities.shape == (count, 12) and (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_kernels_refuse_arrays_that_do_not_fit():
    module, boxes, factors = kernels("context"), in_a_row(0, 20, 40), np.ones((3, PLACES, 3))
    with pytest.raises(ValueError, match="boxes"):
        module.propagate_labels(DESK.copy(), boxes[:2], factors, 2, False)
    with pytest.raises(ValueError, match="table"):
        module.propagate_labels(DESK.copy(), boxes, factors[:2], 2, False)
    with pytest.raises(ValueError, match="table"):
        module.classify_jointly(DESK, boxes, np.ones((2, 2)), 2)
    with pytest.raises(ValueError, match="label"):
        module.trace_changes(np.arange(3), np.arange(1, 4), np.arange(3), np.ones(3), boxes, factors, 2)
