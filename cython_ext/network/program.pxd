# A graph of integer layers, planned for one size of input. graph.pyx makes these; any module can run one.
#
# Maps hold values 0..127 by row, column and channel. A program only says where they lie in a block of memory, so threads
# can share it, each with a block of its own or all on the same one.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t


cdef enum:  # in the order of model.operations.OPERATIONS
    INPUT
    CONVOLUTION
    DEPTHWISE
    MEAN
    GATE
    OUTPUT

cdef enum:  # in the order of model.operations.ACTIVATIONS
    LINEAR
    RELU
    HARD_SWISH
    HARD_SIGMOID

ctypedef struct Map:
    Py_ssize_t start  # of the first pixel inside the border
    Py_ssize_t row_bytes
    int pixel_bytes
    int columns
    int rows
    int border  # pixels on each side that hold each channel's zero point, so that no kernel tests for edges

ctypedef struct Layer:
    int operation
    int activation
    int channels
    int kernel_rows
    int kernel_columns
    int stride
    int padding
    int group  # neighbouring pixels that a depthwise layer of few channels takes as one, to fill its vectors
    bint adds  # whether `other` is added to the result
    int upsampling  # 1 where `other` is half the size
    Map source
    Map other
    Map out
    const int8_t *weights
    # By channel. network/lowering.py says how they turn a sum into a value.
    const int32_t *bias
    const int32_t *shift
    const int16_t *offset
    const int16_t *slope
    const int16_t *multiplier
    const int16_t *zero_point

ctypedef struct Program:
    const Layer *layers  # the first is the input, whose pixels the caller writes
    int count
    Py_ssize_t memory_bytes
    # Computes one of `parts` even ranges of a layer's pixels, on the back end that made the program.
    void (*run)(const Layer *layer, uint8_t *memory, int part, int parts) noexcept nogil


cdef inline const Program *program_of(plan) except NULL:
    """Borrow the program of a Plan (graph.pyx), which the caller keeps alive."""
    return <const Program *>PyCapsule_GetPointer(plan.capsule, "edge_runtime.Program")


cdef inline uint8_t *pixel_of(const Map *layout, uint8_t *memory, int row, int column) noexcept nogil:
    return memory + layout.start + row * layout.row_bytes + <Py_ssize_t>column * layout.pixel_bytes
