"""The label planes."""

import cv2
import numpy as np
import pytest

from edge_export.parts.examples import labeller_of
from edge_export.parts.surfaces import bundled_surfaces, pixel_accuracies, read_masked, train_surfaces
from edge_export.synthetic import scene
from edge_runtime.model.parts import OUTSIDE, Plane
from edge_runtime.native import back_ends, kernels
from edge_runtime.parts.labels import Labeller


def whole(picture, plane):
    shape = picture.shape[0] // 2, picture.shape[1] // 2
    return labeller_of(picture).windows(np.zeros((1, 2)), np.ones(1), shape, (plane,))[0, 0]


def step_edge(degrees, contrast=120):
    """A picture that gets brighter in this direction, across a line through its middle."""
    y, x = np.indices((40, 40)) - 20
    across = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    return np.rint(128 + contrast / 2 * np.tanh(across)).astype(np.uint8), across[::2, ::2]


@pytest.mark.parametrize("direction", range(8))
def test_canny_edges_have_four_directions_and_are_dilated(direction):
    picture, across = step_edge(45 * direction)
    labels, distance = whole(picture, Plane.CANNY_EDGES)[3:-3, 3:-3], np.abs(across[3:-3, 3:-3])
    assert (labels[distance <= 2] == 1 + direction % 4).all()
    assert (labels[distance > 3.3] == 0).all()


def test_canny_edges_agree_with_opencv():
    grey = cv2.cvtColor(scene(np.random.default_rng(0))[0], cv2.COLOR_BGR2GRAY)
    disc = (np.square(np.indices((5, 5)) - 2).sum(axis=0) <= 2.5**2).astype(np.uint8)
    expected = cv2.dilate(cv2.Canny(cv2.GaussianBlur(grey, (3, 3), 0), 40, 100), disc)[::2, ::2] > 0
    assert 0.05 < expected.mean() < 0.6
    assert ((whole(grey, Plane.CANNY_EDGES) > 0) == expected)[2:-2, 2:-2].mean() > 0.995


@pytest.mark.parametrize("direction", range(16))
def test_fine_edges_have_eight_strong_directions(direction):
    picture, across = step_edge(22.5 * direction)
    labels = whole(picture, Plane.FINE_EDGES)
    assert labels[10, 10] == 7 + direction % 8
    assert (labels[np.abs(across) > 6] == 0).all()


def test_the_ten_basic_colours():
    black_to_purple = "101010 808080 f0f0f0 d02020 7b4a21 ff8c1a f2e01f 2ca02c 2b6fd6 9448c9"
    swatches = [np.full((8, 8, 3), list(bytes.fromhex(rgb))[::-1], np.uint8) for rgb in black_to_purple.split()]
    assert [whole(swatch, Plane.COLOURS)[1, 1] for swatch in swatches] == list(range(10))


def test_cells_beyond_the_frame_are_marked_in_every_plane():
    labeller = labeller_of(np.full((20, 30, 3), 90, np.uint8), surfaces=bundled_surfaces())
    labels = labeller.windows(np.array([[-4.0, -6.0], [900, 900]]), np.ones(2), (16, 20), tuple(Plane))
    inside = np.zeros((16, 20), bool)
    inside[3:13, 2:17] = True
    assert ((labels[0] != OUTSIDE) == inside).all()
    assert (labels[1] == OUTSIDE).all()


@pytest.mark.parametrize("shape", [(1, 1), (17, 33), (9, 300)])
def test_every_back_end_gives_the_same_labels(shape):
    rng = np.random.default_rng(1)
    picture, corners, steps = scene(rng)[0], rng.uniform(-30, 150, (6, 2)), rng.uniform(0.3, 5, 6)
    results = [
        Labeller(kernels("detect", name).Image(picture), bundled_surfaces(), name).windows(
            corners, steps, shape, tuple(Plane)
        )
        for name in back_ends()
    ]
    assert results[0].max() <= OUTSIDE
    assert all(np.array_equal(result, results[0]) for result in results)


def test_the_bundled_surface_classifier_beats_the_row_alone(shared):
    train, test = (read_masked(shared / "data/surfaces" / split) for split in ("train", "test"))
    classifier, row_alone = pixel_accuracies(bundled_surfaces(), train[::4], test[::4])
    assert classifier > row_alone + 0.03


def test_a_surface_classifier_learns_what_the_row_cannot_tell():
    rng = np.random.default_rng(2)

    def landscape():
        mask = np.repeat(np.repeat(np.uint8([2, 1, 0]), np.diff([0, *np.sort(rng.integers(64, size=2)), 64])), 64)
        mask = mask.reshape(64, 64)
        noise = rng.integers(-40, 40, (64, 64, 1)) * (mask == 1)[..., None]
        return (np.array([(70, 70, 70), (60, 120, 90), (250, 230, 220)])[mask] + noise).astype(np.uint8), mask

    train, test = [landscape() for _ in range(12)], [landscape() for _ in range(6)]
    classifier, row_alone = pixel_accuracies(train_surfaces(train), train, test)
    assert classifier > 0.9 > row_alone + 0.1
