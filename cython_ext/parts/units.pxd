# The units and limits that the files of this module share. edge_runtime.model.parts checks models against them.

from simd cimport LANES


cdef enum:
    LABEL_CELL = 2  # resampled pixels on each side of the square that gets one label
    OUTSIDE = 15  # in every plane: the cell lies beyond the frame
    NAT = 128  # log-probabilities are integers in this unit
    MAX_PARTS = 32
    MAX_TAPS = 17  # positions of a spring along one axis
    BLOCK_VECTORS = 4
    BLOCK = BLOCK_VECTORS * LANES  # positions whose likelihoods are summed together

cdef enum:
    FINE_EDGES = 0  # the members of Plane
    CANNY_EDGES = 1
    COLOURS = 2
    SURFACES = 3
    PLANE_KINDS = 4

cdef enum:
    SURFACE_GRID = 32  # cells on each side of the surface labels
    SURFACE_CELL = 3  # luma pixels on each side of one

# A rectangle of positions on a grid.
cdef struct Region:
    Py_ssize_t top, left, rows, columns
    Py_ssize_t pitch  # the grid's columns
    Py_ssize_t run  # flat length from the first position to the last
    Py_ssize_t span  # room for one part's map over that run


cdef inline Region region_of(
    Py_ssize_t top, Py_ssize_t left, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t pitch, int reach
) noexcept nogil:
    cdef Py_ssize_t run = (rows - 1) * pitch + columns
    return Region(top, left, rows, columns, pitch, run, run + 2 * reach * (pitch + 1) + BLOCK)
