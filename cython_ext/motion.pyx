"""Where has the picture changed since it was last scanned?

The frame is cut into square cells, several to a side of the smallest findable object. Each cell
is the mean colour of eight pixels on two rows, so a frame costs a few thousand reads.

A cell is compared with its value *when it was last scanned*, not with the previous frame: a
slow arrival adds up until it counts. Exposure and white balance are divided out first, as the
median ratio of each channel to the reference.
"""

from libc.math cimport fabsf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

import numpy as np

cdef enum:
    SAMPLES = 8
    GAIN_BINS = 256
    GAIN_ONE = 96  # the bin of a ratio of one
    GAIN_CELLS = 160  # enough for a median
    MAX_REGIONS = 32

cdef enum:
    SAME = 0
    CHANGED = 1
    VISITED = 2

# A cell has changed when a channel is off by LEVELS + SHARE of its value + NOISES * the noise.
cdef float LEVELS = 5
cdef float SHARE = 0.04
cdef float NOISES = 3
cdef float MAX_NOISE = 6
# Beyond this gain clipping and tone curves alter what the detector sees.
cdef float MAX_GAIN = 1.5
cdef float CLIPPED = 245
# Changes of fewer touching cells wait until they grow.
cdef int MIN_CELLS = 2


cdef class ChangeMap:
    """The reference of one frame size. Call `sample`, then `compare` or `accept_all`."""

    cdef readonly int width, height, cell, rows, columns
    cdef readonly object ignored  # (rows, columns) uint8: cells whose changes do not matter
    cdef uint8_t[:, ::1] _ignored, state
    cdef float[:, ::1] current, reference  # (cells, 3) B, G, R
    cdef int32_t[::1] queue
    cdef int32_t[:, ::1] sample_x, sample_y  # (columns, SAMPLES), (rows, 2)
    cdef float gain[3]
    cdef float noise
    cdef float boxes[MAX_REGIONS][4]

    def __init__(self, int width, int height, int cell):
        if min(width, height, cell) < 1:
            raise ValueError(f"no cells of {cell} pixels in a {width}x{height} frame")
        self.width, self.height, self.cell = width, height, cell
        self.rows, self.columns = (height + cell - 1) // cell, (width + cell - 1) // cell
        self._ignored = self.ignored = np.zeros((self.rows, self.columns), np.uint8)
        self.state = np.zeros((self.rows, self.columns), np.uint8)
        self.current = np.zeros((self.rows * self.columns, 3), np.float32)
        self.reference = np.zeros((self.rows * self.columns, 3), np.float32)
        self.queue = np.zeros(self.rows * self.columns, np.int32)
        self.sample_x = _spread(width, cell, SAMPLES)
        self.sample_y = _spread(height, cell, 2)

    def sample(self, const uint8_t[:, :, :] image not None):
        """Read the cells of an (h, w, 3) BGR frame."""
        cdef int row, column, k, blue, green, red
        cdef const uint8_t* lines[2]
        cdef const uint8_t* pixel
        cdef const int32_t* xs
        cdef Py_ssize_t across = image.strides[1], deep = image.strides[2]
        cdef float* out = &self.current[0, 0]
        if image.shape[0] != self.height or image.shape[1] != self.width or image.shape[2] < 3:
            raise ValueError("the frame does not fit this change map")
        with nogil:
            for row in range(self.rows):
                lines[0] = &image[self.sample_y[row, 0], 0, 0]
                lines[1] = &image[self.sample_y[row, 1], 0, 0]
                for column in range(self.columns):
                    xs = &self.sample_x[column, 0]
                    blue = green = red = 0
                    for k in range(SAMPLES):
                        pixel = lines[k & 1] + xs[k] * across
                        blue += pixel[0]
                        green += pixel[deep]
                        red += pixel[2 * deep]
                    out[0] = <float>blue / SAMPLES
                    out[1] = <float>green / SAMPLES
                    out[2] = <float>red / SAMPLES
                    out += 3

    def sample_yuv(
        self,
        const uint8_t[:, :] y not None,
        const uint8_t[:, :] u not None,
        const uint8_t[:, :] v not None,
    ):
        """Read the cells of a YUV420 frame. Only the means become B, G, R, where gain is a ratio."""
        cdef int row, column, k, top, left
        cdef float luma, cb, cr
        cdef float* out = &self.current[0, 0]
        if (
            y.shape[0] != self.height
            or y.shape[1] != self.width
            or 2 * min(u.shape[0], v.shape[0]) < self.height
            or 2 * min(u.shape[1], v.shape[1]) < self.width
        ):
            raise ValueError("the frame does not fit this change map")
        with nogil:
            for row in range(self.rows):
                for column in range(self.columns):
                    luma = cb = cr = 0
                    for k in range(SAMPLES):
                        top, left = self.sample_y[row, k & 1], self.sample_x[column, k]
                        luma += y[top, left]
                        cb += u[top >> 1, left >> 1] - 128
                        cr += v[top >> 1, left >> 1] - 128
                    out[0] = max(luma + 1.772 * cb, 0) / SAMPLES
                    out[1] = max(luma - 0.344 * cb - 0.714 * cr, 0) / SAMPLES
                    out[2] = max(luma + 1.402 * cr, 0) / SAMPLES
                    out += 3

    def accept_all(self):
        """Make the sampled frame the reference, after a full scan."""
        memcpy(&self.reference[0, 0], &self.current[0, 0], self.current.shape[0] * 3 * sizeof(float))

    def compare(self):
        """Return (n, 4) float32 boxes around the changes, or None if there are none.

        The caller must rescan them: their cells become the reference.
        """
        cdef int count = 1
        if self._fit_exposure():
            if self._mark_changes() < MIN_CELLS:
                return None
            count = self._box_changes()
            if count == 0:
                return None
        if count > MAX_REGIONS or not self._exposure_is_near():
            self.accept_all()
            return np.array([[0, 0, self.width, self.height]], np.float32)
        regions = np.empty((count, 4), np.float32)
        cdef float[:, ::1] view = regions
        memcpy(&view[0, 0], self.boxes, count * 4 * sizeof(float))
        return regions

    cdef bint _exposure_is_near(self) noexcept:
        return 1 / MAX_GAIN < self.gain[1] < MAX_GAIN

    cdef bint _fit_exposure(self) noexcept:
        """Set each channel's gain to its median ratio; return whether that is of any use."""
        cdef int counts[GAIN_BINS]
        cdef int cells = self.current.shape[0], step = (cells // GAIN_CELLS) | 1
        cdef int channel, index, total, below, ratio
        cdef float old
        for channel in range(3):
            memset(counts, 0, sizeof(counts))
            total = index = 0
            while index < cells:
                old = self.reference[index, channel]
                if 16 <= old < CLIPPED:
                    ratio = <int>(GAIN_ONE * self.current[index, channel] / old + 0.5)
                    counts[min(ratio, GAIN_BINS - 1)] += 1
                    total += 1
                index += step
            # In a scene that is nearly all black or white, the few other cells are the objects.
            ratio = GAIN_ONE
            if 4 * total * step > cells:
                ratio, below = 0, counts[0]
                while 2 * below < total:
                    ratio += 1
                    below += counts[ratio]
            self.gain[channel] = <float>max(ratio, 1) / GAIN_ONE
        return self._exposure_is_near()

    cdef int _mark_changes(self) noexcept:
        """Fill `state`, update the noise level and return the number of changed cells."""
        cdef int cells = self.current.shape[0], index, channel, changed = 0
        cdef const float* new = &self.current[0, 0]
        cdef const float* old = &self.reference[0, 0]
        cdef const uint8_t* ignored = &self._ignored[0, 0]
        cdef uint8_t* state = &self.state[0, 0]
        cdef float floor = LEVELS + NOISES * self.noise, quiet = 0, expected, error, excess
        for index in range(cells):
            excess = 0
            for channel in range(3):
                expected = min(old[channel] * self.gain[channel], <float>255)
                error = fabsf(new[channel] - expected)
                excess = max(excess, error - SHARE * expected)
            if excess > floor and not ignored[index] and not self._was_clipped(old, new):
                state[index] = CHANGED
                changed += 1
            else:
                state[index] = SAME
                quiet += min(error, floor)
            new += 3
            old += 3
        self.noise += 0.25 * (min(quiet / max(cells - changed, 1), MAX_NOISE) - self.noise)
        return changed

    cdef inline bint _was_clipped(self, const float* old, const float* new) noexcept:
        """Burnt-out white may come back as anything down to white times the gain."""
        cdef int channel
        for channel in range(3):
            if old[channel] < CLIPPED or new[channel] < old[channel] * min(self.gain[channel], 1):
                return False
        return True

    cdef int _box_changes(self) noexcept:
        """Put a box around each group of touching changed cells; return their number."""
        cdef int row, column, count = 0
        for row in range(self.rows):
            for column in range(self.columns):
                if self.state[row, column] == CHANGED:
                    if count == MAX_REGIONS:
                        return count + 1
                    count += self._flood(row, column, self.boxes[count])
        return count

    cdef bint _flood(self, int row, int column, float* box) noexcept:
        """Box the group that holds a cell, and accept its cells; False if it is too small."""
        cdef int left = column, right = column, top = row, bottom = row
        cdef int head = 0, tail = 1, y, x, channel
        self.queue[0] = row * self.columns + column
        self.state[row, column] = VISITED
        while head < tail:
            row, column = self.queue[head] // self.columns, self.queue[head] % self.columns
            head += 1
            left, right, bottom = min(left, column), max(right, column), max(bottom, row)
            for y in range(max(row - 1, 0), min(row + 2, self.rows)):
                for x in range(max(column - 1, 0), min(column + 2, self.columns)):
                    if self.state[y, x] == CHANGED:
                        self.state[y, x] = VISITED
                        self.queue[tail] = y * self.columns + x
                        tail += 1
        if tail < MIN_CELLS:
            return False
        for y in range(top, bottom + 1):
            for x in range(y * self.columns + left, y * self.columns + right + 1):
                for channel in range(3):
                    self.reference[x, channel] = self.current[x, channel] / self.gain[channel]
        box[0], box[1] = left * self.cell, top * self.cell
        box[2] = min((right + 1) * self.cell, self.width)
        box[3] = min((bottom + 1) * self.cell, self.height)
        return True


def _spread(int length, int cell, int count):
    """Return (cells, count) int32 positions, evenly spaced within each cell."""
    starts = np.arange(0, length, cell)[:, None]
    spans = np.minimum(length - starts, cell)
    return (starts + (2 * np.arange(count) + 1) * spans // (2 * count)).astype(np.int32)
