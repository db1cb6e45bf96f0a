# A frame as the kernels see it, and the one way to resize it.
#
# Y, Cb and Cr (full-range BT.601) are kept as octaves: octave k is the frame halved k times, rounding sizes up. Chroma
# starts at octave 1. Any other scale is sampled bilinearly from the nearest finer octave, in integers, so a sample
# depends on its position alone and not on the tile or crop that asks for it.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t

from common.memory cimport round_up
from simd cimport *


cdef enum:
    LUMA = 0
    BLUE_CHROMA = 1
    RED_CHROMA = 2
    OCTAVES = 16
    UNIT = 65536  # one pixel, in the fixed point of positions and steps
    SLACK = 128  # bytes that a vector kernel may touch past the end of a row or buffer
    SAMPLE_RUN = 512  # columns resampled with one table

ctypedef struct Plane:
    uint8_t *pixels
    int width
    int height
    Py_ssize_t stride

ctypedef struct Octaves:
    Plane planes[3][OCTAVES]
    int count

# Output pixel (row, column) covers the frame from (y + row * step_y, x + column * step_x), in UNITs, for one step.
ctypedef struct Grid:
    int64_t x
    int64_t y
    int64_t step_x
    int64_t step_y


cdef inline const Octaves *octaves_of(image) except NULL:
    """Borrow the planes of an Image (image.pxi). They last until its next `load`."""
    return <const Octaves *>PyCapsule_GetPointer(image.capsule, "edge_runtime.Octaves")


cdef inline int octave_for(const Octaves *image, int plane, Grid grid) noexcept nogil:
    """The finest octave in which a step is under two pixels across and under four down."""
    cdef int64_t step = max(grid.step_x, grid.step_y >> 1)
    cdef int octave = plane != LUMA
    while octave + 1 < image.count and step >> octave >= 2 * UNIT:
        octave += 1
    return octave


cdef inline int32_t source_position(int64_t start, int64_t step, int index, int octave, int size) noexcept nogil:
    """Where the centre of output `index` falls in an octave, in 64ths of a pixel, clamped to the plane."""
    cdef int64_t position = (((start + index * step + (step >> 1)) >> octave) - UNIT // 2 + 512) >> 10
    return <int32_t>min(max(position, 0), <int64_t>(size - 1) * 64)


cdef inline void sample(
    const Octaves *image, int plane, Grid grid, int width, int height, uint8_t *out, Py_ssize_t stride
) noexcept nogil:
    """Resample one plane, repeating its edges outside the frame. Rows are written whole vectors at a time."""
    cdef int octave = octave_for(image, plane, grid)
    cdef const Plane *source = &image.planes[plane][octave]
    # Eight neighbouring outputs lie within 16 source pixels, so one table lookup fetches their pairs.
    cdef int32_t positions[SAMPLE_RUN]
    cdef int32_t starts[SAMPLE_RUN >> 3]
    cdef uint8_t pairs[2 * SAMPLE_RUN]
    cdef uint8_t weights[2 * SAMPLE_RUN]
    cdef uint8_t lines[2][2 * SAMPLE_RUN + SLACK]
    cdef int run, first, count, left, span, row, group, position
    cdef Py_ssize_t x
    cdef const uint8_t *above
    cdef const uint8_t *line
    cdef uint8_t *target
    cdef vec low, high

    for run in range((width + SAMPLE_RUN - 1) // SAMPLE_RUN):
        first = run * SAMPLE_RUN
        count = round_up(min(width - first, <int>SAMPLE_RUN), LANES)
        for x in range(count):
            positions[x] = source_position(grid.x, grid.step_x, first + x, octave, source.width)
        left = positions[0] >> 6
        span = (positions[min(count, width - first) - 1] >> 6) - left + 2
        for group in range(count // 8):
            position = positions[8 * group] >> 6
            starts[group] = position - left
            for x in range(8 * group, 8 * group + 8):
                pairs[2 * x] = (positions[x] >> 6) - position
                pairs[2 * x + 1] = pairs[2 * x] + 1
                weights[2 * x + 1] = positions[x] & 63
                weights[2 * x] = 64 - (positions[x] & 63)
        for x in range(2 * count // LANES):
            v_store(pairs + x * LANES, v_order_pairs(v_load(pairs + x * LANES)))
            v_store(weights + x * LANES, v_order_pairs(v_load(weights + x * LANES)))

        # Rows are blended one ahead of their use: an unaligned load of bytes just stored would stall.
        for row in range(height + 1):
            if row < height:
                position = source_position(grid.y, grid.step_y, row, octave, source.height)
                above = source.pixels + (position >> 6) * source.stride + left
                blend_rows(above, above + (source.stride if position & 63 else 0), position & 63, span, lines[row & 1])
            if row == 0:
                continue
            line = lines[(row - 1) & 1]
            target = out + (row - 1) * stride + first
            x = 0
            while x < count:
                low = v_lookup(v_load_groups(line, starts + (x >> 3)), v_load(pairs + 2 * x))
                high = v_lookup(v_load_groups(line, starts + (x >> 3) + LANES // 16), v_load(pairs + 2 * x + LANES))
                v_store(target + x, v_blend_pairs(low, high, v_load(weights + 2 * x), v_load(weights + 2 * x + LANES)))
                x += LANES


cdef inline void blend_rows(
    const uint8_t *above, const uint8_t *below, int weight, int count, uint8_t *out
) noexcept nogil:
    cdef Py_ssize_t x = 0
    while x < count:
        v_store(out + x, v_blend(v_load(above + x), v_load(below + x), weight))
        x += LANES
