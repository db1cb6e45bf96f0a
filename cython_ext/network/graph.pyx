# cython: infer_types=False
"""The int8 engine: packs a graph's weights for this back end, and plans its memory for a size of input.

It is a module of its own so that it alone is built for the back ends with dot products.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t

from common.memory cimport address_of, round_up
from network.layers cimport RUN, STEP, run_layer
from network.program cimport *
from simd cimport *

import numpy as np

include "common/buffer.pxi"


cdef enum:
    SLACK = 128  # bytes that a load may reach past the end of a map


cdef object aligned(array):
    """Return a flat copy that starts on a cache line."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    copy = memory[-<Py_ssize_t>address_of(memory) & 63 :][: array.nbytes].view(array.dtype)
    copy.reshape(array.shape)[...] = array
    return copy


cdef object pack_products(weights):
    outputs, rows = weights.shape[:2]
    inputs = weights[0, 0].size
    padded = np.zeros((round_up(outputs, RUN), rows, round_up(inputs, STEP)), np.int8)
    padded[:outputs, :, :inputs] = weights.reshape(outputs, rows, inputs)
    quads = padded.view(np.int32).reshape(len(padded) // RUN, RUN, -1)
    packed = aligned(quads.transpose(0, 2, 1))
    cdef int8_t *start = <int8_t *>address_of(packed)
    cdef Py_ssize_t index
    for index in range(<Py_ssize_t>packed.nbytes // LANES):
        v_store(start + index * LANES, v_order_quads(v_load(start + index * LANES)))
    return packed


cdef object pack_depthwise(weights):
    """The channels repeat to fill the last vector, which serves a group of pixels."""
    channels, taps = round_up(len(weights), LANES), weights[0].size
    padded = np.zeros((channels, round_up(taps, 2)), np.int8)
    padded[:, :taps] = np.resize(weights, (channels, taps))
    packed = aligned(padded.reshape(len(padded) // LANES, LANES, -1).transpose(0, 2, 1))
    cdef int8_t *start = <int8_t *>address_of(packed)
    cdef vec pair[2]
    cdef Py_ssize_t index
    for index in range(<Py_ssize_t>packed.nbytes // (2 * LANES)):
        pair[0], pair[1] = v_load(start), v_load(start + LANES)
        v_order_factors(pair)
        v_store(start, pair[0])
        v_store(start + LANES, pair[1])
        start += 2 * LANES
    return packed


@cython.final
cdef class Graph:
    """Layers (network/lowering.py) as the kernels read them. It never changes, so threads share it."""

    cdef Buffer layers
    cdef list specs
    cdef list packed  # the arrays that `layers` points into
    cdef list slots  # by layer: maps in one slot are never needed at the same time, and share memory

    def __init__(self, specs, kept=()):
        """Take checked layers. The maps of output layers, and of those in `kept`, last to the end of a run."""
        self.specs, self.packed, self.slots, self.layers = list(specs), [], [], Buffer()
        cdef Layer *layers = <Layer *>self.layers.reserve(len(self.specs) * sizeof(Layer))
        last_use = {}
        for index, spec in enumerate(self.specs):
            self.pack(spec, layers + <Py_ssize_t>index)
            last_use[index] = last_use[spec.source] = last_use[spec.other] = index
            if spec.padding:
                layers[spec.source].out.border = max(layers[spec.source].out.border, spec.padding)
        last_use.update((index, len(specs)) for index, spec in enumerate(specs) if spec.operation == OUTPUT or index in kept)
        busy_until = []
        for index in range(len(self.specs)):
            slot = min([slot for slot, until in enumerate(busy_until) if until < index], default=len(busy_until))
            busy_until[slot : slot + 1] = [last_use[index]]
            self.slots.append(slot)

    cdef int pack(self, spec, Layer *layer) except -1:
        layer.operation, layer.activation, layer.channels = spec.operation, spec.activation, spec.channels
        layer.stride, layer.padding, layer.out.border = spec.stride, spec.padding, 0
        layer.adds = spec.operation == CONVOLUTION and spec.other >= 0
        layer.kernel_rows = layer.kernel_columns = 1
        layer.weights = NULL
        if spec.operation in (CONVOLUTION, DEPTHWISE, OUTPUT):
            layer.kernel_rows, layer.kernel_columns = spec.weights.shape[1:3]
            weights = pack_depthwise(spec.weights) if spec.operation == DEPTHWISE else pack_products(spec.weights)
            self.packed.append(weights)
            layer.weights = <const int8_t *>address_of(weights)
        cdef int width = round_up(layer.channels, LANES)
        wide, narrow = np.zeros((2, width), np.int32), np.zeros((4, width), np.int16)
        wide[0, : layer.channels], wide[1, : layer.channels] = spec.bias, -np.asarray(spec.shift)
        narrow[0] = wide[0]
        for row, values in enumerate((spec.slope, spec.multiplier, spec.zero_point), 1):
            narrow[row, : layer.channels] = values
        if LANES % layer.channels == 0:
            narrow = np.tile(narrow[:, : layer.channels], LANES // layer.channels)
        wide, narrow = aligned(wide), aligned(narrow)
        self.packed += [wide, narrow]
        layer.bias, layer.offset = <const int32_t *>address_of(wide), <const int16_t *>address_of(narrow)
        layer.shift = layer.bias + width
        layer.slope, layer.multiplier = layer.offset + width, layer.offset + 2 * width
        layer.zero_point = layer.offset + 3 * width
        return 0

    def plan(self, int columns, int rows):
        """Return the Plan for an input of this size."""
        return Plan(self, columns, rows)


@cython.final
cdef class Plan:
    """Where each map of a graph lies for one size of input."""

    cdef Graph graph
    cdef Buffer layers
    cdef Program program

    def __init__(self, Graph graph not None, int columns, int rows):
        if not (0 < columns <= 4096 and 0 < rows <= 4096):
            raise ValueError(f"an input of {columns}x{rows} is empty or too large")
        cdef int index, count = len(graph.specs)
        self.graph, self.layers = graph, Buffer()
        cdef Layer *layers = <Layer *>self.layers.reserve(count * sizeof(Layer))
        cdef Layer *layer
        cdef Map *out
        sizes = [0] * (max(graph.slots) + 1)
        for index in range(count):
            layer, out = &layers[index], &layers[index].out
            layer[0] = (<Layer *>graph.layers.start)[index]
            if layer.operation == INPUT:
                out.columns, out.rows = columns, rows
            elif layer.operation == MEAN:
                out.columns = out.rows = 1
            else:
                layer.source = layers[graph.specs[index].source].out
                out.columns = (layer.source.columns + 2 * layer.padding - layer.kernel_columns) // layer.stride + 1
                out.rows = (layer.source.rows + 2 * layer.padding - layer.kernel_rows) // layer.stride + 1
            layer.group = 1
            if layer.operation == DEPTHWISE and layer.stride == 1 and LANES % layer.channels == 0:
                layer.group = 1 if out.columns % (LANES // layer.channels) else LANES // layer.channels
            out.pixel_bytes = 4 * round_up(layer.channels, RUN) if layer.operation == OUTPUT else layer.channels
            out.row_bytes = <Py_ssize_t>(out.columns + 2 * out.border) * out.pixel_bytes
            out.start = out.border * (out.row_bytes + out.pixel_bytes)
            slot = graph.slots[index]
            sizes[slot] = max(sizes[slot], (out.rows + 2 * out.border) * out.row_bytes + SLACK + 63 & -64)
        starts = np.cumsum([0, *sizes]).tolist()
        for index, spec in enumerate(graph.specs):
            layer = &layers[index]
            layer.out.start += starts[graph.slots[index]]
            layer.source, layer.other = layers[max(spec.source, 0)].out, layers[max(spec.other, 0)].out
            layer.upsampling = layer.other.columns < layer.out.columns or layer.other.rows < layer.out.rows
        self.program = Program(layers, count, starts[len(sizes)], run_layer)

    @property
    def capsule(self):
        """The program, for `program_of` in another module."""
        return PyCapsule_New(&self.program, "edge_runtime.Program", NULL)

    @property
    def memory_bytes(self):
        """What a run needs."""
        return self.program.memory_bytes

    def view(self, memory, int index):
        """Return one layer's map in a run's uint8 `memory`, as (rows, columns, channels): int32 from an output layer."""
        if not 0 <= index < self.program.count:
            raise IndexError(f"there is no layer {index}")
        cdef const Layer *layer = &self.program.layers[index]
        dtype = np.dtype(np.int32 if layer.operation == OUTPUT else np.uint8)
        strides = layer.out.row_bytes, layer.out.pixel_bytes, dtype.itemsize
        return np.ndarray((layer.out.rows, layer.out.columns, layer.channels), dtype, memory, layer.out.start, strides)

    def run(self, uint8_t[::1] memory not None):
        """Compute every layer on this thread, once the input has been written through `view`."""
        cdef int index
        if memory.shape[0] < self.program.memory_bytes:
            raise ValueError(f"a run needs {self.program.memory_bytes} bytes")
        with nogil:
            for index in range(self.program.count):
                self.program.run(&self.program.layers[index], &memory[0], 0, 1)
