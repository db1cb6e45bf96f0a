# The engine's operators, over two micro-kernels: a tile of a matrix product, and a tile of a depthwise filter.
#
# Both work on a block of output pixels whose addresses are worked out once, so any kernel size, stride and border takes
# the same path. Loads may run past a pixel's channels; stores never do.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from network.program cimport *
from simd cimport *


cdef enum:
    RUN = LANES >> 1  # channels in a vector of int16
    STEP = 8  # inputs that one turn of the matrix product takes
    # More pixels read the weights less often; fewer keep their inputs in the first-level cache.
    BLOCK_PIXELS = 64
    LONE_RUNS = 4  # of channels that a lone pixel takes at once, to keep enough independent sums going
    DEPTHWISE_PIXELS = 4
    MOST_TAPS = 50  # of a depthwise kernel, rounded up to pairs
    MEAN_PIXELS = 256  # whose sum fits int16

ctypedef struct Block:
    int count  # the arrays repeat the last pixel up to a whole tile
    const uint8_t *sources[BLOCK_PIXELS]  # the top left of each pixel's kernel
    const uint8_t *others[BLOCK_PIXELS]
    uint8_t *outs[BLOCK_PIXELS]


cdef inline void find_block(const Layer *layer, uint8_t *memory, int first, int count, Block *block) noexcept nogil:
    cdef int columns = layer.out.columns // layer.group, row = first // columns, column = first % columns
    cdef int index = 0, length, step, x
    cdef Py_ssize_t out_step = layer.group * layer.out.pixel_bytes
    cdef Py_ssize_t source_step = layer.group * layer.stride * layer.source.pixel_bytes
    cdef const uint8_t *source
    cdef uint8_t *out
    block.count = count
    while index < count:
        length, x = min(count - index, columns - column), column * layer.group
        source = pixel_of(&layer.source, memory, row * layer.stride - layer.padding, x * layer.stride - layer.padding)
        out = pixel_of(&layer.out, memory, row, x)
        for step in range(length):
            block.sources[index + step], block.outs[index + step] = source + step * source_step, out + step * out_step
        if layer.adds:
            for step in range(length):
                block.others[index + step] = pixel_of(
                    &layer.other, memory, row >> layer.upsampling, (column + step) >> layer.upsampling
                )
        index, row, column = index + length, row + 1, 0
    while index % TILE_PIXELS:
        block.sources[index], block.outs[index] = block.sources[count - 1], block.outs[count - 1]
        block.others[index] = block.others[count - 1] if layer.adds else NULL
        index += 1


cdef inline void store_values(
    const Layer *layer, const Block *block, int pixel, int pixels, int channel, vec *sums
) noexcept nogil:
    """Turn some pixels' int16 sums for one run of channels into values, and store them."""
    cdef vec slope, other, multiplier = v_load(layer.multiplier + channel), zero_point = v_load(layer.zero_point + channel)
    cdef int index
    if layer.activation == HARD_SWISH:
        slope = v_load(layer.slope + channel)
        for index in range(pixels):
            sums[index] = v_scale_i16(sums[index], v_ramp(v_scale_i16(sums[index], slope)))
    elif layer.activation == HARD_SIGMOID:
        slope = v_load(layer.slope + channel)
        for index in range(pixels):
            sums[index] = v_ramp(v_scale_i16(sums[index], slope))
    elif layer.adds:
        slope = v_load(layer.slope + channel)
        for index in range(pixels):
            other = v_shift_left16(v_load_widened(block.others[pixel + index] + channel), 8)
            sums[index] = v_add_saturated_i16(sums[index], v_scale_i16(other, slope))
    for index in range(pixels):
        sums[index] = v_add_saturated_i16(v_scale_i16(sums[index], multiplier), zero_point)
    cdef int left = layer.channels * layer.group - channel
    if left >= RUN:
        for index in range(pixels):
            v_store_narrowed(block.outs[pixel + index] + channel, sums[index], RUN)
    else:
        for index in range(pixels):
            v_store_narrowed(block.outs[pixel + index] + channel, sums[index], left)


cdef inline void store_products(
    const Layer *layer, const Block *block, int pixel, int pixels, int channel, const vec *sums
) noexcept nogil:
    """Store some pixels' two vectors of int32 sums each: as values, or whole from an output layer."""
    cdef vec low_shift = v_load(layer.shift + channel), high_shift = v_load(layer.shift + channel + RUN // 2)
    cdef vec narrow[TILE_PIXELS]
    cdef int index
    if layer.operation == OUTPUT:
        for index in range(pixels):
            v_store(block.outs[pixel + index] + 4 * channel, v_shift_each_i32(sums[2 * index], low_shift))
            v_store(block.outs[pixel + index] + 4 * channel + LANES, v_shift_each_i32(sums[2 * index + 1], high_shift))
        return
    for index in range(pixels):
        narrow[index] = v_narrow_i16(
            v_shift_each_i32(sums[2 * index], low_shift), v_shift_each_i32(sums[2 * index + 1], high_shift)
        )
    store_values(layer, block, pixel, pixels, channel, narrow)


cdef inline int row_steps(const Layer *layer) noexcept nogil:
    """A row of a kernel is contiguous in the source. Its weights are padded with zeros to whole steps."""
    return (layer.kernel_columns * layer.source.pixel_bytes + STEP - 1) // STEP


cdef inline void multiply_step(
    const uint8_t **sources, Py_ssize_t at, int first, int pixels, const int8_t *weights, int runs, Py_ssize_t run_bytes,
    bint is_whole, vec *sums
) noexcept nogil:
    """Add the products of two quads: `first` from `at`, and the next."""
    cdef const int8_t *own
    cdef const uint8_t *source
    cdef int index, quad
    for quad in range(2):
        for index in range(pixels * runs):
            source, own = sources[index % pixels] + at, weights + index // pixels * run_bytes + 2 * (first + quad) * LANES
            sums[2 * index] = v_dot_quad(sums[2 * index], source, first + quad, v_load(own))
            if is_whole:
                sums[2 * index + 1] = v_dot_quad(sums[2 * index + 1], source, first + quad, v_load(own + LANES))


cdef inline void multiply_tile(
    const Layer *layer, const uint8_t **sources, int pixels, int channel, int runs, int run_step, bint is_whole, vec *sums
) noexcept nogil:
    """Sum for several pixels and one run of channels, or for one pixel and several runs, `run_step` runs apart.

    Unless `is_whole`, only the first half of a run is summed. Weights are packed as
    [runs][kernel rows][quads of inputs][RUN][4].
    """
    cdef Py_ssize_t steps = row_steps(layer), run_bytes = layer.kernel_rows * steps * STEP * RUN
    cdef Py_ssize_t row, at, stop
    cdef const int8_t *weights = layer.weights + channel // RUN * run_bytes
    cdef int index, half
    for index in range(pixels * runs):
        for half in range(2):
            sums[2 * index + half] = v_load(layer.bias + channel + index // pixels * run_step * RUN + half * (RUN // 2))
    for row in range(layer.kernel_rows):
        at = row * layer.source.row_bytes
        stop = at + steps * STEP
        while QUADS_LOADED == 4 and stop - at > STEP:
            multiply_step(sources, at, 0, pixels, weights, runs, run_step * run_bytes, is_whole, sums)
            multiply_step(sources, at, 2, pixels, weights, runs, run_step * run_bytes, is_whole, sums)
            weights += 8 * LANES
            at += 2 * STEP
        while QUADS_LOADED == 2 or at != stop:
            multiply_step(sources, at, 0, pixels, weights, runs, run_step * run_bytes, is_whole, sums)
            weights += 4 * LANES
            at += STEP
            if QUADS_LOADED == 4 or at == stop:
                break


cdef inline void convolve_block(const Layer *layer, Block *block) noexcept nogil:
    cdef vec sums[2 * TILE_PIXELS]
    cdef int channel = 0, pixel, run, runs
    # A tile costs about as much as three lone pixels.
    cdef int tiled = block.count if block.count % TILE_PIXELS > 2 else block.count // TILE_PIXELS * TILE_PIXELS
    while channel < layer.channels:
        pixel = 0
        while pixel < tiled:
            if RUN > 8 and layer.channels - channel <= RUN // 2:  # channels come in eights
                multiply_tile(layer, block.sources + pixel, TILE_PIXELS, channel, 1, 0, False, sums)
            else:
                multiply_tile(layer, block.sources + pixel, TILE_PIXELS, channel, 1, 0, True, sums)
            store_products(layer, block, pixel, TILE_PIXELS, channel, sums)
            pixel += TILE_PIXELS
        channel += RUN
    cdef vec lone[2 * LONE_RUNS]
    cdef vec results[2 * LONE_RUNS]
    for pixel in range(tiled, block.count):
        channel = 0
        while channel < layer.channels:
            runs = LONE_RUNS if layer.channels - channel > (LONE_RUNS - 1) * RUN else 1
            multiply_tile(layer, block.sources + pixel, 1, channel, LONE_RUNS, runs > 1, True, lone)
            for run in range(2 * LONE_RUNS):
                results[run] = lone[run]
            for run in range(runs):
                store_products(layer, block, pixel, 1, channel + run * RUN, results + 2 * run)
            channel += runs * RUN


cdef inline void filter_block(const Layer *layer, const Block *block) noexcept nogil:
    """A depthwise convolution, two taps at a time. Sums may wrap on the way: the weights keep the total within int16.

    Weights are packed as [channels / LANES][pairs of taps][2][LANES].
    """
    cdef Py_ssize_t taps[MOST_TAPS]
    cdef int count = layer.kernel_rows * layer.kernel_columns, pairs = (count + 1) // 2
    cdef int channel = 0, pixel, pair, index
    cdef vec sums[DEPTHWISE_PIXELS][2]
    cdef vec halves[2][DEPTHWISE_PIXELS]
    cdef vec early, late
    cdef const int8_t *weights
    cdef const uint8_t *source
    for pixel in range(layer.kernel_rows):
        for index in range(layer.kernel_columns):
            taps[pixel * layer.kernel_columns + index] = pixel * layer.source.row_bytes + index * layer.source.pixel_bytes
    taps[count] = 0
    while channel < layer.channels:
        pixel = 0
        while pixel < block.count:
            weights = layer.weights + <Py_ssize_t>channel * 2 * pairs
            for index in range(DEPTHWISE_PIXELS):
                sums[index][0] = sums[index][1] = v_splat16(0)
            for pair in range(pairs):
                early, late = v_load(weights), v_load(weights + LANES)
                for index in range(DEPTHWISE_PIXELS):
                    source = block.sources[pixel + index] + channel
                    v_add_products(
                        sums[index], v_load(source + taps[2 * pair]), v_load(source + taps[2 * pair + 1]), early, late
                    )
                weights += 2 * LANES
            early, late = v_load(layer.offset + channel), v_load(layer.offset + channel + RUN)
            for index in range(DEPTHWISE_PIXELS):
                v_order_products(sums[index])
                halves[0][index], halves[1][index] = v_add16(sums[index][0], early), v_add16(sums[index][1], late)
            store_values(layer, block, pixel, DEPTHWISE_PIXELS, channel, halves[0])
            if channel + RUN < layer.channels * layer.group:
                store_values(layer, block, pixel, DEPTHWISE_PIXELS, channel + RUN, halves[1])
            pixel += DEPTHWISE_PIXELS
        channel += LANES


cdef inline void gate_block(const Layer *layer, const Block *block, const uint8_t *gates) noexcept nogil:
    """Multiply each channel by its gate, the one pixel of `other`."""
    cdef int channel = 0, pixel, index
    cdef vec values[DEPTHWISE_PIXELS]
    cdef vec gate, offset
    while channel < layer.channels:
        gate, offset = v_shift_left16(v_load_widened(gates + channel), 8), v_load(layer.offset + channel)
        pixel = 0
        while pixel < block.count:
            for index in range(DEPTHWISE_PIXELS):
                values[index] = v_shift_left16(v_load_widened(block.sources[pixel + index] + channel), 8)
                values[index] = v_scale_i16(v_add16(values[index], offset), gate)
            store_values(layer, block, pixel, DEPTHWISE_PIXELS, channel, values)
            pixel += DEPTHWISE_PIXELS
        channel += RUN


cdef inline void take_means(const Layer *layer, const Block *block, uint8_t *memory) noexcept nogil:
    """Average each channel over the whole map, in 256ths."""
    cdef int32_t totals[RUN]
    cdef int16_t lanes[RUN]
    cdef const Map *source = &layer.source
    cdef int64_t reciprocal = (<int64_t>1 << 40) // (source.rows * source.columns)
    cdef int channel = 0, row, column, index, pending
    cdef vec sums
    while channel < layer.channels:
        memset(totals, 0, sizeof(totals))
        sums, pending = v_splat16(0), 0
        for row in range(source.rows):
            for column in range(source.columns):
                sums = v_add16(sums, v_load_widened(pixel_of(source, memory, row, column) + channel))
                pending += 1
                if pending == MEAN_PIXELS:
                    add_lanes(totals, sums)
                    sums, pending = v_splat16(0), 0
        add_lanes(totals, sums)
        for index in range(RUN):
            lanes[index] = <int16_t>((totals[index] * reciprocal + (<int64_t>1 << 31)) >> 32)
        sums = v_add16(v_load(lanes), v_load(layer.offset + channel))
        store_values(layer, block, 0, 1, channel, &sums)
        channel += RUN


cdef inline void add_lanes(int32_t *totals, vec sums) noexcept nogil:
    cdef int16_t lanes[RUN]
    cdef int index
    v_store(lanes, sums)
    for index in range(RUN):
        totals[index] += lanes[index]


cdef inline void fill_border(const Layer *layer, uint8_t *memory) noexcept nogil:
    cdef const Map *out = &layer.out
    cdef uint8_t *top = pixel_of(out, memory, -out.border, -out.border)
    cdef Py_ssize_t filled = layer.channels, length
    cdef int index
    for index in range(layer.channels):
        top[index] = layer.zero_point[index]
    while filled < out.row_bytes:
        length = min(filled, out.row_bytes - filled)
        memcpy(top + filled, top, length)
        filled += length
    for index in range(out.rows):
        memcpy(pixel_of(out, memory, index, -out.border), top, out.border * out.pixel_bytes)
        memcpy(pixel_of(out, memory, index, out.columns), top, out.border * out.pixel_bytes)
    for index in range(out.border):
        memcpy(pixel_of(out, memory, out.rows + index, -out.border), top, out.row_bytes)
        if index:
            memcpy(top + index * out.row_bytes, top, out.row_bytes)


cdef inline void run_layer(const Layer *layer, uint8_t *memory, int part, int parts) noexcept nogil:
    cdef int pixels = layer.out.rows * layer.out.columns // layer.group, tiles = (pixels + TILE_PIXELS - 1) // TILE_PIXELS
    cdef int first = tiles * part // parts * TILE_PIXELS, stop = min(tiles * (part + 1) // parts * TILE_PIXELS, pixels)
    cdef Block block
    if part == 0 and layer.out.border:
        fill_border(layer, memory)
    while first < stop and layer.operation != INPUT:
        find_block(layer, memory, first, min(stop - first, <int>BLOCK_PIXELS), &block)
        if layer.operation == DEPTHWISE:
            filter_block(layer, &block)
        elif layer.operation == GATE:
            gate_block(layer, &block, memory + layer.other.start)
        elif layer.operation == MEAN:
            take_means(layer, &block, memory)
        else:
            convolve_block(layer, &block)
        first += BLOCK_PIXELS
