"""Colour conversion, resizing and channels against their references."""

import numpy as np
import pytest
from native import reference
from native.random_models import random_frame

from edge_runtime import Yuv420

SIZES = [(1, 1), (2, 3), (31, 17), (64, 64), (65, 33), (129, 70), (523, 5), (3, 141)]


def assert_octaves_equal(image, planes):
    for plane in range(3):
        for octave in range(plane > 0, len(planes[0])):
            np.testing.assert_array_equal(image.plane(plane, octave), planes[plane][octave])


@pytest.mark.parametrize("size", SIZES)
def test_octaves_of_bgr_bgra_and_grey(native, size):
    pixels = np.random.default_rng(size).integers(0, 256, (size[1], size[0], 4), np.uint8)
    for frame in (pixels, pixels[..., :3], pixels[..., :3].copy(), pixels[..., 0], pixels[..., :1].copy()):
        assert_octaves_equal(native.Image(frame), reference.octaves(frame))


@pytest.mark.parametrize("full_range", [True, False])
@pytest.mark.parametrize("size", SIZES[::2])
def test_octaves_of_yuv(native, size, full_range):
    planes = np.random.default_rng(size).integers(0, 256, (3, size[1], size[0]), np.uint8)
    frame = Yuv420(planes[0], planes[1, ::2, ::2], planes[2, ::2, ::2].copy(), full_range)
    assert_octaves_equal(native.Image(frame), reference.octaves(frame))


def test_colours_are_full_range_bt601(native):
    for bgr in np.random.default_rng(0).integers(0, 256, (20, 3)):
        image, luma = native.Image(np.full((2, 2, 3), bgr, np.uint8)), bgr @ [0.114, 0.587, 0.299]
        expected = [luma, 128 + 0.564 * (bgr[0] - luma), 128 + 0.713 * (bgr[2] - luma)]
        np.testing.assert_allclose([image.plane(plane, 1)[0, 0] for plane in range(3)], expected, atol=1.6)


def random_grid(rng):
    step = 65536 * 2 ** rng.uniform(-2, 3.5)
    return *rng.integers(-30 << 16, 60 << 16, 2).tolist(), int(step), int(step * 2 ** rng.uniform(-2, 2))


def test_sampling(native):
    rng = np.random.default_rng(1)
    frame = random_frame(rng, 301, 97)
    image, planes = native.Image(frame), reference.octaves(frame)
    for width in (1, 15, 16, 17, 33, 100, 513, 1030):
        for plane in range(3):
            grid = random_grid(rng)
            expected = reference.sample(planes, plane, grid, width, 9)
            np.testing.assert_array_equal(image.sample(plane, grid, width, 9), expected)


@pytest.mark.parametrize("kind", ["blocks", "noise", "chequer"])
def test_channels(native, kind):
    rng = np.random.default_rng(2)
    frame = {
        "blocks": random_frame(rng, 211, 90),
        "noise": rng.integers(0, 256, (90, 211, 3), np.uint8),
        "chequer": (255 * (np.add.outer(np.arange(90) // 2, np.arange(211) // 2) % 2)).astype(np.uint8),
    }[kind]
    image, planes = native.Image(frame), reference.octaves(frame)
    for columns, rows in ((1, 1), (6, 7), (14, 3), (31, 18), (135, 4)):
        for grid in ((0, 0, 65536, 65536), random_grid(rng)):
            expected = reference.channels(planes, grid, columns, rows)
            np.testing.assert_array_equal(native.grid_channels(image, grid, columns, rows), expected)


def test_crops_of_any_box(native):
    frame = random_frame(np.random.default_rng(3), 120, 80)
    boxes = np.array([(10, 5, 60.5, 70.25), (-30, -30, 20, 10), (100, 60, 400, 90), (7, 7, 7, 7), (0, 39, 120, 41)])
    expected = [reference.crop(reference.octaves(frame), 16 * box, 6, 5, 2) for box in boxes]
    np.testing.assert_array_equal(native.crops(native.Image(frame), boxes, 6, 5, 2), expected)
