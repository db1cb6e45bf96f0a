# A model, laid out for the kernels. Needs Buffer, Image, `to_box_units` and `trees_of`.

cimport cython
from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memcpy

from boost.channels cimport CHANNELS
from boost.objects cimport MOST_PROPOSALS
from boost.pyramid cimport LEVELS, UNIT_LEVEL, Search, box_cells, choose_first_levels, is_empty, level_step
from boost.scan cimport EFFORTS, Span, Trees
from boost.verifier cimport OUTPUT_RUN, Convolution, Verifier, verifier_memory, verify_box
from boxes.geometry cimport Box
from common.memory cimport address_of, round_up
from simd cimport *

import numpy as np


cdef list pack_network(verifier, Verifier *network):
    """Describe a Verifier, which has checked its shapes, and return the arrays that the description points into."""
    cdef int8_t[::1] weights
    cdef Py_ssize_t at
    cdef const int32_t[::1] bias
    network.depth, network.classes = len(verifier.layers), verifier.classes
    network.columns, network.rows, network.margin = verifier.columns, verifier.rows, verifier.margin
    columns, rows = network.columns + 2 * network.margin, network.rows + 2 * network.margin
    largest, held = columns * rows * CHANNELS, []
    for index, layer in enumerate(verifier.layers):
        outputs, high, wide, inputs = layer.weights.shape
        padded, quads = round_up(outputs, OUTPUT_RUN), (wide * inputs + 3) // 4
        full = np.zeros((padded, high, 4 * quads), np.int8)
        full[:outputs, :, : wide * inputs] = layer.weights.reshape(outputs, high, -1)
        memory = np.empty(full.size + 64, np.int8)
        packed = memory[-memory.ctypes.data % 64 :][: full.size]
        packed[:] = full.reshape(-1, LANES, high, quads, 4).transpose(0, 2, 3, 1, 4).ravel()
        full_bias = np.zeros(padded, np.int32)
        full_bias[:outputs] = layer.bias
        weights, bias = packed, full_bias
        for at in range(weights.shape[0] // LANES):
            v_store(&weights[at * LANES], v_order_quads(v_load(&weights[at * LANES])))
        held += [packed, full_bias]
        input_row = columns * inputs
        columns, rows = (columns - wide) // layer.stride + 1, (rows - high) // layer.stride + 1
        network.layers[index] = Convolution(
            &weights[0], &bias[0], padded, high, quads, input_row,
            layer.stride * inputs, layer.stride * input_row, columns, rows, layer.shift,
        )
        largest = max(largest, columns * rows * padded, 4 * padded)
    network.activation_bytes = round_up(largest + 8, 64)
    return held


@cython.final
cdef class Engine:
    """A BoostModel as the kernels read it. It never changes, so threads share it."""

    cdef readonly object model
    cdef Buffer cascades
    cdef int cascade_count
    cdef Verifier network
    cdef list packed  # the arrays that `network` and `cascades` point into

    def __init__(self, model):
        self.model, self.cascades, self.cascade_count = model, Buffer(), len(model.cascades)
        cdef Trees *trees = <Trees *>self.cascades.reserve(self.cascade_count * sizeof(Trees))
        self.packed = pack_network(model.verifier, &self.network)
        for index, cascade in enumerate(model.cascades):
            self.packed.append(np.array(cascade.classes, np.int32))
            trees[index] = trees_of(cascade)
            trees[index].classes = <const int32_t *>address_of(self.packed[len(self.packed) - 1])
            trees[index].class_count = len(cascade.classes)

    cdef int start_search(self, Search *search, int width, int height, int effort, double min_size) except -1:
        """Fill in all but the regions. `search.first_levels` must have room for every cascade."""
        if not 0 <= effort < EFFORTS:
            raise ValueError(f"there is no effort {effort}")
        search.cascades, search.cascade_count = <Trees *>self.cascades.start, self.cascade_count
        search.width, search.height, search.effort = width, height, effort
        search.level_stride = self.model.efforts[effort].level_stride
        choose_first_levels(search, min(min_size, 1e6), self.model.picture_size)
        return 0

    cpdef int proposal_limit(self, int width, int height, int effort, double min_size) except -1:
        """The most proposals that are verified unless the frame is a crowd: in proportion to how many objects could fit."""
        cdef double pictures = <double>width * height / self.model.picture_size**2, usual = 1e6
        cdef int index
        if min_size > 0:
            for index in range(self.cascade_count):
                usual = min(usual, (<Trees *>self.cascades.start)[index].smallest[effort])
            pictures *= max(1.0, usual / min_size) ** 2
        return <int>min(<double>MOST_PROPOSALS, self.model.efforts[effort].proposals * max(1.0, pictures))

    def levels(self, int width, int height, int effort, double min_size=0):
        """Return (level, step in 65536ths, cascade, left, top, right, bottom) for each cascade on each level.

        The last four are the half-open range of its boxes' top left cells.
        """
        cdef Buffer first_levels = Buffer()
        cdef Search search
        cdef Span span
        search.first_levels = <int *>first_levels.reserve(self.cascade_count * sizeof(int))
        self.start_search(&search, width, height, effort, min_size)
        found = []
        for level in range(UNIT_LEVEL % search.level_stride, LEVELS, search.level_stride):
            for cascade in range(self.cascade_count):
                span = box_cells(&search, cascade, level)
                if not is_empty(span):
                    found.append((level, level_step(level), cascade, span.left, span.top, span.right, span.bottom))
        return found

    def verify(self, Image image not None, xyxy):
        """Return the verifier's (n, classes + 4) integer outputs for any boxes."""
        image.require_frame()
        cdef const int32_t[:, ::1] boxes = to_box_units(xyxy)
        result = np.empty((boxes.shape[0], self.network.classes + 4), np.int32)
        cdef int32_t[:, ::1] out = result
        cdef Buffer buffer = Buffer()
        cdef uint8_t *memory = buffer.reserve(verifier_memory(&self.network))
        cdef Py_ssize_t row
        with nogil:
            for row in range(boxes.shape[0]):
                memcpy(
                    &out[row, 0],
                    verify_box(&self.network, &image.octaves, (<Box *>&boxes[row, 0])[0], memory),
                    out.shape[1] * sizeof(int32_t),
                )
        return result
