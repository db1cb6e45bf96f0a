"""Small context models and scenes, written out or drawn at random."""

import numpy as np

from edge_runtime.model.context import CUES, PLACES, SHAPE_TERMS, SIZES, Calibration, ContextModel, Geometry, Rescoring


def make_rescoring(classes, rng=None, **changes):
    """With `rng`, random tables; without, none."""

    def table(kinds):
        shape = (classes, kinds, classes)
        return np.zeros(shape, np.int8) if rng is None else rng.integers(-40, 40, shape, np.int8)

    fields = {"gain": 1.0, "bias": 0.0, "by_place": table(PLACES), "by_size": table(SIZES)}
    return Rescoring(**(fields | {"rivals": 1 - np.eye(classes, dtype=np.uint8)} | changes))


def make_context(cooccurrence, prior=None, layout=None, strengths=(3, 3)):
    """A model whose boxes are judged by the verifier alone."""
    cooccurrence = np.array(cooccurrence, np.float32)
    classes = len(cooccurrence)
    geometry = Geometry(
        np.zeros(SHAPE_TERMS, np.float32), np.ones(SHAPE_TERMS, np.float32), np.zeros((15, classes), np.float32)
    )
    return ContextModel(
        cooccurrence,
        cooccurrence.mean(axis=0) if prior is None else np.array(prior, np.float32),
        np.zeros((classes, PLACES, classes), np.int8) if layout is None else layout,
        np.array(strengths, np.float32),
        Calibration(geometry, np.eye(CUES + 1, dtype=np.float32)[0], np.zeros(classes, np.float32)),
        make_rescoring(classes),
    )


def random_context(rng, classes):
    return make_context(
        rng.dirichlet(np.ones(classes), classes), layout=rng.integers(-30, 30, (classes, PLACES, classes), np.int8)
    )


def random_boxes(rng, count, side=200):
    """On a coarse grid, so that distances tie and boxes coincide."""
    corners = rng.integers(0, side // 10, (count, 2)) * 10
    return np.hstack([corners, corners + rng.integers(1, 12, (count, 2)) * 10]).astype(np.float32)


def in_a_row(*centres):
    return np.array([(x - 5, 0, x + 5, 10) for x in centres], np.float32)
