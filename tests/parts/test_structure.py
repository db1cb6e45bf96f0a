"""Learning a star from windows in which parts were planted."""

import numpy as np
import pytest

from edge_export.parts.examples import Example
from edge_export.parts.refit import Prior, Refit
from edge_export.parts.structure import Layout, em_step, learn_star
from edge_export.parts.tables import with_tables
from edge_export.parts.viewpoints import find_viewpoints
from edge_runtime.model.parts import LABELS, Plane, Star
from edge_runtime.parts.matching import Matcher

LAYOUT = Layout((Plane.CANNY_EDGES,), ((8, 8),), extent=(14, 14), stride=1, reach=3, parts_per_plane=3)
BACKGROUND = np.tile(np.where(np.arange(LABELS) < 5, 0.2, 1e-4), (len(Plane), 1))
MEANS = np.array([(-4, -4), (-12, 4), (5, -12)])
SIGMAS = np.array([(0, 0), (0.6, 1.3), (1.3, 0.6)])


def planted(rng, count=150):
    """Return windows of noise that hold three noisy patterns on springs, and the patterns."""
    patterns = rng.integers(5, size=(3, 8, 8), dtype=np.uint8)
    labels = rng.integers(5, size=(count, 1, *LAYOUT.window), dtype=np.uint8)
    for window in labels[:, 0]:
        places = LAYOUT.origin + MEANS + np.rint(rng.normal(0, SIGMAS).clip(-3, 3)).astype(int)
        for pattern, (top, left) in zip(patterns, places, strict=True):
            clean = rng.random((8, 8)) < 0.7
            window[top : top + 8, left : left + 8][clean] = pattern[clean]
    return labels, patterns


def test_em_recovers_planted_templates_and_springs_from_a_poor_start():
    rng = np.random.default_rng(0)
    labels, patterns = planted(rng)
    hints = np.where(rng.random(patterns.shape) < 0.3, patterns, rng.integers(5, size=patterns.shape))
    start = MEANS + np.array([(0, 0), (1, -1), (-1, 1)], np.float32)
    shapes, planes = np.full((3, 2), 8, np.int32), np.full(3, Plane.CANNY_EDGES, np.int32)
    blank, sigmas = np.zeros((192, LABELS), np.int8), np.full((3, 2), 2, np.float32)
    star = Star(blank, shapes, planes, start.astype(np.float32), sigmas, 0.1, 1.0, stride=1, reach=3)
    star = with_tables(star, np.eye(LABELS)[hints.ravel()] - 0.2, labels)
    assert (np.argmax(star.templates, axis=3) == patterns).mean() < 0.5
    for _ in range(6):
        star = em_step(star, start, labels, LAYOUT, BACKGROUND, rng)
    assert (np.argmax(star.templates, axis=3) == patterns).all()
    assert star.means == pytest.approx(MEANS, abs=0.3)
    assert star.sigmas[1:] == pytest.approx(SIGMAS[1:], abs=0.25)
    probabilities = np.exp(star.tables.max(axis=1) * star.scale) * 0.2
    assert probabilities.mean() == pytest.approx(0.7 + 0.3 * 0.2, abs=0.06)


def test_all_four_steps_find_the_planted_parts_unaided():
    rng = np.random.default_rng(1)
    labels, patterns = planted(rng)
    star = learn_star(labels, LAYOUT, BACKGROUND, rng)
    found = set()
    for template, mean in zip(star.templates, star.means, strict=True):
        # A candidate patch lies anywhere, so it may hold only most of a pattern.
        index = np.abs(MEANS - mean).sum(axis=1).argmin()
        padded = np.pad(patterns[index] + 1, 3)
        agreement = [(padded[y : y + 8, x : x + 8] == template.argmax(axis=2) + 1).sum() for y, x in np.ndindex(7, 7)]
        assert max(agreement) >= 35
        assert MEANS[index] + np.array(np.divmod(np.argmax(agreement), 7)) - 3 == pytest.approx(mean, abs=1.01)
        found.add(index)
    assert found == {0, 1, 2}


def test_the_refit_tells_objects_from_false_alarms_that_share_most_parts():
    rng = np.random.default_rng(2)
    labels, _ = planted(rng, 300)
    generative = learn_star(labels[:60], LAYOUT, BACKGROUND, rng)
    (top, left), matcher = LAYOUT.origin + MEANS[0], Matcher(generative)
    labels[150:, 0, top + 2 : top + 6, left + 2 : left + 6] = rng.integers(5, size=(4, 4))
    (top, left), (bottom, right) = LAYOUT.origin - matcher.margins[:2], LAYOUT.origin + matcher.margins[2:] + 1
    objects, alarms = np.split(np.ascontiguousarray(labels[..., top:bottom, left:right]), 2)
    refit = Refit(generative, Prior(smoothness=0.8, cost=1.0, damping=4.0), rng)
    refit.add_negatives(alarms[:100])
    refit.fit(objects[:100], 100, 60)
    high, low = (refit.matcher.match(each[100:]).marginal for each in (objects, alarms))
    assert (high > 0).mean() > 0.9
    assert (low < 0).mean() > 0.9


def examples(count, width, pose="", whole=True):
    pixels = np.random.default_rng(width).integers(256, size=(count, 60, 120), dtype=np.uint8)
    return [Example(0, each, np.array([[10.0, 10, 10 + width, 50]]), pose, whole) for each in pixels]


def test_poses_give_viewpoints_and_truncated_boxes_are_left_out():
    boxes = examples(10, 90, "left") + examples(10, 90, "right") + examples(16, 40, "rear")
    side, end = find_viewpoints(boxes + examples(50, 20, "left", whole=False) + examples(3, 60))
    assert (side.name, side.opposite, end.opposite) == ("left", "right", None)
    assert [flip for _, flip in side.members] == [False] * 10 + [True] * 10
    assert np.exp([side.log_aspect, end.log_aspect]) == pytest.approx([2.25, 1])


def test_boxes_without_poses_are_clustered_by_shape():
    viewpoints = find_viewpoints(examples(40, 20) + examples(40, 100))
    assert np.exp([viewpoint.log_aspect for viewpoint in viewpoints]) == pytest.approx([0.5, 2.5])
