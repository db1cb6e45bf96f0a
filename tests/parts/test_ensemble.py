"""The one native call that tries several stars at several places, against its separate steps."""

import numpy as np
import pytest
from parts.reference import random_star

from edge_export.parts.examples import labeller_of
from edge_export.parts.surfaces import bundled_surfaces
from edge_export.synthetic import scene
from edge_runtime.model.parts import NAT, Plane
from edge_runtime.native import back_ends
from edge_runtime.parts.ensemble import Ensemble, position_keys

CENTRES, STEPS = np.array([(100.0, 80), (3, 230), (250, 120), (170, 40)]), np.array([1.0, 0.5, 2.25, 1.5])


@pytest.fixture(scope="module")
def labeller():
    return labeller_of(scene(np.random.default_rng(0))[0], surfaces=bundled_surfaces())


def stars(planes, stride):
    rng = np.random.default_rng(1)
    return [
        random_star(
            rng, [(12, 12)] * count, rng.uniform(-9, 4, (count, 2)), (planes * 5)[:count], stride, reach, 0.02, 3.0
        )
        for count, reach in ((4, 2), (3, 1), (5, 3))
    ]


@pytest.mark.parametrize("back_end", back_ends())
@pytest.mark.parametrize(("planes", "stride"), [([Plane.FINE_EDGES], 2), ([Plane.CANNY_EDGES, 2, 3], 1)])
def test_one_star_at_a_place_equals_the_separate_steps(labeller, back_end, planes, stride):
    ensemble, chosen = Ensemble(stars(planes, stride), back_end), np.array([2, 0, 1, -1])
    winners, matches = ensemble.match(labeller, chosen[:, None] == np.arange(3), CENTRES, STEPS, 1, 6)
    np.testing.assert_array_equal(winners, chosen)
    for row in range(3):
        matcher, place = (
            Ensemble(stars(planes, stride), "portable").matchers[chosen[row]],
            (CENTRES[[row]], STEPS[[row]]),
        )
        expected = matcher.match(matcher.windows(labeller, *place, 1), 6, position_keys(*place))
        np.testing.assert_array_equal(matches.samples[row, :, : len(matcher.anchors)], expected.samples[0])
        np.testing.assert_array_equal(matches.sample_scores[row], expected.sample_scores[0])
        assert matches.marginal[row] == expected.marginal[0]


def test_the_star_with_the_best_marginal_wins(labeller):
    ensemble = Ensemble(stars([Plane.COLOURS], 2))  # unlike edges, colours do not depend on the window's extent
    alone = [ensemble.match(labeller, np.tile(one, (4, 1)), CENTRES, STEPS, 2, 3)[1] for one in np.eye(3, dtype=bool)]
    winners, together = ensemble.match(labeller, np.ones((4, 3), bool), CENTRES, STEPS, 2, 3)
    np.testing.assert_array_equal(winners, np.argmax([each.marginal for each in alone], axis=0))
    assert len(set(winners)) > 1
    for row, winner in enumerate(winners):
        np.testing.assert_array_equal(together.sample_scores[row], alone[winner].sample_scores[row])


def test_a_prior_on_the_root_moves_the_samples(labeller):
    ensemble, priors = Ensemble(stars([Plane.FINE_EDGES], 2)[:1]), np.full((4, 3, 3), -50 * NAT, np.int32)
    priors[:, 2, 1] = 0
    matches = ensemble.match(labeller, np.ones((4, 1), bool), CENTRES, STEPS, 1, 20, priors)[1]
    assert (matches.samples[:, :, 0] - ensemble.matchers[0].anchors[0] == (1, 0)).all()


def test_threads_share_the_places_and_change_nothing(labeller):
    rng = np.random.default_rng(2)
    places = rng.random((9, 3)) < 0.7, rng.uniform(0, 240, (9, 2)), rng.uniform(0.5, 2, 9)
    priors = rng.integers(-NAT, 0, (9, 3, 3), np.int32)
    (first, alone), (second, shared) = (
        Ensemble(stars([Plane.FINE_EDGES], 2), threads=threads).match(labeller, *places, 1, 40, priors)
        for threads in (1, 4)
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(alone.sample_scores, shared.sample_scores)
