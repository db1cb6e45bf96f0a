# The verifier: integer convolutions over one box's channels, stored by row, column and channel.
#
# A row of a kernel is then contiguous in the input. Four of its bytes at a time are multiplied by the weights of
# 32 outputs, which are packed in the order in which they are read.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from boost.channels cimport channel_memory, crop_channels, seven_bits
from boxes.geometry cimport Box
from image.octaves cimport Octaves
from simd cimport *


cdef enum:
    MOST_LAYERS = 8
    OUTPUT_RUN = 32  # outputs are padded to a multiple of this
    LARGEST_MOVE = 3072  # of an edge, in 8192ths of the box's side; under a half, so a box never turns over

ctypedef struct Convolution:
    const int8_t *weights  # [outputs / LANES][kernel rows][quads][LANES][4]
    const int32_t *bias
    int outputs
    int kernel_rows
    int quads  # groups of four inputs in a kernel row
    int input_row  # bytes from one input row to the next
    int step_x  # bytes from one output's inputs to the next one's
    int step_y
    int columns  # of the output
    int rows
    int shift

ctypedef struct Verifier:
    Convolution layers[MOST_LAYERS]
    int depth
    int columns  # as in model.boost.Verifier
    int rows
    int margin
    int classes
    int activation_bytes  # enough for any layer's input or output


cdef inline void convolve(const Convolution *layer, const uint8_t *source, uint8_t *out, bint is_last) noexcept nogil:
    """Write bytes 0..127, or int32 from the last layer."""
    cdef vec sums[4]
    cdef vec inputs
    cdef const int8_t *weights
    cdef const uint8_t *patch
    cdef Py_ssize_t row, column, run, kernel_row, quad, part
    for row in range(layer.rows):
        for column in range(layer.columns):
            weights = layer.weights
            for run in range(layer.outputs // LANES):
                for part in range(4):
                    sums[part] = v_load(layer.bias + run * LANES + part * (LANES // 4))
                patch = source + row * layer.step_y + column * layer.step_x
                for kernel_row in range(layer.kernel_rows):
                    for quad in range(layer.quads):
                        inputs = v_load_quad(patch + 4 * quad)
                        for part in range(4):
                            sums[part] = v_dot_quads(sums[part], inputs, v_load(weights + part * LANES))
                        weights += 4 * LANES
                    patch += layer.input_row
                for part in range(4):
                    sums[part] = v_shift_right_i32(sums[part], layer.shift)
                if is_last:
                    for part in range(4):
                        v_store(out + part * LANES, sums[part])
                    out += 4 * LANES
                else:
                    v_store(out, seven_bits(v_narrow_i16(sums[0], sums[1]), v_narrow_i16(sums[2], sums[3])))
                    out += LANES


cdef inline Py_ssize_t verifier_memory(const Verifier *network) noexcept nogil:
    cdef int extra = 2 * network.margin
    return 2 * network.activation_bytes + channel_memory(network.columns + extra, network.rows + extra)


cdef inline const int32_t *verify_box(
    const Verifier *network, const Octaves *image, Box box, uint8_t *memory
) noexcept nogil:
    """Return the network's outputs for one box. They lie in `memory`."""
    cdef uint8_t *source = memory
    cdef uint8_t *out = memory + network.activation_bytes
    cdef int index
    crop_channels(image, box, network.columns, network.rows, network.margin, out + network.activation_bytes, source)
    for index in range(network.depth):
        convolve(&network.layers[index], source, out, index == network.depth - 1)
        source, out = out, source
    return <const int32_t *>source


cdef inline int32_t moved_edge(int32_t edge, int32_t move, int32_t side) noexcept nogil:
    return edge + <int32_t>((<int64_t>min(max(move, -LARGEST_MOVE), <int>LARGEST_MOVE) * side + 4096) >> 13)


cdef inline Box moved_box(Box box, const int32_t *moves) noexcept nogil:
    cdef int32_t width = box.right - box.left, height = box.bottom - box.top
    return Box(
        moved_edge(box.left, moves[0], width),
        moved_edge(box.top, moves[1], height),
        moved_edge(box.right, moves[2], width),
        moved_edge(box.bottom, moves[3], height),
    )
