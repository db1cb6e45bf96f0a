"""The trainer's hot loops: choosing a tree's tests, and moving patches for the verifier's convolutions."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memcpy, memset

import numpy as np


cdef enum:
    BINS = 64  # of a difference: two values each, from -64 to 63
    MOST_NODES = 8
    RUN = 512
    TILE = 64


def gather_columns(const uint8_t[:, ::1] rows, const int64_t[::1] chosen):
    """Return rows[chosen].T, contiguous. `chosen` must be in range."""
    result = np.empty((rows.shape[1], chosen.shape[0]), np.uint8)
    cdef uint8_t[:, ::1] out = result
    cdef Py_ssize_t tile, row, feature
    with nogil:
        for tile in range((chosen.shape[0] + TILE - 1) // TILE):
            for feature in range(rows.shape[1]):
                for row in range(tile * TILE, min(tile * TILE + TILE, chosen.shape[0])):
                    out[feature, row] = rows[chosen[row], feature]
    return result


def rate_tests(
    const uint8_t[:, ::1] columns, const float[::1] weights, const uint8_t[::1] slots, int nodes,
    const int32_t[:, ::1] pairs,
):
    """Return the gain and the best threshold of each test `columns[a] - columns[b] > threshold`.

    A row's slot is twice its node, plus one if it is positive. The gain is GentleBoost's: the fall in weighted squared
    error when every node is split by the test and each half predicts its weighted mean label.
    """
    if not 0 < nodes <= MOST_NODES:
        raise ValueError(f"cannot split {nodes} nodes")
    gains, thresholds = np.empty(pairs.shape[0], np.float32), np.empty(pairs.shape[0], np.int32)
    cdef float[::1] out_gains = gains
    cdef int32_t[::1] out_thresholds = thresholds
    cdef float sums[2 * MOST_NODES * BINS]
    cdef float gain[BINS]
    cdef uint16_t places[RUN]
    cdef const uint8_t *first
    cdef const uint8_t *second
    cdef const uint8_t *slot
    cdef const float *weight
    cdef float *negative
    cdef float *positive
    cdef float total, balance, low_total, low_balance, tiny = 1e-4
    cdef Py_ssize_t pair, start, length, row, node, index, best, width = 2 * nodes
    cdef signed char difference
    with nogil:
        for pair in range(pairs.shape[0]):
            memset(sums, 0, width * BINS * sizeof(float))
            start = 0
            while start < columns.shape[1]:
                length = min(<Py_ssize_t>RUN, columns.shape[1] - start)
                first, second = &columns[pairs[pair, 0], start], &columns[pairs[pair, 1], start]
                slot, weight = &slots[start], &weights[start]
                for row in range(length):
                    difference = min(max(<signed char>(first[row] - second[row]), -64), 63)
                    places[row] = slot[row] * BINS + ((difference + 64) >> 1)
                for row in range(length):
                    sums[places[row]] += weight[row]
                start += length
            for index in range(1, BINS):
                for node in range(width):
                    sums[node * BINS + index] += sums[node * BINS + index - 1]
            memset(gain, 0, sizeof(gain))
            for node in range(nodes):
                negative, positive = sums + 2 * node * BINS, sums + (2 * node + 1) * BINS
                total, balance = positive[BINS - 1] + negative[BINS - 1], positive[BINS - 1] - negative[BINS - 1]
                for index in range(BINS):
                    low_total, low_balance = positive[index] + negative[index], positive[index] - negative[index]
                    gain[index] += low_balance * low_balance / (low_total + tiny)
                    gain[index] += (balance - low_balance) * (balance - low_balance) / (total - low_total + tiny)
            # Of equally good thresholds take the middle one: it lies farthest from both classes.
            best = 0
            for index in range(1, BINS - 1):
                if gain[index] > gain[best]:
                    best = index
            index = best
            while index < BINS - 2 and gain[index + 1] == gain[best]:
                index += 1
            out_gains[pair], out_thresholds[pair] = gain[best], (best + index) // 2 * 2 - 63
    return gains, thresholds


def unfold(const float[:, :, :, ::1] maps, int high, int wide, int stride):
    """Return (n, rows, columns, high * wide * depth): the inputs of each output of a convolution."""
    cdef Py_ssize_t rows = (maps.shape[1] - high) // stride + 1, columns = (maps.shape[2] - wide) // stride + 1
    cdef Py_ssize_t run = wide * maps.shape[3], item, row, column, line
    result = np.empty((maps.shape[0], rows, columns, high * run), np.float32)
    cdef float[:, :, :, ::1] out = result
    with nogil:
        for item in range(maps.shape[0]):
            for row in range(rows):
                for column in range(columns):
                    for line in range(high):
                        memcpy(
                            &out[item, row, column, line * run],
                            &maps[item, row * stride + line, column * stride, 0],
                            run * sizeof(float),
                        )
    return result


def fold(const float[:, :, :, ::1] patches, const float[:, :, :, ::1] maps, int high, int stride):
    """The gradient of `unfold` after a rectifier: add patches back where they came from, if that input was positive."""
    result = np.zeros((maps.shape[0], maps.shape[1], maps.shape[2], maps.shape[3]), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef Py_ssize_t run = patches.shape[3] // high, item, row, column, line, index
    cdef const float *source
    cdef float *target
    with nogil:
        for item in range(patches.shape[0]):
            for row in range(patches.shape[1]):
                for column in range(patches.shape[2]):
                    for line in range(high):
                        source = &patches[item, row, column, line * run]
                        target = &out[item, row * stride + line, column * stride, 0]
                        for index in range(run):
                            target[index] += source[index]
            source, target = &maps[item, 0, 0, 0], &out[item, 0, 0, 0]
            for index in range(maps.shape[1] * maps.shape[2] * maps.shape[3]):
                target[index] = target[index] if source[index] > 0 else 0
    return result
