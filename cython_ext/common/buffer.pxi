# Scratch memory that NumPy owns.

from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from common.memory cimport address_of

import numpy as np


cdef class Buffer:
    """Memory that starts on a cache line and is reused from frame to frame."""

    cdef object array
    cdef uint8_t *start
    cdef Py_ssize_t capacity

    cdef uint8_t *reserve(self, Py_ssize_t size) except NULL:
        """Make room for `size` bytes. A much larger block is given back; then, as on growing, the content is lost."""
        if self.array is None or not size <= self.capacity <= max(4 * size, 1 << 22):
            self.array = np.empty(size + 64, np.uint8)
            self.start, self.capacity = <uint8_t *>address_of(self.array), size
            self.start += -<Py_ssize_t>self.start & 63
        return self.start

    cdef copy(self, dtype, tuple shape):
        """Return the first bytes as a new array."""
        result = np.empty(shape, dtype)
        memcpy(address_of(result), self.start, min(<Py_ssize_t>result.nbytes, self.capacity))
        return result
