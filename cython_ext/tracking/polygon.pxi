# Where a point or a path lies with respect to a zone or a mask.

cimport cython
from libc.math cimport INFINITY, sqrt


@cython.final
cdef class Polygon:
    """It may be concave, or cross itself."""

    cdef const double[:, ::1] corners

    def __init__(self, const double[:, ::1] corners not None):
        if corners.shape[0] < 1 or corners.shape[1] != 2:
            raise ValueError("corners must be (n, 2)")
        self.corners = corners

    cpdef double depth(self, double x, double y) noexcept:
        """Return a point's distance from the border: positive inside, negative outside."""
        cdef int index, last = self.corners.shape[0] - 1
        cdef double x0 = self.corners[last, 0] - x, y0 = self.corners[last, 1] - y, x1, y1, along, least = INFINITY
        cdef bint is_inside = False
        for index in range(last + 1):
            x1, y1 = self.corners[index, 0] - x, self.corners[index, 1] - y
            along = (x1 - x0) ** 2 + (y1 - y0) ** 2
            along = min(max((x0 * (x0 - x1) + y0 * (y0 - y1)) / along, 0), 1) if along else 0
            least = min(least, (x0 + along * (x1 - x0)) ** 2 + (y0 + along * (y1 - y0)) ** 2)
            is_inside ^= (y0 > 0) != (y1 > 0) and (x0 * y1 > x1 * y0) == (y1 > 0)
            x0, y0 = x1, y1
        return sqrt(least) if is_inside else -sqrt(least)

    def meets(self, double x0, double y0, double x1, double y1):
        """Return whether any of a straight path lies inside."""
        cdef int index, count = self.corners.shape[0]
        cdef const double *a
        cdef const double *b
        for index in range(count):
            a, b = &self.corners[index, 0], &self.corners[(index + 1) % count, 0]
            if _turns_left(x0, y0, x1, y1, a[0], a[1]) != _turns_left(x0, y0, x1, y1, b[0], b[1]) and (
                _turns_left(a[0], a[1], b[0], b[1], x0, y0) != _turns_left(a[0], a[1], b[0], b[1], x1, y1)
            ):
                return True
        return self.depth(x0, y0) >= 0


cdef inline bint _turns_left(double x0, double y0, double x1, double y1, double x2, double y2) noexcept:
    return (x1 - x0) * (y2 - y0) > (y1 - y0) * (x2 - x0)
