# From a frame to the label planes of any windows in it.

cimport cython
from libc.math cimport floor
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from image.octaves cimport (
    BLUE_CHROMA, LUMA, RED_CHROMA, SAMPLE_RUN, SLACK, UNIT, Grid, Octaves, Plane, octaves_of, sample,
)
from parts.units cimport CANNY_EDGES, COLOURS, FINE_EDGES, LABEL_CELL, OUTSIDE, PLANE_KINDS, SURFACE_CELL, SURFACE_GRID

import numpy as np


cdef inline int64_t fixed(double pixels) noexcept nogil:
    return <int64_t>floor(pixels * UNIT + 0.5)


cdef inline Py_ssize_t first_cell_from(int64_t edge, int64_t start, int64_t step, Py_ssize_t cells) noexcept nogil:
    """The first cell whose centre is at or past `edge`."""
    cdef int64_t distance = edge - start - step // 2
    return 0 if distance <= 0 else min((distance + step - 1) // step, cells)


cdef void mark_outside(
    const Plane* frame, Grid cells, Py_ssize_t rows, Py_ssize_t columns, uint8_t* labels
) noexcept nogil:
    cdef Py_ssize_t top = first_cell_from(0, cells.y, cells.step_y, rows), y
    cdef Py_ssize_t bottom = first_cell_from(<int64_t>frame.height * UNIT, cells.y, cells.step_y, rows)
    cdef Py_ssize_t left = first_cell_from(0, cells.x, cells.step_x, columns)
    cdef Py_ssize_t right = first_cell_from(<int64_t>frame.width * UNIT, cells.x, cells.step_x, columns)
    memset(labels, OUTSIDE, top * columns)
    memset(labels + bottom * columns, OUTSIDE, (rows - bottom) * columns)
    if left > 0 or right < columns:
        for y in range(top, bottom):
            memset(labels + y * columns, OUTSIDE, left)
            memset(labels + y * columns + right, OUTSIDE, columns - right)


cdef void look_up_surfaces(
    const Plane* frame, const uint8_t[:, ::1] surfaces, Grid cells, int rows, int columns, int32_t* across,
    uint8_t* labels,
) noexcept nogil:
    cdef Py_ssize_t y, x
    cdef const uint8_t* line
    for x in range(columns):
        across[x] = nearest_of(cells.x, cells.step_x, x, frame.width, surfaces.shape[1])
    for y in range(rows):
        line = &surfaces[nearest_of(cells.y, cells.step_y, y, frame.height, surfaces.shape[0]), 0]
        for x in range(columns):
            labels[y * columns + x] = line[across[x]]


cdef inline int32_t nearest_of(
    int64_t start, int64_t step, Py_ssize_t cell, int64_t side, int64_t count
) noexcept nogil:
    """In which of `count` equal stretches of a frame's side a cell's centre lies."""
    return min(max((start + cell * step + step // 2) * count // (side * UNIT), 0), count - 1)


@cython.final
cdef class WindowLabeller:
    """Labels windows of one frame, of up to a given size."""

    cdef object image
    cdef const Octaves* octaves
    cdef const uint8_t[:, ::1] surfaces
    cdef uint8_t[::1] scratch, pixels

    def __init__(self, image, surfaces, int rows, int columns, bint canny):
        self.image, self.octaves, self.surfaces = image, octaves_of(image), surfaces
        self.scratch = edge_scratch(rows, columns, canny)
        self.pixels = np.empty(6 * <Py_ssize_t>rows * columns + 3 * SLACK, np.uint8)

    cdef void label(
        self, double x, double y, double step, int rows, int columns, const int* kinds, int depth, uint8_t* out
    ) noexcept nogil:
        """Write (depth, rows, columns) labels for the window whose top left is at x, y."""
        cdef Py_ssize_t area = <Py_ssize_t>rows * columns, plane
        cdef const Plane* frame = &self.octaves.planes[LUMA][0]
        cdef uint8_t* luma = &self.pixels[0]
        cdef uint8_t* cb = luma + 4 * area + SLACK
        cdef uint8_t* cr = cb + area + SLACK
        cdef Grid fine = Grid(fixed(x), fixed(y), fixed(step), fixed(step))
        cdef Grid cells = Grid(fine.x, fine.y, LABEL_CELL * fine.step_x, LABEL_CELL * fine.step_y)
        sample_packed(self.octaves, LUMA, fine, LABEL_CELL * columns, LABEL_CELL * rows, luma)
        for plane in range(depth):
            if kinds[plane] == FINE_EDGES:
                label_fine_edges(luma, rows, columns, &self.scratch[0], out)
            elif kinds[plane] == CANNY_EDGES:
                label_canny_edges(luma, rows, columns, &self.scratch[0], out)
            elif kinds[plane] == COLOURS:
                sample_packed(self.octaves, BLUE_CHROMA, cells, columns, rows, cb)
                sample_packed(self.octaves, RED_CHROMA, cells, columns, rows, cr)
                label_colours(luma, cb, cr, rows, columns, out)
            else:
                look_up_surfaces(frame, self.surfaces, cells, rows, columns, <int32_t*>&self.scratch[0], out)
            mark_outside(frame, cells, rows, columns, out)
            out += area


cdef int check_windows(const double[:, :] points, const double[:] steps) except -1:
    cdef Py_ssize_t window
    if points.shape[0] != steps.shape[0] or points.shape[1] != 2:
        raise ValueError("each window needs an x, a y and a step")
    for window in range(steps.shape[0]):
        if not (1e-3 <= steps[window] <= 1e5 and -1e8 < points[window, 0] < 1e8 and -1e8 < points[window, 1] < 1e8):
            raise ValueError("a window's position or step is out of range")
    return 0


def label_windows(
    image, const double[:, :] corners, const double[:] steps, int rows, int columns, tuple planes, surfaces
):
    """(windows, planes, rows, columns) labels; see `Labeller.windows`."""
    cdef Py_ssize_t depth = len(planes), window
    check_windows(corners, steps)
    if rows < 1 or columns < 1 or not 0 < depth <= PLANE_KINDS:
        raise ValueError("windows need a size, and one to four planes")
    cdef int[PLANE_KINDS] kinds
    for window in range(depth):
        kinds[window] = planes[window]
    cdef WindowLabeller labeller = WindowLabeller(image, surfaces, rows, columns, CANNY_EDGES in planes)
    result = np.empty((steps.shape[0], depth, rows, columns), np.uint8)
    cdef uint8_t[:, :, :, ::1] labels = result
    with nogil:
        for window in range(steps.shape[0]):
            labeller.label(
                corners[window, 0], corners[window, 1], steps[window], rows, columns, kinds, depth,
                &labels[window, 0, 0, 0],
            )
    return result


cdef void sample_packed(
    const Octaves* octaves, int plane, Grid grid, int width, int height, uint8_t* out
) noexcept nogil:
    """Resample into rows without padding.

    A row's last vector spills into the next row, so the strip that spills is sampled first.
    """
    cdef int whole = (width - 1) // SAMPLE_RUN * SAMPLE_RUN
    cdef Grid last = Grid(grid.x + whole * grid.step_x, grid.y, grid.step_x, grid.step_y)
    sample(octaves, plane, last, width - whole, height, out + whole, width)
    if whole:
        sample(octaves, plane, grid, whole, height, out, width)


def stretched_planes(image):
    """The whole frame's luma and chroma, at the sizes that `surface_features` takes."""
    cdef const Octaves* octaves = octaves_of(image)
    cdef const Plane* frame = &octaves.planes[LUMA][0]
    cdef uint8_t[::1] pixels
    cdef int plane, side
    planes = []
    for plane in range(3):
        side = SURFACE_GRID * (SURFACE_CELL if plane == LUMA else 1)
        pixels = np.empty(side * side + SLACK, np.uint8)
        sample_packed(
            octaves, plane, Grid(0, 0, <int64_t>frame.width * UNIT // side, <int64_t>frame.height * UNIT // side),
            side, side, &pixels[0],
        )
        planes.append(pixels.base[: side * side].reshape(side, side))
    return planes
