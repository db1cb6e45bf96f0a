# Ten channels of 4x4-pixel cells, each 0..127, for any rectangle of cells on any grid: a tile of a level, or a box.
#
#   0-2  Y, Cb, Cr            sampled once per cell
#   3    gradient magnitude   compressed per pixel, summed over the cell
#   4-9  six orientations     the same sum split by direction, over the mean magnitude of the 3x3 cells around
#
# Planes are flat: a row has HALO more cells than were asked for, of no meaning, and later loops run straight across.

from libc.stdint cimport int16_t, int64_t, uint8_t

from boxes.geometry cimport BOX_UNIT, Box
from common.memory cimport round_up
from image.octaves cimport LUMA, SAMPLE_RUN, SLACK, UNIT, Grid, Octaves, sample
from simd cimport *


cdef enum:
    CELL = 4
    CHANNELS = 10
    SUMS = 7  # magnitude and orientations
    HALO = 2  # one cell on each side, for the 3x3 mean
    MOST_COLUMNS = 384  # of a tile or crop; below SAMPLE_RUN, so that colour rows are written in order
    SUM_ROW = CELL * (MOST_COLUMNS + HALO) + SLACK

ctypedef struct Channels:
    uint8_t *cells  # cells[channel * plane + row * stride + column]
    int stride
    int plane


cdef inline int plane_bytes(int columns, int rows) noexcept nogil:
    return round_up((columns + HALO) * (rows + HALO) + SLACK, 64)


cdef inline int pixel_stride(int columns) noexcept nogil:
    return round_up(CELL * (columns + HALO) + 2, LANES)


cdef inline Py_ssize_t channel_memory(int columns, int rows) noexcept nogil:
    """Bytes that `compute_channels` needs."""
    cdef Py_ssize_t pixels = pixel_stride(columns) * (CELL * (rows + HALO) + 2)
    return (CHANNELS + 2 * SUMS) * plane_bytes(columns, rows) + pixels + SLACK


cdef inline void sum_gradients(const uint8_t *pixels, Py_ssize_t stride, uint8_t *sums) noexcept nogil:
    """Sum four rows of one vector of pixels into rows of `sums`. `pixels` is one up and one left of the first."""
    cdef vec total = v_splat8(0), across = total, down = total, steep = total, falling = total, steep_falling = total
    cdef vec left, right, above, below, dx, dy, larger, smaller, magnitude, is_steep, is_axial, is_falling, part
    cdef int row
    for row in range(CELL):
        above, below = v_load(pixels + 1), v_load(pixels + 2 * stride + 1)
        left, right = v_load(pixels + stride), v_load(pixels + stride + 2)
        pixels += stride
        dx, dy = v_distance_u8(left, right), v_distance_u8(above, below)
        larger, smaller = v_max_u8(dx, dy), v_min_u8(dx, dy)
        part = v_quarter_u8(larger)
        # Strong edges count for less, and at most 63, so four rows fit a byte.
        magnitude = v_add_saturated_u8(larger, v_quarter_u8(smaller))
        magnitude = v_min_u8(v_min_u8(magnitude, v_add8(part, v_splat8(20))), v_splat8(63))
        # Directions split at 45 degrees and at atan(1/4) = 14 degrees from each axis.
        is_steep, is_axial = v_equal8(larger, dy), v_at_least_u8(part, smaller)
        is_falling = v_xor(v_at_least_u8(right, left), v_at_least_u8(below, above))
        total = v_add8(total, magnitude)
        part = v_and(magnitude, is_axial)
        across = v_add8(across, v_and_not(part, is_steep))
        down = v_add8(down, v_and(part, is_steep))
        magnitude = v_and_not(magnitude, is_axial)
        part = v_and(magnitude, is_steep)
        steep = v_add8(steep, part)
        falling = v_add8(falling, v_and(magnitude, is_falling))
        steep_falling = v_add8(steep_falling, v_and(part, is_falling))
    falling = v_sub8(falling, steep_falling)
    v_store(sums, total)
    v_store(sums + SUM_ROW, across)
    v_store(sums + 2 * SUM_ROW, v_sub8(v_sub8(v_sub8(v_sub8(total, across), down), steep), falling))
    v_store(sums + 3 * SUM_ROW, v_sub8(steep, steep_falling))
    v_store(sums + 4 * SUM_ROW, down)
    v_store(sums + 5 * SUM_ROW, steep_falling)
    v_store(sums + 6 * SUM_ROW, falling)


cdef inline void pool_gradients(
    const uint8_t *pixels, Py_ssize_t stride, int columns, int rows, int16_t *sums, Py_ssize_t plane
) noexcept nogil:
    """Fill SUMS flat planes of columns x rows cells."""
    cdef uint8_t lines[SUMS * SUM_ROW]
    cdef const uint8_t *line
    cdef int16_t *out
    cdef Py_ssize_t row, x, index
    for row in range(rows):
        x = 0
        while x < CELL * columns:
            sum_gradients(pixels + CELL * row * stride + x, stride, lines + x)
            x += LANES
        x = 0
        while x < columns:
            line, out = lines + CELL * x, sums + row * columns + x
            for index in range(SUMS):
                v_store(
                    out + index * plane,
                    v_sum_quads(v_load(line + index * SUM_ROW), v_load(line + index * SUM_ROW + LANES)),
                )
            x += LANES // 2


cdef inline vec sum_of_three(const int16_t *first, Py_ssize_t step) noexcept nogil:
    return v_add16(v_add16(v_load(first), v_load(first + step)), v_load(first + 2 * step))


cdef inline vec seven_bits(vec low, vec high) noexcept nogil:
    return v_min_u8(v_narrow_u8(low, high), v_splat8(127))


cdef inline void normalise_gradients(const int16_t *sums, Channels out, int count) noexcept nogil:
    cdef int16_t gains[SAMPLE_RUN]
    cdef const int16_t *centre
    cdef Py_ssize_t first = 0, length, x, index, half = LANES // 2, stride = out.stride, plane = out.plane
    cdef uint8_t *cells
    cdef vec low, high, low_gain, high_gain
    while first < count:
        length = round_up(min(count - first, <Py_ssize_t>SAMPLE_RUN), LANES)
        x = 0
        while x < length:
            centre = sums + first + x
            low = v_add16(sum_of_three(centre, stride), sum_of_three(centre + 1, stride))
            v_store(gains + x, v_scale_i16(v_add16(low, sum_of_three(centre + 2, stride)), v_splat16(2048)))
            x += half
        # From total / 16 to 1024 * 56 / (total / 9 + 40): a cell as strong as its surroundings reads about 56.
        # The quotient's whole part is exact in single precision, which compilers vectorise. Past `count` lie left-overs.
        for x in range(min(length, count - first)):
            gains[x] = <int16_t>(<float>32256 / <float>(gains[x] + 23))
        x = 0
        while x < length:
            centre, cells = sums + first + x + stride + 1, out.cells + 3 * plane + first + x
            low, high = v_load(centre), v_load(centre + half)
            v_store(cells, seven_bits(v_scale_i16(low, v_splat16(8192)), v_scale_i16(high, v_splat16(8192))))
            low_gain, high_gain = v_load(gains + x), v_load(gains + x + half)
            for index in range(1, SUMS):
                low = v_scale_i16(v_shift_left16(v_load(centre + index * plane), 5), low_gain)
                high = v_scale_i16(v_shift_left16(v_load(centre + index * plane + half), 5), high_gain)
                v_store(cells + index * plane, seven_bits(low, high))
            x += LANES
        first += length


cdef inline void compress_colours(uint8_t *cells, int count, bint is_chroma) noexcept nogil:
    """Take bytes to seven bits. Chroma keeps more of its precision near grey, where most of it lies."""
    cdef int x = 0
    cdef vec values, half, top = v_splat8(127)
    while x < count:
        values = v_load(cells + x)
        half = v_min_u8(v_mean_u8(values, v_splat8(0)), top)
        if is_chroma:
            half = v_mean_u8(half, v_min_u8(v_sub_saturated_u8(values, v_splat8(64)), top))
        v_store(cells + x, half)
        x += LANES


cdef inline Channels compute_channels(
    const Octaves *image, Grid grid, int columns, int rows, uint8_t *memory
) noexcept nogil:
    """Compute columns x rows cells. `grid` gives their first pixel and the size of a pixel."""
    cdef Channels out = Channels(memory, columns + HALO, plane_bytes(columns, rows))
    cdef int16_t *sums = <int16_t *>(memory + CHANNELS * out.plane)
    cdef uint8_t *pixels = memory + (CHANNELS + 2 * SUMS) * out.plane
    cdef int channel, count = rows * out.stride - HALO, stride = pixel_stride(columns)
    cdef Grid cell_grid = Grid(grid.x, grid.y, CELL * grid.step_x, CELL * grid.step_y)
    grid.x -= (CELL + 1) * grid.step_x
    grid.y -= (CELL + 1) * grid.step_y
    sample(image, LUMA, grid, CELL * out.stride + 2, CELL * (rows + HALO) + 2, pixels, stride)
    pool_gradients(pixels, stride, out.stride, rows + HALO, sums, out.plane)
    normalise_gradients(sums, out, count)
    for channel in range(3):
        sample(image, channel, cell_grid, columns, rows, memory + channel * out.plane, out.stride)
        compress_colours(memory + channel * out.plane, count, channel != LUMA)
    return out


cdef inline void crop_channels(
    const Octaves *image, Box box, int columns, int rows, int margin, uint8_t *memory, uint8_t *out
) noexcept nogil:
    """Warp a box to columns x rows cells, add the margin, and write them by row, column and channel."""
    cdef int64_t per_box_unit = UNIT // BOX_UNIT
    cdef int64_t step_x = max(box.right - box.left, 1) * per_box_unit // (CELL * columns)
    cdef int64_t step_y = max(box.bottom - box.top, 1) * per_box_unit // (CELL * rows)
    cdef Grid grid = Grid(
        box.left * per_box_unit - CELL * margin * step_x, box.top * per_box_unit - CELL * margin * step_y, step_x, step_y
    )
    columns += 2 * margin
    rows += 2 * margin
    cdef Channels channels = compute_channels(image, grid, columns, rows, memory)
    cdef Py_ssize_t row, column, channel, plane = channels.plane
    cdef const uint8_t *cell
    for row in range(rows):
        cell = channels.cells + row * channels.stride
        for column in range(columns):
            for channel in range(CHANNELS):
                out[channel] = cell[channel * plane + column]
            out += CHANNELS
