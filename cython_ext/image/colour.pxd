# Turns a caller's frame into the octaves of octaves.pxd, a band of rows at a time so that they stay in cache.

from libc.stdint cimport int16_t, uint8_t
from libc.string cimport memcpy, memset

from image.octaves cimport BLUE_CHROMA, LUMA, RED_CHROMA, Octaves, Plane
from simd cimport *


cdef enum:
    BAND_OCTAVES = 5  # a band is 2 ** 5 rows, so it makes its own part of octaves 0 to 5
    PREFETCHED_ROWS = 4  # ahead: more hide slower memory, and hold more of the cache
    COPY_RUN = 8 * LANES  # pixels of an awkwardly laid out row that are gathered at once

ctypedef struct PixelLayout:
    const uint8_t *pixels
    Py_ssize_t row_step
    Py_ssize_t pixel_step
    Py_ssize_t channel_step

ctypedef struct Conversion:
    PixelLayout views[3]  # the first alone for BGR and grey
    int channels  # 3 for BGR, 1 for grey, 0 for YUV420
    bint full_range
    bint bt709
    Octaves *image


cdef inline void convert_pixels(
    const uint8_t *above, const uint8_t *below, bint padded, uint8_t *luma, Py_ssize_t stride, vec *sums
) noexcept nogil:
    """Write two vectors of Y, and return their 2x2 sums of Y, B - Y and R - Y."""
    cdef vec top[3]
    cdef vec bottom[3]
    if padded:
        v_load_three_of_four(above, top)
        v_load_three_of_four(below, bottom)
    else:
        v_load_triples(above, top)
        v_load_triples(below, bottom)
    cdef vec top_luma = v_mix(top[0], top[1], top[2], 15, 75, 38)
    cdef vec bottom_luma = v_mix(bottom[0], bottom[1], bottom[2], 15, 75, 38)
    v_store(luma, top_luma)
    v_store(luma + stride, bottom_luma)
    sums[0] = v_add16(v_sum_pairs(top_luma), v_sum_pairs(bottom_luma))
    sums[1] = v_sub16(v_add16(v_sum_pairs(top[0]), v_sum_pairs(bottom[0])), sums[0])
    sums[2] = v_sub16(v_add16(v_sum_pairs(top[2]), v_sum_pairs(bottom[2])), sums[0])


cdef inline void convert_run(
    const uint8_t *above, const uint8_t *below, int pixel_step, Octaves *image, int y, int start, int stop
) noexcept nogil:
    """Convert columns start..stop of rows y and y + 1, two vectors at a time. `above` points at column `start`."""
    cdef Py_ssize_t stride = image.planes[LUMA][0].stride, half_row = (y >> 1) * image.planes[LUMA][1].stride
    cdef uint8_t *luma = image.planes[LUMA][0].pixels + y * stride
    cdef uint8_t *half = image.planes[LUMA][1].pixels + half_row
    cdef uint8_t *blue = image.planes[BLUE_CHROMA][1].pixels + half_row
    cdef uint8_t *red = image.planes[RED_CHROMA][1].pixels + half_row
    cdef vec early[3]
    cdef vec late[3]
    cdef Py_ssize_t ahead = LANES * pixel_step
    cdef Py_ssize_t line, later = PREFETCHED_ROWS * (below - above)
    while start < stop:
        for line in range(0, 2 * ahead, 64):  # a new frame is not in the cache, and the CPU loses track at each page
            prefetch(above + later + line)
            prefetch(below + later + line)
        convert_pixels(above, below, pixel_step == 4, luma + start, stride, early)
        convert_pixels(above + ahead, below + ahead, pixel_step == 4, luma + start + LANES, stride, late)
        # A quarter of 1, 0.564 and 0.713, in 15 bits.
        v_store(half + (start >> 1), scaled_bytes(early[0], late[0], 8192, 0))
        v_store(blue + (start >> 1), scaled_bytes(early[1], late[1], 4623, 128))
        v_store(red + (start >> 1), scaled_bytes(early[2], late[2], 5843, 128))
        above += 2 * ahead
        below += 2 * ahead
        start += 2 * LANES


cdef inline vec scaled_bytes(vec early, vec late, int scale, int offset) noexcept nogil:
    return v_narrow_u8(
        v_add16(v_scale_i16(early, v_splat16(scale)), v_splat16(offset)),
        v_add16(v_scale_i16(late, v_splat16(scale)), v_splat16(offset)),
    )


cdef inline void gather_pixels(const PixelLayout *view, const uint8_t *row, int count, uint8_t *out) noexcept nogil:
    """Copy `count` pixels as plain BGR, and the last one again for the 2x2 sums of an odd width."""
    cdef int x, channel
    if view.pixel_step == 3 and view.channel_step == 1:
        memcpy(out, row, 3 * count)
    else:
        for x in range(count):
            for channel in range(3):
                out[3 * x + channel] = row[x * view.pixel_step + channel * view.channel_step]
    memcpy(out + 3 * count, out + 3 * count - 3, 3)


cdef inline void convert_bgr_rows(const PixelLayout *view, Octaves *image, int y) noexcept nogil:
    cdef int width = image.planes[LUMA][0].width, height = image.planes[LUMA][0].height
    cdef const uint8_t *above = view.pixels + y * view.row_step
    cdef const uint8_t *below = above + (view.row_step if y + 1 < height else 0)
    cdef uint8_t gathered[2][3 * COPY_RUN + 3]
    cdef int count, x = 0
    # The last pixel is always gathered: a vector load of it could pass the end of the caller's memory.
    if view.channel_step == 1 and view.pixel_step == 3:
        x = (width - 1) // (2 * LANES) * (2 * LANES)
        convert_run(above, below, 3, image, y, 0, x)
    elif view.channel_step == 1 and view.pixel_step == 4:
        x = (width - 1) // (2 * LANES) * (2 * LANES)
        convert_run(above, below, 4, image, y, 0, x)
    while x < width:
        count = min(width - x, <int>COPY_RUN)
        gather_pixels(view, above + x * view.pixel_step, count, gathered[0])
        gather_pixels(view, below + x * view.pixel_step, count, gathered[1])
        convert_run(gathered[0], gathered[1], 3, image, y, x, x + count)
        x += count


cdef inline void copy_rows(
    const PixelLayout *view, const Plane *plane, int top, int bottom, int centre, int gain
) noexcept nogil:
    """Copy rows of one plane, stretching a limited range about `centre` by 1 + gain / 2 ** 15."""
    cdef const uint8_t *source
    cdef uint8_t *row
    cdef int x, y, width = plane.width
    cdef vec values, low, high
    for y in range(top, min(bottom, plane.height)):
        source = view.pixels + y * view.row_step
        row = plane.pixels + y * plane.stride
        if view.pixel_step == 1:
            memcpy(row, source, width)
        else:
            for x in range(width):
                row[x] = source[x * view.pixel_step]
        x = 0
        while gain and x < width:
            values = v_xor(v_load(row + x), v_splat8(128))
            low, high = v_widen_low_i8(values), v_widen_high_i8(values)
            v_store(row + x, v_narrow_u8(stretched(low, centre, gain), stretched(high, centre, gain)))
            x += LANES


cdef inline vec stretched(vec about_128, int centre, int gain) noexcept nogil:
    """Black (centre 16) goes to 0; neutral chroma (centre 128) stays."""
    cdef vec offset = v_add16(about_128, v_splat16(128 - centre))
    return v_add16(v_add16(offset, v_scale_i16(offset, v_splat16(gain))), v_splat16(centre & 128))


cdef inline void halve_rows(const Plane *fine, const Plane *coarse, int top, int bottom) noexcept nogil:
    """Fill rows top..bottom of `coarse` with rounded 2x2 means, repeating an odd last row or column."""
    cdef uint8_t *above
    cdef uint8_t *below
    cdef uint8_t *out
    cdef int x, y, width = fine.width
    cdef vec early, late
    for y in range(top, min(bottom, coarse.height)):
        above = fine.pixels + 2 * y * fine.stride
        below = above + (fine.stride if 2 * y + 1 < fine.height else 0)
        out = coarse.pixels + y * coarse.stride
        x = 0
        while x < width:
            early = v_add16(v_sum_pairs(v_load(above + x)), v_sum_pairs(v_load(below + x)))
            late = v_add16(v_sum_pairs(v_load(above + x + LANES)), v_sum_pairs(v_load(below + x + LANES)))
            v_store(out + (x >> 1), scaled_bytes(early, late, 8192, 0))
            x += 2 * LANES
        if width & 1:
            out[width >> 1] = (above[width - 1] + below[width - 1] + 1) >> 1


cdef inline uint8_t clamped(int16_t value) noexcept nogil:
    return <uint8_t>min(max(value, <int16_t>0), <int16_t>255)


cdef inline void bt709_to_bt601(const Octaves *image, int row) noexcept nogil:
    """Change the matrix of one chroma row and its two luma rows, in 256ths. The compiler vectorises these loops."""
    cdef const Plane *luma = &image.planes[LUMA][0]
    cdef const Plane *chroma = &image.planes[BLUE_CHROMA][1]
    cdef int16_t shifts[2 * COPY_RUN]
    cdef int16_t cb, cr
    cdef uint8_t *blue
    cdef uint8_t *red
    cdef uint8_t *line
    cdef Py_ssize_t x, count, first = 0
    cdef int y
    while first < chroma.width:
        count = min(chroma.width - first, <Py_ssize_t>COPY_RUN)
        blue = chroma.pixels + row * chroma.stride + first
        red = image.planes[RED_CHROMA][1].pixels + row * chroma.stride + first
        for x in range(count):
            cb, cr = blue[x] - 128, red[x] - 128
            shifts[2 * x] = shifts[2 * x + 1] = <int16_t>(26 * cb + 50 * cr + 128) >> 8
            blue[x] = clamped(128 + cb + (<int16_t>(128 - 3 * cb - 28 * cr) >> 8))
            red[x] = clamped(128 + cr + (<int16_t>(128 - 19 * cb - 4 * cr) >> 8))
        count = min(2 * count, luma.width - 2 * first)
        for y in range(2 * row, min(2 * row + 2, luma.height)):
            line = luma.pixels + y * luma.stride + 2 * first
            for x in range(count):
                line[x] = clamped(line[x] + shifts[x])
        first += COPY_RUN


cdef inline int band_count(const Octaves *image) noexcept nogil:
    return (image.planes[LUMA][0].height + (1 << BAND_OCTAVES) - 1) >> BAND_OCTAVES


cdef inline void convert_band(const Conversion *frame, int band) noexcept nogil:
    """Fill one band's rows in the finer octaves. Bands are independent."""
    cdef Octaves *image = frame.image
    cdef int top = band << BAND_OCTAVES, bottom = (band + 1) << BAND_OCTAVES
    cdef int plane, octave, y
    cdef const Plane *chroma
    if frame.channels == 3:
        for y in range(top, min(bottom, image.planes[LUMA][0].height), 2):
            convert_bgr_rows(&frame.views[0], image, y)
    else:
        # 255 / 219 - 1 for Y and 255 / 224 - 1 for chroma, in 15 bits.
        copy_rows(&frame.views[0], &image.planes[LUMA][0], top, bottom, 16, 0 if frame.full_range else 5387)
        for plane in range(BLUE_CHROMA, 3):
            chroma = &image.planes[plane][1]
            if frame.channels == 0:
                copy_rows(&frame.views[plane], chroma, top >> 1, bottom >> 1, 128, 0 if frame.full_range else 4535)
            else:
                y = min(bottom >> 1, chroma.height) - (top >> 1)
                memset(chroma.pixels + (top >> 1) * chroma.stride, 128, y * chroma.stride)
        if frame.bt709:
            for y in range(top >> 1, min(bottom >> 1, chroma.height)):
                bt709_to_bt601(image, y)
        halve_rows(&image.planes[LUMA][0], &image.planes[LUMA][1], top >> 1, bottom >> 1)
    for octave in range(2, min(image.count, BAND_OCTAVES + 1)):
        for plane in range(3):
            halve_rows(&image.planes[plane][octave - 1], &image.planes[plane][octave], top >> octave, bottom >> octave)


cdef inline void finish_octaves(Octaves *image) noexcept nogil:
    """Fill the coarse octaves, once every band is done."""
    cdef int plane, octave
    for octave in range(BAND_OCTAVES + 1, image.count):
        for plane in range(3):
            halve_rows(&image.planes[plane][octave - 1], &image.planes[plane][octave], 0, image.planes[0][0].height)
