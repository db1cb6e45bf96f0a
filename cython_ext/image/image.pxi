# The class that owns a frame's octaves. Other modules borrow them with `octaves_of`. Needs Buffer.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint8_t

from common.memory cimport round_up
from image.colour cimport Conversion, PixelLayout, band_count, convert_band, finish_octaves
from image.octaves cimport BLUE_CHROMA, LUMA, OCTAVES, SLACK, Grid, Octaves, Plane, sample
from simd cimport *

import numpy as np


cdef PixelLayout plane_view(const uint8_t[:, :] plane) noexcept:
    return PixelLayout(&plane[0, 0], plane.strides[0], plane.strides[1], 0)


cdef Grid to_grid(grid) except *:
    x, y, step_x, step_y = grid
    if step_x < 0 or step_y < 0:
        raise ValueError("a grid's steps cannot be negative")
    return Grid(x, y, step_x, step_y)


cdef class Image:
    """The octaves of one frame. Its memory is kept and reused for the next."""

    cdef Octaves octaves
    cdef Conversion frame
    cdef Buffer memory
    cdef readonly int width, height

    def __cinit__(self):
        self.memory = Buffer()

    def __init__(self, frame=None):
        if frame is not None:
            self.load(frame)

    @property
    def capsule(self):
        """The planes, for `octaves_of` in another module."""
        self.require_frame()
        return PyCapsule_New(&self.octaves, "edge_runtime.Octaves", NULL)

    cdef int require_frame(self) except -1:
        if not self.width:
            raise ValueError("the image holds no frame")
        return 0

    cdef int plan(self, int width, int height) except -1:
        cdef Py_ssize_t starts[3][OCTAVES]
        cdef Py_ssize_t size = 0
        cdef int plane, octave = 0, columns = width, rows = height
        self.width = 0
        while octave < 2 or self.octaves.planes[0][octave - 1].width * self.octaves.planes[0][octave - 1].height > 1:
            for plane in range(3):
                self.octaves.planes[plane][octave] = Plane(NULL, columns, rows, round_up(columns, 2 * LANES))
                starts[plane][octave] = size
                if octave or plane == LUMA:
                    size += self.octaves.planes[plane][octave].stride * (rows + 1) + SLACK
            columns, rows, octave = (columns + 1) >> 1, (rows + 1) >> 1, octave + 1
        self.octaves.count = octave
        cdef uint8_t *base = self.memory.reserve(size)
        for octave in range(self.octaves.count):
            for plane in range(3):
                self.octaves.planes[plane][octave].pixels = base + starts[plane][octave]
        self.width, self.height = width, height
        return 0

    cdef int attach(self, frame) except -1:
        """Point at a frame that `frame_size` has passed and that the caller keeps alive until it is converted."""
        cdef const uint8_t[:, :, :] pixels
        height, width = frame.shape[:2]
        if not (0 < width <= 1 << (OCTAVES - 1) and 0 < height <= 1 << (OCTAVES - 1)):
            raise ValueError(f"a frame of {width}x{height} is empty or too large")
        if width != self.width or height != self.height:
            self.plan(width, height)
        self.frame.image = &self.octaves
        self.frame.full_range, self.frame.bt709 = True, False
        if not isinstance(frame, np.ndarray):
            self.frame.channels = 0
            self.frame.full_range, self.frame.bt709 = frame.full_range, frame.bt709
            self.frame.views[0], self.frame.views[1], self.frame.views[2] = (
                plane_view(frame.y), plane_view(frame.u), plane_view(frame.v)
            )
        elif frame.ndim == 2:
            self.frame.channels = 1
            self.frame.views[0] = plane_view(frame)
        else:
            pixels = frame
            self.frame.channels = 3 if pixels.shape[2] >= 3 else 1
            self.frame.views[0] = PixelLayout(&pixels[0, 0, 0], pixels.strides[0], pixels.strides[1], pixels.strides[2])
        return 0

    def load(self, frame):
        """Convert a BGR, BGRA, grey or Yuv420 frame."""
        cdef int band
        self.attach(frame)
        with nogil:
            for band in range(band_count(&self.octaves)):
                convert_band(&self.frame, band)
            finish_octaves(&self.octaves)

    def plane(self, int plane, int octave):
        """Return a copy of Y (0), Cb (1) or Cr (2) at one octave."""
        self.require_frame()
        if not (0 <= plane < 3 and (plane != LUMA) <= octave < self.octaves.count):
            raise IndexError(f"there is no octave {octave} of plane {plane}")
        cdef const Plane *source = &self.octaves.planes[plane][octave]
        rows = np.frombuffer(source.pixels[: source.height * source.stride], np.uint8)
        return rows.reshape(source.height, source.stride)[:, : source.width].copy()

    def sample(self, int plane, grid, int width, int height):
        """Return (height, width) samples of a plane. `grid` is (x, y, step_x, step_y) in 65536ths of a pixel."""
        self.require_frame()
        cdef Grid where = to_grid(grid)
        if not (0 <= plane < 3 and width > 0 and height > 0):
            raise ValueError("the plane or size is out of range")
        out = np.empty((height, round_up(width, LANES)), np.uint8)
        cdef uint8_t[:, ::1] rows = out
        with nogil:
            sample(&self.octaves, plane, where, width, height, &rows[0, 0], rows.shape[1])
        return out[:, :width]

    def is_grey(self):
        """Whether chroma is level to within a camera's noise, judged on an octave of at most 2,048 pixels."""
        self.require_frame()
        cdef int plane, x, y, octave = 1
        while self.octaves.planes[0][octave].width * self.octaves.planes[0][octave].height > 2048:
            octave += 1
        cdef const Plane *chroma
        for plane in range(BLUE_CHROMA, 3):
            chroma = &self.octaves.planes[plane][octave]
            for y in range(chroma.height):
                for x in range(chroma.width):
                    if not 127 <= chroma.pixels[y * chroma.stride + x] <= 129:
                        return False
        return True
