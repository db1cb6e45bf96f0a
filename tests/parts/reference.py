"""Random stars, and the paper's equations written naively in floating point."""

import itertools

import numpy as np
from scipy.special import logsumexp

from edge_runtime.model.parts import LABELS, TABLE_LIMIT, Star


def random_star(rng, shapes, means, planes=None, stride=1, reach=1, scale=0.02, temperature=1.0):
    shapes = np.array(shapes, np.int32)
    return Star(
        tables=rng.integers(-TABLE_LIMIT, TABLE_LIMIT + 1, (shapes.prod(axis=1).sum(), LABELS), np.int8),
        shapes=shapes,
        planes=np.array(planes or [0] * len(shapes), np.int32),
        means=np.array(means, np.float32),
        sigmas=rng.uniform(0.7, 1.5, (len(shapes), 2)).astype(np.float32),
        scale=scale,
        temperature=temperature,
        stride=stride,
        reach=reach,
    )


def random_labels(rng, matcher, rows, columns, windows=1):
    """Labels that leave the star's origin rows x columns positions."""
    above, left, below, right = matcher.margins
    sides = np.array([above + below + rows, left + right + columns]) * matcher.star.stride
    return rng.integers(LABELS, size=(windows, len(matcher.planes), *sides), dtype=np.uint8)


def log_ratios(star, labels, part, place):
    """Equation 5: {(plane, y, x): log h} for the cells under one part."""
    table, plane = star.templates[part], sorted(set(star.planes)).index(star.planes[part])
    top, left = np.array(place) * star.stride
    return {
        (plane, top + y, left + x): star.scale * table[y, x, labels[plane, top + y, left + x]]
        for y, x in np.ndindex(table.shape[:2])
    }


def factored_likelihood(star, labels, placement):
    """Equation 4, as a log-ratio to the background."""
    return sum(sum(log_ratios(star, labels, part, place).values()) for part, place in enumerate(placement))


def patchwork_likelihood(star, labels, placement):
    """Equation 6, as a log-ratio to the background."""
    covering = {}
    for part, place in enumerate(placement):
        for cell, value in log_ratios(star, labels, part, place).items():
            covering.setdefault(cell, []).append(np.exp(value))
    return sum(np.log(np.mean(ratios)) for ratios in covering.values())


def log_prior(star, placement):
    """The springs' Gaussians, whose regression lines follow the grid."""
    offsets = np.array(placement[1:]) - (np.array(placement[0]) - star.anchors[0]) - star.anchors[1:]
    if star.slopes is not None:
        offsets[:, 0] -= np.rint(star.slopes[1:] * offsets[:, 1]).astype(int)
    return -np.square((offsets + star.anchors[1:] - star.means[1:]) / star.sigmas[1:]).sum() / 2


def configurations(star, labels, origin):
    """Equation 2: {placement: log posterior} of every way to put the parts around one origin."""
    shifts = list(itertools.product(range(-star.reach, star.reach + 1), repeat=2))
    places = [[tuple((origin + anchor + shift).tolist()) for shift in shifts] for anchor in star.anchors]
    places[0] = [tuple((origin + star.anchors[0]).tolist())]
    return {
        placement: factored_likelihood(star, labels, placement) / star.temperature + log_prior(star, placement)
        for placement in itertools.product(*places)
    }


def root_posterior(matcher, labels, rows, columns):
    origins = np.array(list(np.ndindex(rows, columns))) + matcher.margins[:2]
    sums = [logsumexp(list(configurations(matcher.star, labels, origin).values())) for origin in origins]
    return np.reshape(sums, (rows, columns))
