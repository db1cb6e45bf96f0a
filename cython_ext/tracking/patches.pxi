# Does a place look the same in two pictures?

from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint8_t


cdef enum:
    PATCH_SIDE = 10  # cells: few enough for sensor noise to average out, and enough to tell an object from its ground


def compare_patches(
    const uint8_t[:, :] a not None, const uint8_t[:, :] b not None, double left, double top, double right, double bottom
):
    """Return the correlation of two planes within a box, which is in fractions of each, and their two means there."""
    if not (a.shape[0] and a.shape[1] and b.shape[0] and b.shape[1]):
        raise ValueError("a plane is empty")
    cdef int row, column, cells = PATCH_SIDE * PATCH_SIDE
    cdef double width = (right - left) / PATCH_SIDE, height = (bottom - top) / PATCH_SIDE
    cdef double in_a, in_b, sum_a = 0, sum_b = 0, aa = 0, ab = 0, bb = 0
    for row in range(PATCH_SIDE):
        for column in range(PATCH_SIDE):
            in_a = _cell_mean(a, left + column * width, top + row * height, width, height)
            in_b = _cell_mean(b, left + column * width, top + row * height, width, height)
            sum_a, sum_b = sum_a + in_a, sum_b + in_b
            aa, ab, bb = aa + in_a * in_a, ab + in_a * in_b, bb + in_b * in_b
    cdef double spread = sqrt(max((aa - sum_a * sum_a / cells) * (bb - sum_b * sum_b / cells), 0))
    return (ab - sum_a * sum_b / cells) / (spread + 1), sum_a / cells, sum_b / cells


cdef inline double _cell_mean(const uint8_t[:, :] plane, double x, double y, double width, double height) noexcept:
    """A cell has one pixel at least."""
    cdef int left = _pixel(x, plane.shape[1], 1), right = max(_pixel(x + width, plane.shape[1], 0), left + 1)
    cdef int top = _pixel(y, plane.shape[0], 1), bottom = max(_pixel(y + height, plane.shape[0], 0), top + 1)
    cdef int row, column
    cdef int64_t total = 0
    for row in range(top, bottom):
        for column in range(left, right):
            total += plane[row, column]
    return <double>total / (right - left) / (bottom - top)


cdef inline int _pixel(double fraction, int side, int room) noexcept:
    return <int>min(fraction * side, <double>(side - room)) if fraction > 0 else 0
