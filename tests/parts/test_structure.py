"""Learning a star from windows in which parts were planted."""

import numpy as np
import pytest

from edge_export.augmentation import Symmetry
from edge_export.parts.background import Background, Smoothing
from edge_export.parts.examples import Example
from edge_export.parts.layout import Layout
from edge_export.parts.refit import Prior, Refit
from edge_export.parts.structure import em_step, learn_star
from edge_export.parts.tables import quantise
from edge_export.parts.viewpoints import find_viewpoints
from edge_runtime.model.parts import LABELS, Plane, Star

LAYOUT = Layout((Plane.COLOURS,), ((8, 8),), extent=(14, 14), stride=1, reach=5, parts_per_plane=3)
SHARP = Smoothing(length=0.1, rank=64, ridge=0.1, patches=8000)
MIRRORS = Symmetry(flip=True)
MEANS = np.array([(-4, -4), (-12, 4), (5, -12)])
COVARIANCES = np.array([np.zeros((2, 2)), [(0.5, 0), (0, 1.7)], [(1.4, 0.9), (0.9, 1.4)]])


@pytest.fixture(scope="module")
def backgrounds():
    rng = np.random.default_rng(0)
    noise = rng.integers(5, size=(200, 40, 40), dtype=np.uint8)
    return {(Plane.COLOURS, (8, 8)): Background(noise, Plane.COLOURS, (8, 8), SHARP, rng)}


def planted(rng, count=150):
    """Return windows of noise that hold three noisy patterns on springs, and the patterns."""
    patterns = rng.integers(5, size=(3, 8, 8), dtype=np.uint8)
    labels = rng.integers(5, size=(count, 1, *LAYOUT.window), dtype=np.uint8)
    for window in labels[:, 0]:
        shifts = [rng.multivariate_normal((0, 0), each) for each in COVARIANCES]
        places = LAYOUT.origin + MEANS + np.rint(shifts).clip(-4, 4).astype(int)
        for pattern, (top, left) in zip(patterns, places, strict=True):
            clean = rng.random((8, 8)) < 0.7
            window[top : top + 8, left : left + 8][clean] = pattern[clean]
    return labels, patterns


def test_em_recovers_planted_templates_and_springs_from_a_poor_start(backgrounds):
    rng = np.random.default_rng(0)
    labels, patterns = planted(rng)
    hints = np.where(rng.random(patterns.shape) < 0.3, patterns, rng.integers(5, size=patterns.shape))
    start = MEANS + np.array([(0, 0), (1, -1), (-1, 1)], np.float32)
    shapes, planes = np.full((3, 2), 8, np.int32), np.full(3, Plane.COLOURS, np.int32)
    tables, scale = quantise((np.eye(LABELS)[hints.ravel()] - 0.2) * 0.7)
    star = Star(tables, shapes, planes, start.astype(np.float32), np.full((3, 2), 2, np.float32), scale, 1.0, 1, 5)
    assert (np.argmax(star.templates, axis=3) == patterns).mean() < 0.5
    for _ in range(6):
        star = em_step(star, start, labels, LAYOUT, backgrounds, rng)
    assert (np.array(star.templates)[..., :5].argmax(axis=3) == patterns).all()
    assert star.means == pytest.approx(MEANS, abs=0.3)
    assert star.covariances[1:] == pytest.approx(COVARIANCES[1:], abs=0.45)


def test_stripes_do_not_outscore_an_object_that_is_mostly_their_direction():
    rng = np.random.default_rng(3)
    density = rng.random((400, 1, 1))
    textures = (rng.random((400, 16, 16)) < density).astype(np.uint8)
    chances = np.full((8, 8), 0.6)
    chances[::3] = 0.95
    objects = (rng.random((200, 8, 8)) < chances).astype(np.uint8)
    table = Background(textures, Plane.COLOURS, (8, 8), SHARP, rng).estimate_template(objects, np.ones(200))
    # Against independent cells, each entry for label 1 would be positive, and nothing could beat the stripes.
    assert table[(*np.indices((8, 8)), objects)].sum(axis=(1, 2)).mean() > table[..., 1].sum() + 2


def test_all_four_steps_find_the_planted_parts_unaided(backgrounds):
    rng = np.random.default_rng(1)
    labels, patterns = planted(rng)
    star = learn_star(labels, LAYOUT, backgrounds, rng)
    found = set()
    for template, mean in zip(star.templates, star.means, strict=True):
        # A candidate patch lies anywhere, so it may hold only most of a pattern.
        index = np.abs(MEANS - mean).sum(axis=1).argmin()
        padded = np.pad(patterns[index] + 1, 3)
        agreement = [
            (padded[y : y + 8, x : x + 8] == template[..., :5].argmax(axis=2) + 1).sum() for y, x in np.ndindex(7, 7)
        ]
        assert max(agreement) >= 35
        assert MEANS[index] + np.array(np.divmod(np.argmax(agreement), 7)) - 3 == pytest.approx(mean, abs=1.01)
        found.add(index)
    assert found == {0, 1, 2}


def test_the_refit_tells_objects_from_false_alarms_that_share_most_parts(backgrounds):
    rng = np.random.default_rng(2)
    labels, _ = planted(rng, 300)
    generative = learn_star(labels[:60], LAYOUT, backgrounds, rng)
    refit = Refit(generative, Prior(smoothness=0.8, cost=1.0, damping=4.0), rng)
    (top, left), matcher = LAYOUT.origin + MEANS[0], refit.matcher
    labels[150:, 0, top + 2 : top + 6, left + 2 : left + 6] = rng.integers(5, size=(4, 4))
    (top, left), (bottom, right) = LAYOUT.origin - matcher.margins[:2], LAYOUT.origin + matcher.margins[2:] + 1
    objects, alarms = np.split(np.ascontiguousarray(labels[..., top:bottom, left:right]), 2)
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
    side, end = find_viewpoints(boxes + examples(50, 20, "left", whole=False) + examples(3, 60), MIRRORS)
    assert (side.name, side.opposite, end.opposite) == ("left", "right", None)
    assert [orientation.flip for _, orientation in side.members] == [False] * 10 + [True] * 10
    assert np.exp([side.log_aspect, end.log_aspect]) == pytest.approx([2.25, 1])


def test_boxes_without_poses_are_clustered_by_shape():
    viewpoints = find_viewpoints(examples(40, 20) + examples(40, 100), MIRRORS)
    assert np.exp([viewpoint.log_aspect for viewpoint in viewpoints]) == pytest.approx([0.5, 2.5])


def test_without_mirroring_each_side_is_learned_from_its_own_boxes():
    viewpoints = find_viewpoints(examples(15, 90, "left") + examples(16, 90, "right"), Symmetry())
    assert [list(each.copies(Symmetry()).values()) for each in viewpoints] == [["left"], ["right"]]
    assert not any(orientation.flip for each in viewpoints for _, orientation in each.members)
