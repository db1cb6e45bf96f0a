# The verifier: one box's channels go through a small network on the int8 engine, which scores it and moves its edges.

from libc.stdint cimport int32_t, int64_t, uint8_t

from boost.channels cimport channel_memory, crop_channels
from boxes.geometry cimport Box
from image.octaves cimport Octaves
from network.program cimport Program


cdef enum:
    LARGEST_MOVE = 3072  # of an edge, in 8192ths of the box's side; under a half, so a box never turns over

ctypedef struct Verifier:
    const Program *program
    int columns  # as in model.boost.Verifier
    int rows
    int margin
    int classes


cdef inline Py_ssize_t verifier_memory(const Verifier *network) noexcept nogil:
    cdef int extra = 2 * network.margin
    return network.program.memory_bytes + channel_memory(network.columns + extra, network.rows + extra)


cdef inline const int32_t *verify_box(
    const Verifier *network, const Octaves *image, Box box, uint8_t *memory
) noexcept nogil:
    """Return the network's outputs for one box. They lie in `memory`."""
    cdef const Program *program = network.program
    cdef uint8_t *channels = memory + program.layers[0].out.start
    cdef int index
    crop_channels(image, box, network.columns, network.rows, network.margin, memory + program.memory_bytes, channels)
    for index in range(1, program.count):
        program.run(&program.layers[index], memory, 0, 1)
    return <const int32_t *>(memory + program.layers[program.count - 1].out.start)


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
