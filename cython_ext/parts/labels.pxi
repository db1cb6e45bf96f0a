# Label planes: one byte below 16 for each cell of 2 x 2 pixels (Crandall & Huttenlocher, section 4).
#
# Every labelling is decided by integer comparisons, so it is the same on every processor. Directions
# are those of the gradient, counted from the x axis towards the y axis.

from libc.stdint cimport int16_t, int32_t, uint8_t
from libc.string cimport memcpy, memset

from parts.units cimport LABEL_CELL

import numpy as np


cdef enum:
    NEIGHBOURHOOD = 3  # cells on each side whose mean contrast a fine edge is compared with
    CANNY_LOW = 40  # Sobel magnitudes, |gx| + |gy|
    CANNY_HIGH = 100
    DISC_PIXELS = 21  # within 2.5 pixels of a point


cdef inline int16_t magnitude16(int16_t gx, int16_t gy) noexcept nogil:
    """Euclidean length to within 7%."""
    cdef int16_t x = -gx if gx < 0 else gx, y = -gy if gy < 0 else gy
    cdef int16_t larger = x if x > y else y, smaller = y if x > y else x
    return larger + (<int16_t>(3 * smaller) >> 3)


cdef void gradient_row(
    const uint8_t* luma, int height, int width, int y, int16_t* gx, int16_t* gy
) noexcept nogil:
    """Central differences of one row, with the picture's edge repeated."""
    cdef const uint8_t* row = luma + <Py_ssize_t>y * width
    cdef const uint8_t* above = row - width if y > 0 else row
    cdef const uint8_t* below = row + width if y < height - 1 else row
    cdef Py_ssize_t x
    for x in range(1, width - 1):
        gx[x] = row[x + 1] - row[x - 1]
    gx[0] = row[1] - row[0]
    gx[width - 1] = row[width - 1] - row[width - 2]
    for x in range(width):
        gy[x] = below[x] - above[x]


cdef inline uint8_t direction_pair(int32_t cosine, int32_t sine) noexcept nogil:
    """The nearest of 8 directions (high half) and of 6 (low half), from the doubled angle."""
    cdef int32_t c = -cosine if cosine < 0 else cosine, s = -sine if sine < 0 else sine
    cdef int32_t of_eight = (s * 128 > c * 53) + (s * 53 > c * 128), of_six = s * 128 > c * 74
    of_eight = 4 - of_eight if cosine < 0 else of_eight
    of_six = 3 - of_six if cosine < 0 else of_six
    of_eight = (8 - of_eight) & 7 if sine < 0 else of_eight
    of_six = 6 - of_six if sine < 0 else of_six
    of_six = 0 if of_six == 6 else of_six
    return of_eight << 4 | of_six


cdef void cell_gradients(
    const int16_t* gx, const int16_t* gy, Py_ssize_t columns, int32_t* sums, int16_t* contrast, uint8_t* directions
) noexcept nogil:
    """Structure tensor and mean magnitude of one row of cells, from its two rows of gradients."""
    cdef Py_ssize_t x, width = LABEL_CELL * columns
    cdef int32_t* cosine = sums
    cdef int32_t* sine = sums + width
    cdef int32_t* length = sums + 2 * width
    for x in range(width):
        cosine[x] = (
            gx[x] * gx[x] - gy[x] * gy[x] + gx[x + width] * gx[x + width] - gy[x + width] * gy[x + width]
        )
        sine[x] = 2 * (gx[x] * gy[x] + gx[x + width] * gy[x + width])
    for x in range(width):
        length[x] = magnitude16(gx[x], gy[x]) + magnitude16(gx[x + width], gy[x + width])
    for x in range(columns):
        contrast[x] = (length[2 * x] + length[2 * x + 1]) >> 2
    for x in range(columns):
        directions[x] = direction_pair(cosine[2 * x] + cosine[2 * x + 1], sine[2 * x] + sine[2 * x + 1])


cdef void grade_edges(
    const int16_t* contrast, int rows, Py_ssize_t columns, int y, int16_t* sums, uint8_t* labels
) noexcept nogil:
    """Turn one row of direction pairs into labels, by each cell's contrast beside its neighbours'."""
    cdef int16_t* vertical = sums + NEIGHBOURHOOD
    cdef const int16_t* row
    cdef Py_ssize_t x
    cdef int k
    cdef int16_t around, own
    cdef uint8_t weak, strong
    memset(vertical, 0, columns * sizeof(int16_t))
    for k in range(y - NEIGHBOURHOOD, y + NEIGHBOURHOOD + 1):
        row = contrast + min(max(k, 0), rows - 1) * columns
        for x in range(columns):
            vertical[x] += row[x]
    for k in range(NEIGHBOURHOOD):
        sums[k] = vertical[0]
        vertical[columns + k] = vertical[columns - 1]
    row = contrast + y * columns
    for x in range(columns):
        around = sums[x] + sums[x + 1] + sums[x + 2] + sums[x + 3] + sums[x + 4] + sums[x + 5] + sums[x + 6]
        own = row[x]
        # `around` is 49 means: strong is above the mean plus 3 grey levels, weak above 0.4 of it plus 1.
        weak = 1 + (labels[x] & 15) if <int16_t>((own - 1) * 60) > (around >> 1) else 0
        strong = 7 + (labels[x] >> 4)
        labels[x] = strong if <int16_t>((own - 3) * 49) > around else weak


cdef void label_fine_edges(
    const uint8_t* luma, int rows, int columns, uint8_t* scratch, uint8_t* labels
) noexcept nogil:
    """0 flat; 1-6 a weak edge in one of six directions; 7-14 a strong edge in one of eight."""
    cdef Py_ssize_t width = LABEL_CELL * columns, y
    cdef int32_t* sums = <int32_t*>scratch
    cdef int16_t* gx = <int16_t*>(sums + 3 * width)
    cdef int16_t* gy = gx + 2 * width
    cdef int16_t* contrast = gy + 2 * width
    for y in range(rows):
        gradient_row(luma, LABEL_CELL * rows, width, LABEL_CELL * y, gx, gy)
        gradient_row(luma, LABEL_CELL * rows, width, LABEL_CELL * y + 1, gx + width, gy + width)
        cell_gradients(gx, gy, columns, sums, contrast + y * columns, labels + y * columns)
    for y in range(rows):
        grade_edges(contrast, rows, columns, y, <int16_t*>sums, labels + y * columns)


cdef void smooth_pixels(const uint8_t* luma, int height, int width, uint8_t* smooth) noexcept nogil:
    """3 x 3 binomial blur; the outermost pixels stay as they are."""
    cdef Py_ssize_t y, i
    memcpy(smooth, luma, <size_t>height * width)
    for y in range(1, height - 1):
        for i in range(y * width + 1, (y + 1) * width - 1):
            smooth[i] = (
                luma[i - width - 1] + luma[i - width + 1] + luma[i + width - 1] + luma[i + width + 1]
                + 2 * (luma[i - width] + luma[i - 1] + luma[i + 1] + luma[i + width]) + 4 * luma[i] + 8
            ) >> 4


cdef void sobel(const uint8_t* p, int height, int width, int16_t* strength, uint8_t* direction) noexcept nogil:
    """Magnitude and direction (1-4) of the gradient; zero on the outermost pixels."""
    cdef Py_ssize_t y, i
    cdef int32_t gx, gy, ax, ay
    cdef uint8_t diagonal
    memset(strength, 0, <size_t>height * width * sizeof(int16_t))
    for y in range(1, height - 1):
        for i in range(y * width + 1, (y + 1) * width - 1):
            gx = p[i - width + 1] - p[i - width - 1] + 2 * (p[i + 1] - p[i - 1]) + p[i + width + 1] - p[i + width - 1]
            gy = 2 * (p[i + width] - p[i - width])
            gy += p[i + width - 1] - p[i - width - 1] + p[i + width + 1] - p[i - width + 1]
            ax = -gx if gx < 0 else gx
            ay = -gy if gy < 0 else gy
            strength[i] = ax + ay
            diagonal = 4 if (gx ^ gy) < 0 else 2
            diagonal = 3 if ay * 53 > ax * 128 else diagonal
            direction[i] = 1 if ay * 128 < ax * 53 else diagonal


cdef void trace_edges(
    const int16_t* strength, const uint8_t* direction, Py_ssize_t pixels, int width, int32_t* stack, uint8_t* edges
) noexcept nogil:
    """Canny's thinning and hysteresis: the direction on edge pixels, 0 elsewhere."""
    cdef Py_ssize_t across[5]
    cdef Py_ssize_t start, i, j, depth
    cdef int dy, dx
    across[:] = [0, 1, width + 1, width, width - 1]
    memset(edges, 0, pixels)
    for start in range(pixels):
        if strength[start] <= CANNY_HIGH or edges[start] or not is_ridge(strength, start, across[direction[start]]):
            continue
        edges[start] = direction[start]
        stack[0] = start
        depth = 1
        while depth:
            depth -= 1
            i = stack[depth]
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    j = i + dy * width + dx
                    if strength[j] > CANNY_LOW and not edges[j] and is_ridge(strength, j, across[direction[j]]):
                        edges[j] = direction[j]
                        stack[depth] = j
                        depth += 1


cdef inline bint is_ridge(const int16_t* strength, Py_ssize_t i, Py_ssize_t across) noexcept nogil:
    return strength[i] > strength[i - across] and strength[i] >= strength[i + across]


# (dy, dx) within 2.5 pixels, the farthest first, so that the nearest edge is written last.
cdef int[DISC_PIXELS][2] DISC = sorted(
    ((dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if dy * dy + dx * dx <= 6.25),
    key=lambda offset: -offset[0] ** 2 - offset[1] ** 2,
)


cdef void dilate_edges(const uint8_t* edges, int rows, int columns, uint8_t* labels) noexcept nogil:
    """Give each cell the direction of the edge nearest to its first pixel, if one is within 2.5 pixels."""
    cdef const uint8_t* source
    cdef uint8_t* row
    cdef uint8_t edge, held
    cdef Py_ssize_t y, x, k, line
    memset(labels, 0, <size_t>rows * columns)
    for y in range(rows):
        row = labels + y * columns
        for k in range(DISC_PIXELS):
            line = LABEL_CELL * y + DISC[k][0]
            if 0 <= line < LABEL_CELL * rows:
                source = edges + line * LABEL_CELL * columns + DISC[k][1]
                for x in range(DISC[k][1] < 0, columns - (DISC[k][1] > 1)):
                    edge = source[LABEL_CELL * x]
                    held = row[x]
                    row[x] = edge if edge else held


cdef void label_canny_edges(
    const uint8_t* luma, int rows, int columns, uint8_t* scratch, uint8_t* labels
) noexcept nogil:
    """The paper's labels: 0 no edge; 1-4 a dilated Canny edge whose gradient is at 0, 45, 90 or 135 degrees."""
    cdef int height = LABEL_CELL * rows, width = LABEL_CELL * columns
    cdef Py_ssize_t pixels = <Py_ssize_t>height * width
    cdef int32_t* stack = <int32_t*>scratch
    cdef int16_t* strength = <int16_t*>(stack + pixels)
    cdef uint8_t* direction = <uint8_t*>(strength + pixels)
    cdef uint8_t* picture = direction + pixels
    smooth_pixels(luma, height, width, picture)
    sobel(picture, height, width, strength, direction)
    trace_edges(strength, direction, pixels, width, stack, picture)
    dilate_edges(picture, rows, columns, labels)


cdef object edge_scratch(int rows, int columns, bint canny):
    """Working memory for either edge labelling."""
    return np.empty(<size_t>columns * (rows * (32 if canny else 2) + 48) + 64, np.uint8)


cdef inline uint8_t basic_colour(int16_t y, int16_t cb, int16_t cr) noexcept nogil:
    """Black, grey, white, red, brown, orange, yellow, green, blue or purple; chroma is centred on 0."""
    cdef uint8_t neutral = (y >= 56) + (y >= 184), hue = 3
    # Each hue claims the colours that lie closest to its direction in the chroma plane.
    cdef int16_t best = -10 * cb + 30 * cr, claim = -24 * cb + 21 * cr
    hue = 4 + (y >= 128) if claim > best else hue
    best = max(best, claim)
    claim = -31 * cb + 7 * cr
    hue = 6 + (y < 128) if claim > best else hue  # dark yellow is the olive of grass and leaves
    best = max(best, claim)
    claim = -21 * cb - 24 * cr
    hue = 7 if claim > best else hue
    best = max(best, claim)
    claim = 27 * cb - 17 * cr
    hue = 8 if claim > best else hue
    best = max(best, claim)
    claim = 22 * cb + 23 * cr
    hue = 9 if claim > best else hue
    return hue if magnitude16(cb, cr) >= 11 else neutral


cdef void label_colours(
    const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, int rows, Py_ssize_t columns, uint8_t* labels
) noexcept nogil:
    """One of ten basic colours, from 2 x 2 luma pixels and one chroma pixel a cell."""
    cdef Py_ssize_t y, x, i
    cdef const uint8_t* top
    cdef const uint8_t* bottom
    for y in range(rows):
        top = luma + y * LABEL_CELL * LABEL_CELL * columns
        bottom = top + LABEL_CELL * columns
        for x in range(columns):
            i = y * columns + x
            labels[i] = basic_colour(
                (top[2 * x] + top[2 * x + 1] + bottom[2 * x] + bottom[2 * x + 1]) >> 2, cb[i] - 128, cr[i] - 128
            )


def edge_labels(const uint8_t[:, ::1] luma, bint canny):
    """(rows, columns) fine or Canny edge labels of a (2 rows, 2 columns) picture."""
    cdef int rows = luma.shape[0] // LABEL_CELL, columns = luma.shape[1] // LABEL_CELL
    if rows < 1 or columns < 1 or luma.shape[0] % LABEL_CELL or luma.shape[1] % LABEL_CELL:
        raise ValueError("the picture must be a whole number of cells")
    result = np.empty((rows, columns), np.uint8)
    cdef uint8_t[:, ::1] labels = result
    cdef uint8_t[::1] scratch = edge_scratch(rows, columns, canny)
    if canny:
        label_canny_edges(&luma[0, 0], rows, columns, &scratch[0], &labels[0, 0])
    else:
        label_fine_edges(&luma[0, 0], rows, columns, &scratch[0], &labels[0, 0])
    return result
