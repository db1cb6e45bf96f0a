# Addresses and sizes.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer


cdef inline void *address_of(array) except? NULL:
    """Where a contiguous array starts. Far quicker than a memoryview, which matters a few times per frame."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void *start = view.buf
    PyBuffer_Release(&view)
    return start


cdef inline int round_up(int value, int multiple) noexcept nogil:
    return (value + multiple - 1) // multiple * multiple
