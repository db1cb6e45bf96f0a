# Channels and tree scores of single windows, for the trainer and the tests. Needs Image and `to_box_units`.

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t

from boost.channels cimport CHANNELS, MOST_COLUMNS, Channels, channel_memory, compute_channels, crop_channels
from boost.scan cimport DEPTH, GROUP, WINDOW_MARGIN, Trees
from boxes.geometry cimport Box

import numpy as np


cdef int check_cells(int columns, int rows) except -1:
    if not (0 < columns <= MOST_COLUMNS and 0 < rows <= 4096):
        raise ValueError(f"{columns}x{rows} cells is out of range")
    return 0


def crops(Image image not None, xyxy, int columns, int rows, int margin):
    """Return (n, rows + 2 * margin, columns + 2 * margin, CHANNELS): each box as a window or the verifier sees it."""
    image.require_frame()
    check_cells(columns, rows)
    check_cells(columns + 2 * margin, rows + 2 * margin)
    cdef const int32_t[:, ::1] boxes = to_box_units(xyxy)
    result = np.empty((boxes.shape[0], rows + 2 * margin, columns + 2 * margin, CHANNELS), np.uint8)
    cdef uint8_t[:, :, :, ::1] out = result
    cdef uint8_t[::1] memory = np.empty(channel_memory(columns + 2 * margin, rows + 2 * margin), np.uint8)
    cdef Py_ssize_t row
    with nogil:
        for row in range(boxes.shape[0]):
            crop_channels(
                &image.octaves, (<Box *>&boxes[row, 0])[0], columns, rows, margin, &memory[0], &out[row, 0, 0, 0]
            )
    return result


def grid_channels(Image image not None, grid, int columns, int rows):
    """Return (CHANNELS, rows, columns) for a pixel grid (x, y, step_x, step_y), as in `Image.sample`."""
    image.require_frame()
    check_cells(columns, rows)
    result = np.empty(channel_memory(columns, rows), np.uint8)
    cdef uint8_t[::1] memory = result
    cdef Channels out = compute_channels(&image.octaves, to_grid(grid), columns, rows, &memory[0])
    planes = result[: CHANNELS * out.plane].reshape(CHANNELS, -1)[:, : rows * out.stride]
    return planes.reshape(CHANNELS, rows, out.stride)[:, :, :columns]


cdef Trees trees_of(cascade) except *:
    """Borrow the arrays of a Cascade, which has checked them."""
    cdef const uint8_t[:, :, :, ::1] cells = cascade.cells
    cdef const int8_t[:, ::1] thresholds = cascade.thresholds, leaves = cascade.leaves
    cdef const int16_t[:, ::1] rejection = cascade.rejection
    cdef Trees trees
    trees.cells, trees.thresholds, trees.leaves = &cells[0, 0, 0, 0], &thresholds[0, 0], &leaves[0, 0]
    trees.rejection, trees.groups = &rejection[0, 0], rejection.shape[1]
    trees.classes, trees.class_count = NULL, 0
    trees.columns, trees.rows = cascade.columns, cascade.rows
    trees.smallest = cascade.smallest.tolist()
    return trees


def running_scores(cascade, const uint8_t[:, :, :, ::1] windows):
    """Return (n, groups): each cropped window's sum after every group of trees, with no rejection."""
    cdef Trees trees = trees_of(cascade)
    cdef int columns = trees.columns + 2 * WINDOW_MARGIN, rows = trees.rows + 2 * WINDOW_MARGIN
    if windows.shape[1] != rows or windows.shape[2] != columns or windows.shape[3] != CHANNELS:
        raise ValueError("the windows are not of this cascade's shape")
    result = np.empty((windows.shape[0], trees.groups), np.int16)
    cdef int16_t[:, ::1] out = result
    cdef const uint8_t *cell
    cdef Py_ssize_t row, tree, test
    cdef int score, leaf, difference
    with nogil:
        for row in range(windows.shape[0]):
            score, cell = 0, trees.cells
            for tree in range(GROUP * trees.groups):
                leaf = 0
                for test in range(DEPTH):
                    difference = windows[row, cell[0], cell[1], cell[2]] - windows[row, cell[3], cell[4], cell[5]]
                    leaf = 2 * leaf + (difference > trees.thresholds[DEPTH * tree + test])
                    cell += 6
                score += trees.leaves[16 * tree + leaf]
                out[row, tree // GROUP] = score
    return result
