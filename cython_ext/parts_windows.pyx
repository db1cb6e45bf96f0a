# From a frame to the label planes of any windows in it.

cdef enum:
    FINE_EDGES = 0  # the members of edge_runtime.parts.model.Plane
    CANNY_EDGES = 1
    COLOURS = 2
    SURFACES = 3


cdef inline int64_t fixed(double pixels) noexcept nogil:
    return <int64_t>floor(pixels * UNIT + 0.5)


cdef inline Py_ssize_t first_cell_from(int64_t edge, int64_t start, int64_t step, Py_ssize_t cells) noexcept nogil:
    """The first cell whose centre is at or past `edge`."""
    cdef int64_t distance = edge - start - step // 2
    return 0 if distance <= 0 else min((distance + step - 1) // step, cells)


cdef void mark_outside(const Plane* frame, Grid cells, Py_ssize_t rows, Py_ssize_t columns, uint8_t* labels) noexcept nogil:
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
    const Plane* frame, const uint8_t[:, ::1] surfaces, Grid cells, int rows, int columns, int32_t* across, uint8_t* labels
) noexcept nogil:
    cdef Py_ssize_t y, x
    cdef const uint8_t* line
    for x in range(columns):
        across[x] = nearest_of(cells.x, cells.step_x, x, frame.width, surfaces.shape[1])
    for y in range(rows):
        line = &surfaces[nearest_of(cells.y, cells.step_y, y, frame.height, surfaces.shape[0]), 0]
        for x in range(columns):
            labels[y * columns + x] = line[across[x]]


cdef inline int32_t nearest_of(int64_t start, int64_t step, Py_ssize_t cell, int64_t side, int64_t count) noexcept nogil:
    """In which of `count` equal stretches of a frame's side a cell's centre lies."""
    return min(max((start + cell * step + step // 2) * count // (side * UNIT), 0), count - 1)


def label_windows(
    image, const double[:, :] corners, const double[:] steps, int rows, int columns, tuple planes,
    const uint8_t[:, ::1] surfaces,
):
    """(windows, planes, rows, columns) labels; see `Labeller.windows`."""
    cdef const Octaves* octaves = octaves_of(image)
    cdef Py_ssize_t count = steps.shape[0], depth = len(planes), area = <Py_ssize_t>rows * columns, window, plane
    if rows < 1 or columns < 1 or not 0 < depth <= 4 or corners.shape[0] != count or corners.shape[1] != 2:
        raise ValueError("windows need a size, one to four planes, and a corner for each step")
    for window in range(count):
        if not (1e-3 <= steps[window] <= 1e5 and -1e8 < corners[window, 0] < 1e8 and -1e8 < corners[window, 1] < 1e8):
            raise ValueError("a window's corner or step is out of range")
    cdef int[4] kinds
    for plane in range(depth):
        kinds[plane] = planes[plane]
    result = np.empty((count, depth, rows, columns), np.uint8)
    cdef uint8_t[:, :, :, ::1] labels = result
    cdef uint8_t[::1] scratch = edge_scratch(rows, columns, CANNY_EDGES in planes)
    cdef uint8_t[::1] pixels = np.empty(6 * area + 3 * SLACK, np.uint8)
    cdef uint8_t* luma = &pixels[0]
    cdef uint8_t* cb = luma + 4 * area + SLACK
    cdef uint8_t* cr = cb + area + SLACK
    cdef uint8_t* out
    cdef Grid fine, cells
    with nogil:
        for window in range(count):
            fine = Grid(fixed(corners[window, 0]), fixed(corners[window, 1]), fixed(steps[window]), fixed(steps[window]))
            cells = Grid(fine.x, fine.y, CELL * fine.step_x, CELL * fine.step_y)
            sample_packed(octaves, LUMA, fine, CELL * columns, CELL * rows, luma)
            for plane in range(depth):
                out = &labels[window, plane, 0, 0]
                if kinds[plane] == FINE_EDGES:
                    label_fine_edges(luma, rows, columns, &scratch[0], out)
                elif kinds[plane] == CANNY_EDGES:
                    label_canny_edges(luma, rows, columns, &scratch[0], out)
                elif kinds[plane] == COLOURS:
                    sample_packed(octaves, BLUE_CHROMA, cells, columns, rows, cb)
                    sample_packed(octaves, RED_CHROMA, cells, columns, rows, cr)
                    label_colours(luma, cb, cr, rows, columns, out)
                else:
                    look_up_surfaces(&octaves.planes[LUMA][0], surfaces, cells, rows, columns, <int32_t*>&scratch[0], out)
                mark_outside(&octaves.planes[LUMA][0], cells, rows, columns, out)
    return result


cdef void sample_packed(const Octaves* octaves, int plane, Grid grid, int width, int height, uint8_t* out) noexcept nogil:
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
