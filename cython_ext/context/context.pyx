"""Label propagation through co-occurrence (Angin & Bhargava, 2013).

Boxes are float32 (n, 4). Tables are indexed by the fixed label, the other box's relation to it, and that box's class.
Of equals, the first row wins, and then the first class.
"""

cimport cython
from libc.math cimport INFINITY, exp, fabs, fabsf, log
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np


cdef inline Py_ssize_t first_highest(const cython.floating *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index, best = 0
    cdef cython.floating highest = values[0]
    for index in range(1, count):
        if values[index] > highest:
            best, highest = index, values[index]
    return best


include "relations.pxi"
include "labels.pxi"
include "candidates.pxi"
