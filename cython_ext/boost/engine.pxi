# A model, laid out for the kernels. Needs Buffer, Image, `to_box_units` and `trees_of`.

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from boost.objects cimport MOST_PROPOSALS
from boost.pyramid cimport LEVELS, UNIT_LEVEL, Search, box_cells, choose_first_levels, is_empty, level_step
from boost.scan cimport EFFORTS, Span, Trees
from boost.verifier cimport Verifier, verifier_memory, verify_box
from boxes.geometry cimport Box
from common.memory cimport address_of
from network.program cimport program_of

import numpy as np


@cython.final
cdef class Engine:
    """A BoostModel as the kernels read it. It never changes, so threads share it."""

    cdef readonly object model
    cdef Buffer cascades
    cdef int cascade_count
    cdef Verifier network
    cdef list packed  # what `network` and `cascades` point into

    def __init__(self, model, plan):
        """`plan` is the verifier's, as `boost_engine` (network/verifier.py) makes it."""
        self.model, self.cascades, self.cascade_count = model, Buffer(), len(model.cascades)
        cdef Trees *trees = <Trees *>self.cascades.reserve(self.cascade_count * sizeof(Trees))
        verifier, self.packed = model.verifier, [plan]
        self.network = Verifier(program_of(plan), verifier.columns, verifier.rows, verifier.margin, verifier.classes)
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
        choose_first_levels(search, min(min_size, 1e6), self.model.picture_size, self.model.most_zoom)
        return 0

    cdef int proposal_limit(self, int width, int height, int effort, double min_size) except -1:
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
