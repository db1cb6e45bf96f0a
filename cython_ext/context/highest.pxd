cimport cython


cdef inline Py_ssize_t first_highest(const cython.floating *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index, best = 0
    cdef cython.floating highest = values[0]
    for index in range(1, count):
        if values[index] > highest:
            best, highest = index, values[index]
    return best
