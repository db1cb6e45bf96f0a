# The network stage's one native call: samples a window of the frame, runs a program on it, and reads off candidates.
# Needs Buffer, Image and ThreadPool.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from boxes.geometry cimport FloatBox
from common.memory cimport address_of, round_up
from image.colour cimport Conversion, band_count, convert_band, finish_octaves
from image.octaves cimport UNIT, Grid, Octaves, sample
from network.program cimport OUTPUT, Layer, Program, pixel_of, program_of
from simd cimport *

import numpy as np


cdef enum:
    INPUT_BAND = 64  # rows that are sampled at once: more share the work of setting up, fewer stay in cache
    LEAST_SHARED = 16  # pixels of a layer, below which threads would cost more than they save

ctypedef struct Scoring:
    const Conversion *frame
    const Program *program
    const Layer *layer  # the one that is being shared out
    int parts
    uint8_t *memory
    Grid grid
    uint8_t *planes  # three bands for each thread
    Py_ssize_t plane_stride


cdef void conversion_task(void *job, int band, int thread) noexcept nogil:
    convert_band((<Scoring *>job).frame, band)


cdef void input_task(void *address, int band, int thread) noexcept nogil:
    cdef const Scoring *job = <Scoring *>address
    cdef const Layer *layer = &job.program.layers[0]
    cdef int plane, row, top = band * INPUT_BAND, rows = min(layer.out.rows - top, <int>INPUT_BAND)
    cdef Py_ssize_t x, columns = layer.out.columns, size = INPUT_BAND * job.plane_stride
    cdef uint8_t *planes = job.planes + 3 * thread * size
    cdef const uint8_t *luma
    cdef uint32_t *out
    cdef Grid grid = job.grid
    grid.y += top * grid.step_y
    for plane in range(3):
        sample(job.frame.image, plane, grid, columns, rows, planes + plane * size, job.plane_stride)
        for x in range(plane * size // LANES, (plane * size + rows * job.plane_stride) // LANES):
            v_store(planes + x * LANES, v_min_u8(v_mean_u8(v_load(planes + x * LANES), v_splat8(0)), v_splat8(127)))
    for row in range(rows):
        luma, out = planes + row * job.plane_stride, <uint32_t *>pixel_of(&layer.out, job.memory, top + row, 0)
        for x in range(columns):
            out[x] = luma[x] | <uint32_t>luma[x + size] << 8 | <uint32_t>luma[x + 2 * size] << 16


cdef void layer_task(void *address, int part, int thread) noexcept nogil:
    cdef const Scoring *job = <Scoring *>address
    job.program.run(job.layer, job.memory, part, job.parts)


cdef inline float edge_distance(float raw) noexcept nogil:
    """As `edge_distances` in model/network.py."""
    cdef float base = max(<float>1 + raw * <float>0.25, <float>0)
    return <float>2 * (base * base) * (base * base) - <float>0.5


cdef int read_cells(
    const Scoring *job, const Layer *layer, const float *scale, int stride, float floor, FloatBox core,
    FloatBox *boxes, float *logits,
) noexcept nogil:
    """Write the cells of one output that are centred in `core` and reach `floor` in some class; return how many."""
    cdef int row, column, index, count = 0, classes = layer.channels - 4
    cdef float width = <float>(job.grid.step_x * stride) / UNIT, height = <float>(job.grid.step_y * stride) / UNIT
    cdef float x, y
    cdef const int32_t *sums
    cdef const float *edge_scale = scale + classes
    cdef int reached
    for row in range(layer.out.rows):
        y = <float>job.grid.y / UNIT + (row + <float>0.5) * height
        for column in range(layer.out.columns if core.top <= y < core.bottom else 0):
            sums, reached = <const int32_t *>pixel_of(&layer.out, job.memory, row, column), 0
            for index in range(classes):
                logits[index] = <float>sums[index] * scale[index]
                reached |= logits[index] >= floor
            x = <float>job.grid.x / UNIT + (column + <float>0.5) * width
            if reached and core.left <= x < core.right:
                sums += classes
                boxes[count] = FloatBox(
                    x - edge_distance(<float>sums[0] * edge_scale[0]) * width,
                    y - edge_distance(<float>sums[1] * edge_scale[1]) * height,
                    x + edge_distance(<float>sums[2] * edge_scale[2]) * width,
                    y + edge_distance(<float>sums[3] * edge_scale[3]) * height,
                )
                logits += classes
                count += 1
    return count


@cython.final
@cython.no_gc_clear
cdef class Scorer:
    """The memory and threads for one frame at a time. After `run`, it holds that frame's image and maps."""

    cdef readonly Image image
    cdef ThreadPool pool
    cdef Buffer maps, planes, boxes, logits
    cdef Scoring job
    cdef double clock[3]

    def __init__(self, int threads):
        self.image, self.pool = Image(), ThreadPool(max(threads, 1))
        self.maps, self.planes, self.boxes, self.logits = [Buffer() for _ in range(4)]
        self.job.frame = &self.image.frame

    def __dealloc__(self):
        if self.pool is not None:
            self.pool.stop()

    cdef void compute(self, bint converts) noexcept nogil:
        cdef Scoring *job = &self.job
        cdef int index
        if converts:
            self.pool.run(conversion_task, job, band_count(job.frame.image))
            finish_octaves(job.frame.image)
        self.pool.run(input_task, job, (job.program.layers[0].out.rows + INPUT_BAND - 1) // INPUT_BAND)
        self.clock[1] = clock_seconds()
        for index in range(job.program.count):
            job.layer, job.parts = &job.program.layers[index], self.pool.size
            if job.layer.out.rows * job.layer.out.columns < LEAST_SHARED:
                job.program.run(job.layer, job.memory, 0, 1)
            else:
                self.pool.run(layer_task, job, job.parts)

    def run(self, frame, plan, grid, const float[:, ::1] scales, const int32_t[::1] strides, float floor, core):
        """Score a window of a frame that is not empty, or of the last one if it is None.

        grid: (x, y, step_x, step_y) of the plan's input, in 65536ths of a pixel of the frame.
        scales, strides: of each output layer.
        Returns the (n, 4) boxes and (n, classes) logits of the cells centred in the box `core` that reach `floor`.
        """
        cdef Scoring *job = &self.job
        cdef const Program *program = program_of(plan)
        cdef const Layer *layer
        cdef FloatBox inner = FloatBox(core[0], core[1], core[2], core[3])
        cdef int index, output = 0, count = 0, cells = 0, classes = max(scales.shape[1] - 4, 0)
        cdef bint converts = frame is not None
        self.clock[0] = clock_seconds()
        for index in range(program.count):
            layer = &program.layers[index]
            if layer.operation == OUTPUT:
                cells, output = cells + layer.out.rows * layer.out.columns, output + 1
                if layer.channels != classes + 4 or output > min(scales.shape[0], strides.shape[0]):
                    raise ValueError("the scales or strides do not fit the plan's outputs")
        if program.layers[0].channels != 4:
            raise ValueError("the plan's input must have four channels")
        job.program, job.grid, job.memory = program, to_grid(grid), self.maps.reserve(program.memory_bytes)
        job.plane_stride = round_up(program.layers[0].out.columns, LANES)
        job.planes = self.planes.reserve(3 * INPUT_BAND * job.plane_stride * self.pool.size)
        cdef FloatBox *boxes = <FloatBox *>self.boxes.reserve(cells * sizeof(FloatBox))
        cdef float *logits = <float *>self.logits.reserve(<Py_ssize_t>cells * classes * sizeof(float))
        if converts:
            self.image.attach(frame)
        self.image.require_frame()
        output = 0
        with nogil:
            self.pool.begin_frame()
            self.compute(converts)
            self.pool.end_frame()
            for index in range(program.count):
                if program.layers[index].operation == OUTPUT:
                    count += read_cells(
                        job, &program.layers[index], &scales[output, 0], strides[output], floor, inner,
                        boxes + count, logits + <Py_ssize_t>count * classes,
                    )
                    output += 1
            self.clock[2] = clock_seconds()
        return self.boxes.copy(np.float32, (count, 4)), self.logits.copy(np.float32, (count, classes))

    @property
    def memory(self):
        """The last run's maps, for `Plan.view`. The next run writes over them."""
        return self.maps.array[self.maps.start - <uint8_t *>address_of(self.maps.array) :]

    @property
    def seconds(self):
        """What the last run spent on the pixels, and on the network."""
        return self.clock[1] - self.clock[0], self.clock[2] - self.clock[1]
