"""The trainer's kernels against plain NumPy, and the quick decisions that it makes about a set."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge_export import from_arrays, synthetic
from edge_export.augmentation import Symmetry
from edge_export.backgrounds import generic_backgrounds
from edge_export.boost.class_groups import group_classes
from edge_export.boost.conv_net import ConvNet
from edge_export.boost.crops import sample_crops
from edge_export.boost.symmetry import choose_symmetry
from edge_export.boost.trees import grow_trees
from edge_export.muon import muon_step
from edge_export.run import start_run
from edge_runtime.model.boost import OUTPUT_UNIT, Cascade
from edge_runtime.native import kernels

PLAN = ((32, 3, 2), (32, 2, 1), (32, 0, 1))


def test_gather_columns():
    rows, chosen = np.random.default_rng(0).integers(0, 128, (200, 37), np.uint8), np.arange(199, 0, -3)
    np.testing.assert_array_equal(kernels("boosting").gather_columns(rows, chosen), rows[chosen].T)


def test_tests_are_rated_by_the_fall_in_squared_error():
    rng = np.random.default_rng(0)
    columns, weights = rng.integers(0, 128, (6, 700), np.uint8), rng.random(700, np.float32) / 350
    node, is_positive = rng.integers(4, size=700), columns[0] + rng.normal(0, 30, 700) > columns[1]
    pairs = np.array([(0, 1), (2, 3), (5, 0)], np.int32)

    def gain(pair, threshold):
        leaf = 2 * node + (columns[pair[0]].astype(int) - columns[pair[1]] > threshold)
        return (np.bincount(leaf, weights * (2 * is_positive - 1)) ** 2 / (np.bincount(leaf, weights) + 1e-4)).sum()

    slots = (2 * node + is_positive).astype(np.uint8)
    for pair, rated, threshold in zip(
        pairs, *kernels("boosting").rate_tests(columns, weights, slots, 4, pairs), strict=True
    ):
        assert rated == pytest.approx(gain(pair, threshold), rel=1e-3)
        assert rated == pytest.approx(max(gain(pair, other) for other in range(-63, 62, 2)), rel=1e-3)


def test_boosting_learns_a_planted_rule():
    rng = np.random.default_rng(0)
    windows = rng.integers(0, 128, (3000, 4, 4, 10), np.uint8)
    is_positive = (windows[:, 1, 1, 3] > windows[:, 2, 1, 3]) & (windows[:, 0, 3, 0] > 40)
    trees = grow_trees(windows[:2000], is_positive[:2000], np.zeros(2000, int), 16, 2, rng)
    cascade = Cascade((0,), 2, 2, *trees, np.zeros((3, 4), np.int16), np.ones(3, np.float32))
    scores = kernels("detect").running_scores(cascade, windows[2000:])[:, -1]
    assert np.mean((scores > 0) == is_positive[2000:]) > 0.93


def test_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    crops, pull = rng.integers(0, 128, (6, 8, 7, 10), np.uint8), rng.normal(size=(6, 5)).astype(np.float32)
    network = ConvNet(crops, PLAN, 5, rng)
    gradients = network.gradients(crops, lambda _: pull)
    for values, gradient in zip(network.weights + network.biases, gradients, strict=True):
        step, losses = 1e-3 * gradient / np.linalg.norm(gradient), []
        for change in (step, -2 * step):
            values += change
            losses.append((network.forward(crops)[0][-1].reshape(6, 5) * pull).sum())
        values += step
        assert (losses[0] - losses[1]) / 2 == pytest.approx((gradient * step).sum(), rel=0.05)


@pytest.mark.parametrize("shape", [(8, 3, 3, 4), (24, 1, 1, 6)])
def test_a_muon_step_keeps_the_gradients_directions_at_about_one_length(shape):
    gradient = np.random.default_rng(0).normal(0, 50, shape).astype(np.float32)
    step = muon_step(gradient, np.zeros_like(gradient))
    left, _, right = np.linalg.svd(gradient.reshape(shape[0], -1), full_matrices=False)
    lengths = left.T @ step.reshape(shape[0], -1) @ right.T
    np.testing.assert_allclose(lengths, np.diag(np.diag(lengths)), atol=0.01)
    np.testing.assert_allclose(np.diag(lengths), 1, atol=0.35)


def test_the_rounded_network_follows_the_float_one():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 128, (300, 8, 7, 10), np.uint8)
    network = ConvNet(values, PLAN, 5, rng)
    expected = network.forward(values)[0][-1]
    for layer in network.rounded(values):
        patches = kernels("boosting").unfold(values.astype(np.float32), *layer.weights.shape[1:3], layer.stride)
        sums = (patches.astype(int) @ layer.weights.reshape(len(layer.weights), -1).T + layer.bias) >> layer.shift
        values = sums.clip(0, 127)
    assert np.abs(sums / OUTPUT_UNIT - expected).mean() < 0.05 * expected.std()


def scenes_of(draw, names, seed, count=80):
    """Scenes with one object each, painted by draw(tile, name, rng)."""
    rng, images = np.random.default_rng(seed), []
    labels = [[names[index % len(names)]] for index in range(count)]
    for (name,) in labels:
        images.append(synthetic.background(rng, (128, 128)))
        draw(images[-1][40:88, 40:88], name, rng)
    return from_arrays(images, [[(40, 40, 88, 88)]] * count, labels, names)


def crops_of(dataset):
    with start_run(0, 1, False) as run:
        return sample_crops(dataset, run)


def arrow(tile, name, rng):
    angle = {"left": np.pi, "right": 0, "up": -np.pi / 2, "any": rng.uniform(0, 2 * np.pi)}[name]
    reach = np.rint(21 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    cv2.arrowedLine(tile, (24 - reach).tolist(), (24 + reach).tolist(), (0, 0, 0), 6, tipLength=0.5)


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["up"], Symmetry(True, False)), (["left", "right"], Symmetry(False, False)), (["any"], Symmetry(True, True))],
)
def test_copies_are_used_where_they_help(names, expected):
    fit, held_back = (crops_of(scenes_of(arrow, names, seed)) for seed in (2, 3))
    with start_run(0, 1, False) as run:
        assert choose_symmetry(fit, held_back, None, None, run) == expected
        assert choose_symmetry(fit, held_back, True, False, run) == Symmetry(False, True)


def test_classes_that_differ_in_a_detail_share_cascades():
    def card(tile, name, _):
        tile[:] = (200, 30, 30) if name == "back" else 240
        cv2.putText(tile, name[0], (3, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0))

    dataset = scenes_of(card, ["king", "back", "queen"], 0, 270)
    assert group_classes(crops_of(dataset), dataset, Symmetry()) == [(0, 2), (1,)]
    # Not if they come from sets that each label one class.
    apart = tuple(replace(sample, labelled=frozenset(sample.class_id.tolist())) for sample in dataset.samples)
    assert group_classes(crops_of(dataset), replace(dataset, samples=apart), Symmetry()) == [(0,), (1,), (2,)]


def test_generic_backgrounds_are_varied_and_the_same_for_a_seed():
    with start_run(0, 2, False) as run:
        first, again, other = (generic_backgrounds(4, purpose, run) for purpose in "aab")
    np.testing.assert_array_equal([each.pixels() for each in first], [each.sample.read() for each in again])
    assert len({each.pixels().tobytes() for each in first + other}) == 8
    assert not any(len(each.xyxy) for each in first)
