"""Likelihood maps, messages, samples and patchwork scores against the paper's equations."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from parts import reference
from parts.reference import random_labels, random_star
from scipy.special import softmax
from scipy.stats import chisquare

from edge_export.augmentation import Symmetry
from edge_export.orientation import orientations
from edge_export.parts.tables import orient_star, orient_view, oriented_labels
from edge_runtime.model.parts import NAT, TABLE_LIMIT, LocalBackground, ObjectModel, Plane
from edge_runtime.native import back_ends, kernels
from edge_runtime.parts.matching import Matcher, root_posterior_map
from edge_runtime.parts.objects import box_terms

SMALL = {"shapes": [(2, 2), (2, 4), (4, 1)], "means": [(-1, -1), (-2.3, 0.4), (0.2, -2.4)]}
MESSAGE_TOLERANCE = 0.025  # nats, for each part
PATCHWORK_TOLERANCE = 1e-3  # nats


@pytest.fixture(params=back_ends())
def back_end(request):
    return request.param


def keys(count):
    return np.arange(count, dtype=np.uint64)


def scored_samples(matcher, labels):
    grid = matcher.grid(labels)
    placements = matcher.kernel.sample_configurations(grid, keys(1), 5)[0]
    return placements[0].astype(int), matcher.kernel.patchwork_score(grid, placements)[0]


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("shape", "sides"), [((2, 2), (2, 2)), ((12, 12), (14, 150)), ((36, 12), (70, 18))])
def test_likelihood_maps_are_sums_of_table_entries(back_end, stride, shape, sides):
    rng = np.random.default_rng(0)
    labels = rng.integers(16, size=(3, 2, *sides), dtype=np.uint8)
    table = rng.integers(-TABLE_LIMIT, TABLE_LIMIT + 1, (*shape, 16), np.int8)
    patches = sliding_window_view(labels[:, 1], shape, axis=(1, 2))[:, ::stride, ::stride]
    expected = table[(*np.indices(shape), patches)].sum(axis=(3, 4))
    maps = kernels("parts", back_end).LabelGrid(labels, stride).likelihood_map(table, 1)
    np.testing.assert_array_equal(maps, expected)


@pytest.mark.parametrize("entry", [-TABLE_LIMIT, TABLE_LIMIT])
def test_the_largest_template_does_not_overflow(back_end, entry):
    grid = kernels("parts", back_end).LabelGrid(np.zeros((1, 1, 32, 40), np.uint8), 1)
    assert (grid.likelihood_map(np.full((32, 32, 16), entry, np.int8), 0) == 1024 * entry).all()


@pytest.mark.parametrize(("stride", "scale", "temperature"), [(1, 0.02, 1.0), (2, 0.05, 0.7), (1, 0.2, 0.5)])
def test_messages_equal_brute_force(back_end, stride, scale, temperature):
    rng = np.random.default_rng(1)
    star = random_star(rng, **SMALL, planes=[0, 2, 0], stride=stride, scale=scale, temperature=temperature)
    matcher = Matcher(star, back_end)
    labels = random_labels(rng, matcher, 3, 4)
    posterior = matcher.kernel.root_posterior(matcher.grid(labels))[0] / NAT
    assert posterior == pytest.approx(reference.root_posterior(matcher, labels[0], 3, 4), abs=3 * MESSAGE_TOLERANCE)


def leaning_star(rng, slope):
    star = random_star(rng, [(2, 2), (2, 4)], [(-1, -1), (-2, 1)], reach=5)
    return replace(star, sigmas=np.float32([[1, 1], [0.85, 1.1]]), slopes=np.float32([0, slope]))


@pytest.mark.parametrize("slope", [-0.7, 0, 0.4])
def test_a_correlated_spring_has_the_messages_and_samples_of_its_gaussian(back_end, slope):
    rng = np.random.default_rng(3)
    matcher = Matcher(leaning_star(rng, slope), back_end)
    labels = random_labels(rng, matcher, 2, 3)
    posterior = matcher.kernel.root_posterior(matcher.grid(labels))[0] / NAT
    assert posterior == pytest.approx(reference.root_posterior(matcher, labels[0], 2, 3), abs=2 * MESSAGE_TOLERANCE)

    found = matcher.match(labels, 5, keys(1))
    placements, scores = scored_samples(matcher, labels)
    priors = [reference.log_prior(matcher.star, each) for each in placements]
    assert found.sample_scores[0] == pytest.approx(scores + priors, abs=0.02)

    blank = Matcher(replace(matcher.star, tables=np.zeros_like(matcher.star.tables)), back_end)
    samples = blank.match(labels, 20_000, keys(1)).samples[0]
    assert np.cov((samples[:, 1] - samples[:, 0]).T) == pytest.approx(matcher.star.covariances[1], abs=0.2)


def test_a_window_competes_with_its_own_label_frequencies(back_end):
    rng = np.random.default_rng(10)
    star, usual = random_star(rng, [(12, 12)] * 2, [(0, 0), (3, 14)]), np.log(rng.dirichlet(np.ones(16)), dtype="f")
    plain, local = Matcher(star, back_end), Matcher(replace(star, background=LocalBackground(usual, 0.1)), back_end)
    labels = random_labels(rng, plain, 1, 1)
    corners = star.anchors + plain.margins[:2]
    counts = np.bincount(np.ravel([labels[0, 0, y : y + 12, x : x + 12] for y, x in corners]))[:15]
    gain = 0.1 * counts @ (np.log(counts / counts.sum()) - usual[:15])
    before, after = plain.match(labels, 3), local.match(labels, 3)
    assert before.sample_scores - after.sample_scores == pytest.approx(gain)
    assert before.marginal - after.marginal == pytest.approx(gain)
    assert local.kernel.local_gains(local.grid(labels), np.zeros((1, 2), np.int32)) == pytest.approx(gain)


def test_sample_frequencies_follow_the_exact_posterior(back_end):
    rng, draws = np.random.default_rng(2), 60_000
    matcher = Matcher(random_star(rng, **SMALL), back_end)
    labels = random_labels(rng, matcher, 2, 2)
    exact = {}
    for origin in np.array(list(np.ndindex(2, 2))) + matcher.margins[:2]:
        exact |= reference.configurations(matcher.star, labels[0], origin)
    placements = matcher.kernel.sample_configurations(matcher.grid(labels), keys(1), draws)[0][0, 1:]
    counts = Counter(tuple(map(tuple, placement)) for placement in placements.tolist())
    assert counts.keys() <= exact.keys()

    def p_value(logs):
        seen, expected = np.array([counts[placement] for placement in exact]), draws * softmax(logs)
        bins = np.where(expected < 5, expected.argmin(), np.arange(len(exact)))  # the rare ones share a bin
        used = np.unique(bins)
        assert len(used) > 100
        return chisquare(np.bincount(bins, seen)[used], np.bincount(bins, expected)[used]).pvalue

    logs = np.array(list(exact.values()))
    assert p_value(logs) > 0.01
    assert p_value(logs * 1.05) < 1e-4, "the test must notice a posterior that is 5% off"


@pytest.mark.parametrize("scale", [0.001, 0.2])
@pytest.mark.parametrize("stride", [1, 2])
def test_patchwork_score_is_equation_6(back_end, scale, stride):
    rng = np.random.default_rng(4)
    shapes, means = [(12, 12), (12, 12), (6, 18), (12, 12)], [(-3, -3), (-1, 0), (0, -4), (-3, -3)]
    matcher = Matcher(random_star(rng, shapes, means, [0, 0, 0, 2], stride, 2, scale, 200 * scale), back_end)
    labels = random_labels(rng, matcher, 2, 2)
    star, matches = matcher.star, matcher.match(labels, 5, keys(1))
    placements, scores = scored_samples(matcher, labels)
    expected = np.array([reference.patchwork_likelihood(star, labels[0], each) for each in placements])
    factored = [reference.factored_likelihood(star, labels[0], each) for each in placements]
    assert scores == pytest.approx(expected, abs=PATCHWORK_TOLERANCE)
    assert scores != pytest.approx(factored, abs=10 * PATCHWORK_TOLERANCE)
    priors = star.temperature * np.array([reference.log_prior(star, each) for each in placements])
    assert matches.sample_scores[0] == pytest.approx(expected + priors, abs=0.03 * star.temperature)
    assert matches.patchwork[0] == matches.sample_scores.max()


def test_patchwork_score_is_equation_4_when_no_parts_overlap(back_end):
    rng = np.random.default_rng(5)
    matcher = Matcher(random_star(rng, [(12, 12)] * 3, [(0, 0), (0, 14), (14, 3)], scale=0.1), back_end)
    labels = random_labels(rng, matcher, 2, 2)
    placements, scores = scored_samples(matcher, labels)
    expected = [reference.factored_likelihood(matcher.star, labels[0], each) for each in placements]
    assert scores == pytest.approx(expected, abs=PATCHWORK_TOLERANCE)


def test_a_window_gives_the_same_bits_alone_and_on_every_back_end(back_end):
    rng = np.random.default_rng(6)
    star = random_star(rng, [(12, 12)] * 3, [(-3, -3), (-5, 1), (2, -4)], stride=2, reach=3, temperature=3.0)
    portable = Matcher(star, "portable")
    labels = random_labels(rng, portable, 5, 7, windows=4)
    together, alone = portable.match(labels, 20, keys(4)), Matcher(star, back_end).match(labels[2:3], 20, keys(4)[2:3])
    for name in ("samples", "sample_scores", "marginal"):
        np.testing.assert_array_equal(getattr(together, name)[2:3], getattr(alone, name))
    assert (portable.match(labels, 20, keys(4) + np.uint64(9)).samples != together.samples).any()


def test_a_weak_object_keeps_its_peak_beside_one_hundreds_of_nats_stronger():
    rng = np.random.default_rng(7)
    star = random_star(rng, [(12, 12)] * 3, [(0, 0), (0, 14), (14, 3)], reach=2, scale=0.03)
    matcher = Matcher(star)
    labels = random_labels(rng, matcher, 5, 50)[0]

    def plant(column, fraction):
        for table, (top, left) in zip(star.templates, star.anchors + matcher.margins[:2] + (2, column), strict=True):
            patch, chosen = labels[0, top : top + 12, left : left + 12], rng.random((12, 12)) < fraction
            patch[chosen] = table.argmax(axis=2)[chosen]

    plant(45, 0.2)
    alone = root_posterior_map(star, labels)
    plant(4, 1.0)
    both = root_posterior_map(star, labels)
    assert both[2, 4] > both[2, 45] + 200
    np.testing.assert_array_equal(both[:, 40:], alone[:, 40:])
    peaks = kernels("parts").find_peaks(np.rint(both * NAT).astype(np.int32), -(2**30))
    assert [max(side.tolist(), key=lambda peak: peak[2])[:2] for side in (peaks, peaks[peaks[:, 1] > 20])] == [
        [2, 4],
        [2, 45],
    ]


@pytest.mark.parametrize("orientation", orientations(Symmetry(flip=True, rotate=True)))
def test_a_turned_or_mirrored_viewpoint_sees_its_orientation_as_the_original_sees_the_picture(orientation):
    rng = np.random.default_rng(8)
    star = random_star(rng, [(4, 4), (4, 8)], [(-1, -1), (1, -3)], stride=2)
    labels = random_labels(rng, Matcher(star), 3, 6)[0]
    seen = oriented_labels(Plane.FINE_EDGES, orientation).astype(np.uint8)[orientation.array(labels[0])]
    ours, theirs = root_posterior_map(star, labels), root_posterior_map(orient_star(star, orientation), seen[None])
    assert theirs == pytest.approx(orientation.array(ours), abs=2 * MESSAGE_TOLERANCE)

    view = ObjectModel(0, star, star, "side", 90.0, 60.0, rng.normal(size=(5, 4)).astype(np.float32))
    copy, shifts = orient_view(view, orientation, "copy"), np.array([[(0, 0), (1, -2)]])

    def box(model, shifts):
        corrections = box_terms(shifts, np.zeros((2, 2))) @ model.box_weights
        return np.array([-1, -1, 1, 1]) * np.tile([model.width, model.height], 2) / 2 + corrections

    moved = (shifts[..., ::-1] @ orientation.matrix.T)[..., ::-1]
    assert box(copy, moved) == pytest.approx(orientation.boxes(box(view, shifts)), abs=1e-4)


def test_kernels_refuse_what_would_take_them_out_of_bounds():
    rng = np.random.default_rng(9)
    matcher = Matcher(random_star(rng, **SMALL))
    labels = random_labels(rng, matcher, 1, 1)
    with pytest.raises(ValueError, match="smaller than this star"):
        matcher.match(np.ascontiguousarray(labels[:, :, 1:]))
    with pytest.raises(ValueError, match="outside the label planes"):
        matcher.kernel.patchwork_score(matcher.grid(labels), np.full((1, 1, 3, 2), 99, np.int16))
    with pytest.raises(ValueError, match="do not suit"):
        Matcher(replace(matcher.star, planes=np.arange(3, dtype=np.int32))).match(labels)
