"""Where has the picture changed since it was last scanned?

The frame is cut into square cells, several to a side of the smallest findable object. Each cell is the mean colour of
a few pixels on two rows, so most of a frame is never read.

A cell is compared with its value *when it was last scanned*, not with the previous frame: a slow arrival adds up until
it counts. Exposure and white balance are divided out first, as the median ratio of each channel to the reference.

How much change it takes depends on what the last scan found there. A detection may sway a little and is still the same
detection; a weak box, one under the threshold, may become a detection at the least change.
"""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

import numpy as np

include "samples.pxi"
include "merge.pxi"

cdef enum:
    GAIN_ONE = 128
    GAIN_CELLS = 96  # enough for a median
    MAX_REGIONS = 32  # with more, one whole scan is faster
    # A cell has changed when a channel is off by LEVELS + RELATIVE / 256 of its value + NOISES * the noise.
    # Lower values notice fainter objects at once, and scan more often for nothing.
    LEVELS = 4
    RELATIVE = 6
    NOISES = 3
    MAX_NOISE = 6
    # Outside these values a ratio says little about the exposure.
    DARK = 16
    CLIPPED = 245

cdef enum:
    SAME = 0
    CHANGED = 1
    TOLERATED = 2  # changed, within a detection that is kept
    VISITED = 3

# Beyond this gain, clipping and tone curves alter what the detector sees.
cdef float MAX_GAIN = 1.5
# A group of changed cells under this fraction of the smallest object waits until it grows.
cdef float LEAST_GROUP = 0.2
# A detection is kept while less than this fraction of it has changed, and less than half of the smallest object.
# More saves scans, and lets a box lag further behind a creeping object.
cdef float TOLERANCE = 0.2
# A partial scan has costs of its own. It must leave out this fraction of the frame, and room for this many objects.
cdef float LEAST_FRACTION_SAVED = 0.4, LEAST_OBJECTS_SAVED = 16


cpdef enum Change:
    NOWHERE
    IN_REGIONS
    EVERYWHERE


ctypedef struct Cells:  # half-open
    int left
    int top
    int right
    int bottom


@cython.final
cdef class ChangeMap:
    """The reference of one frame size. For each frame call `sample`, then `compare` or `accept_all`."""

    cdef readonly int width, height, cell, rows, columns
    cdef readonly object ignored  # (rows, columns) uint8: cells whose changes do not matter
    cdef uint8_t[:, ::1] _ignored, state
    cdef uint8_t[:, ::1] current, reference  # (rows, 4 * columns): B, G, R, 0
    cdef uint16_t[::1] row_gains  # `gain` for each byte of a row
    cdef uint8_t[::1] row_flags
    cdef int32_t[::1] queue
    cdef int32_t[:, ::1] sample_x, sample_y  # (columns, samples), (rows, 2)
    cdef const float[:, ::1] known
    cdef int strong, region_count
    cdef int gain[3]
    cdef float noise, smallest, object_cells
    cdef float boxes[MAX_REGIONS][4]

    def __init__(self, int width, int height, float smallest):
        """`smallest` is the size of the smallest findable object, in pixels."""
        if min(width, height) < 1:
            raise ValueError(f"a frame of {width}x{height} has no cells")
        self.width, self.height, self.smallest = width, height, max(smallest, 1)
        cell = self.cell = min(max(round(smallest / 4), 4), 32)
        self.object_cells = (smallest / cell) ** 2
        self.rows, self.columns = (height + cell - 1) // cell, (width + cell - 1) // cell
        self._ignored = self.ignored = np.zeros((self.rows, self.columns), np.uint8)
        self.state = np.zeros((self.rows, self.columns), np.uint8)
        self.current, self.reference = np.zeros((2, self.rows, 4 * self.columns), np.uint8)
        self.row_gains, self.row_flags = np.zeros(4 * self.columns, np.uint16), np.zeros(4 * self.columns, np.uint8)
        self.queue = np.zeros(self.rows * self.columns, np.int32)
        # The last column is never sampled: a pixel is read as four bytes, which would pass the end of the frame.
        self.sample_x = _spread(width, cell, 4 if cell < 16 else 8).clip(0, max(width - 2, 0))
        self.sample_y = _spread(height, cell, 2)
        self.known = np.empty((0, 4), np.float32)

    def sample(self, const uint8_t[:, :, :] image not None):
        """Read the cells of an (h, w, 1), (h, w, 3) or (h, w, 4) frame."""
        if image.shape[0] != self.height or image.shape[1] != self.width or image.shape[2] not in (1, 3, 4):
            raise ValueError("the frame does not fit this change map")
        cdef Py_ssize_t across = image.strides[1], deep = image.strides[2] if image.shape[2] > 1 else 0
        cdef int row, samples = self.sample_x.shape[1]
        cdef const uint8_t *above
        cdef const uint8_t *below
        cdef const int32_t *xs = &self.sample_x[0, 0]
        for row in range(self.rows):
            above, below = &image[self.sample_y[row, 0], 0, 0], &image[self.sample_y[row, 1], 0, 0]
            # Constant arguments let the compiler make a tight loop of each usual case.
            if across != 3 or deep != 1 or self.width == 1:
                _sample_row(above, below, across, deep, False, xs, samples, self.columns, &self.current[row, 0])
            elif samples == 4:
                _sample_row(above, below, 3, 1, True, xs, 4, self.columns, &self.current[row, 0])
            else:
                _sample_row(above, below, 3, 1, True, xs, 8, self.columns, &self.current[row, 0])

    def sample_yuv(
        self,
        const uint8_t[:, :] y not None,
        const uint8_t[:, :] u not None,
        const uint8_t[:, :] v not None,
        bint full_range,
    ):
        """Read the cells of a YUV420 frame. Only the means become B, G, R, in which gain is a ratio."""
        cdef int row, top, bottom, samples = self.sample_x.shape[1]
        cdef const int32_t *xs = &self.sample_x[0, 0]
        cdef PlaneRows rows
        cdef bint packed = y.strides[1] == u.strides[1] == v.strides[1] == 1
        cdef Py_ssize_t[3] steps = [y.strides[1], u.strides[1], v.strides[1]]
        if (
            y.shape[0] != self.height
            or y.shape[1] != self.width
            or 2 * min(u.shape[0], v.shape[0]) < self.height
            or 2 * min(u.shape[1], v.shape[1]) < self.width
        ):
            raise ValueError("the frame does not fit this change map")
        for row in range(self.rows):
            top, bottom = self.sample_y[row, 0], self.sample_y[row, 1]
            rows = PlaneRows(
                &y[top, 0], &y[bottom, 0], &u[top >> 1, 0], &u[bottom >> 1, 0], &v[top >> 1, 0], &v[bottom >> 1, 0]
            )
            if not packed:
                _sample_yuv_row(rows, steps, full_range, xs, samples, self.columns, &self.current[row, 0])
            elif samples == 4:
                _sample_yuv_row(rows, NULL, full_range, xs, 4, self.columns, &self.current[row, 0])
            else:
                _sample_yuv_row(rows, NULL, full_range, xs, 8, self.columns, &self.current[row, 0])

    def remember(self, const float[:, ::1] boxes not None, int strong):
        """Take the (n, 4) boxes that scanning has found: the `strong` ones, then the weak."""
        if boxes.shape[1] != 4:
            raise ValueError("boxes must be (n, 4)")
        self.known, self.strong = boxes, strong

    cpdef void accept_all(self) noexcept:
        """Make the sampled frame the reference, for a full scan."""
        memcpy(&self.reference[0, 0], &self.current[0, 0], 4 * self.rows * self.columns)

    def compare(self, again):
        """Return a `Change`, as a plain number. The caller must scan what changed: it has become the reference.

        `again` lists rows of the remembered boxes that count as changed in any case.
        """
        self._fit_exposure()
        if GAIN_ONE / MAX_GAIN < self.gain[1] < GAIN_ONE * MAX_GAIN:
            if not self._mark_changes() and not again:
                return <int>NOWHERE
            self._weigh_known_boxes()
            for row in again:
                if not 0 <= row < self.known.shape[0]:
                    raise IndexError(f"there is no remembered row {row}")
                self._mark_whole(self._cells_of(row))
            self._box_changes()
            if self.region_count == 0:
                return <int>NOWHERE
            if self.region_count <= MAX_REGIONS and self._regions_save_work():
                return <int>IN_REGIONS
        self.accept_all()
        return <int>EVERYWHERE

    def regions(self):
        """Return (n, 4) float32 boxes around the changes, after IN_REGIONS."""
        regions = np.empty((min(self.region_count, <int>MAX_REGIONS), 4), np.float32)
        cdef float[:, ::1] view = regions
        memcpy(&view[0, 0], self.boxes, view.shape[0] * 4 * sizeof(float))
        return regions

    def untouched(self):
        """Return the rows of the remembered boxes that are centred outside the regions, so not found again."""
        cdef int row, index
        cdef float x, y
        cdef const float *region
        cdef list rows = []
        for row in range(self.known.shape[0]):
            x, y = (self.known[row, 0] + self.known[row, 2]) / 2, (self.known[row, 1] + self.known[row, 3]) / 2
            for index in range(min(self.region_count, <int>MAX_REGIONS)):
                region = self.boxes[index]
                if region[0] <= x <= region[2] and region[1] <= y <= region[3]:
                    break
            else:
                rows.append(row)
        return rows

    cdef void _fit_exposure(self) noexcept:
        """From a spread of cells, set each channel's gain to its median ratio, and follow the noise."""
        cdef uint8_t counts[2 * GAIN_ONE]
        cdef int cells = self.rows * self.columns, step = (cells // GAIN_CELLS + 1) | 1
        cdef int channel, index, total, below, ratio, errors = 0, seen = (cells + step - 1) // step
        cdef const uint8_t *old
        cdef const uint8_t *new
        for channel in range(3):
            old, new = &self.reference[0, channel], &self.current[0, channel]
            memset(counts, 0, sizeof(counts))
            total = 0
            for index in range(seen):
                if DARK <= old[4 * step * index] < CLIPPED:
                    ratio = <int>(<float>(GAIN_ONE * new[4 * step * index]) / old[4 * step * index] + <float>0.5)
                    counts[min(ratio, 2 * GAIN_ONE - 1)] += 1
                    total += 1
            # In a scene that is nearly all black or white, the few other cells are the objects.
            ratio = GAIN_ONE
            if 4 * total > seen:
                ratio, below = 0, counts[0]
                while 2 * below < total:
                    ratio += 1
                    below += counts[ratio]
            self.gain[channel] = max(ratio, 1)
        for index in range(seen):
            errors += min(abs(new[4 * step * index] - _gained(old[4 * step * index], ratio)), self._floor())
        self.noise += 0.25 * (min(<float>errors / seen, <float>MAX_NOISE) - self.noise)

    cdef inline int _floor(self) noexcept:
        return LEVELS + <int>(NOISES * self.noise)

    cdef int _mark_changes(self) noexcept:
        """Fill `state`, and return the number of changed cells."""
        cdef int row, column, changed = 0
        cdef uint16_t *gains = &self.row_gains[0]
        cdef uint8_t *flags = &self.row_flags[0]
        for column in range(self.columns):
            gains[4 * column], gains[4 * column + 1], gains[4 * column + 2] = self.gain[0], self.gain[1], self.gain[2]
        memset(&self.state[0, 0], SAME, self.rows * self.columns)
        for row in range(self.rows):
            if _flag_row(&self.reference[row, 0], &self.current[row, 0], gains, self._floor(), 4 * self.columns, flags):
                for column in range(self.columns):
                    if (<uint32_t *>flags)[column] and not self._ignored[row, column]:
                        if not self._was_clipped(&self.reference[row, 4 * column], &self.current[row, 4 * column]):
                            self.state[row, column] = CHANGED
                            changed += 1
        return changed

    cdef inline bint _was_clipped(self, const uint8_t *old, const uint8_t *new) noexcept:
        """Burnt-out white may come back as anything down to white times the gain."""
        cdef int channel
        for channel in range(3):
            if old[channel] < CLIPPED or new[channel] < _gained(old[channel], min(self.gain[channel], <int>GAIN_ONE)):
                return False
        return True

    cdef void _weigh_known_boxes(self) noexcept:
        """Mark the whole of each box that must be found again, and make light of the changes within the others."""
        cdef int index, changed
        cdef float allowed
        cdef Cells cells
        cdef list stale = []
        for index in range(self.known.shape[0]):
            cells = self._cells_of(index)
            changed = self._count_changed(cells)
            allowed = min(TOLERANCE * (cells.right - cells.left) * (cells.bottom - cells.top), self.object_cells / 2)
            if changed and (index >= self.strong or changed >= allowed):
                stale.append(index)
        for index in range(self.known.shape[0]):
            self._mark_tolerated(self._cells_of(index))
        for index in stale:
            self._mark_whole(self._cells_of(index))

    cdef Cells _cells_of(self, int index) noexcept:
        cdef const float *box = &self.known[index, 0]
        cdef int left = min(max(<int>box[0] // self.cell, 0), self.columns - 1)
        cdef int top = min(max(<int>box[1] // self.cell, 0), self.rows - 1)
        return Cells(
            left,
            top,
            min(max(<int>box[2] // self.cell, left) + 1, self.columns),
            min(max(<int>box[3] // self.cell, top) + 1, self.rows),
        )

    cdef int _count_changed(self, Cells cells) noexcept:
        cdef int row, column, count = 0
        for row in range(cells.top, cells.bottom):
            for column in range(cells.left, cells.right):
                count += self.state[row, column]
        return count

    cdef void _mark_tolerated(self, Cells cells) noexcept:
        cdef int row, column
        for row in range(cells.top, cells.bottom):
            for column in range(cells.left, cells.right):
                if self.state[row, column]:
                    self.state[row, column] = TOLERATED

    cdef void _mark_whole(self, Cells cells) noexcept:
        cdef int row
        for row in range(cells.top, cells.bottom):
            memset(&self.state[row, cells.left], CHANGED, cells.right - cells.left)

    cdef void _box_changes(self) noexcept:
        """Put a box around each group of touching changed cells. One more than MAX_REGIONS means too many."""
        cdef int index
        cdef const uint8_t *state = &self.state[0, 0]
        self.region_count = 0
        for index in range(self.rows * self.columns):
            if state[index] == CHANGED:
                if self.region_count == MAX_REGIONS:
                    self.region_count += 1
                    return
                self.region_count += self._flood(index, self.boxes[self.region_count])

    cdef bint _flood(self, int start, float *box) noexcept:
        """Box the group that holds a cell, and accept its cells; False if it is too small."""
        cdef int row = start // self.columns, column = start % self.columns, head = 0, tail = 1, outside = 1, y, x, channel
        cdef Cells cells = Cells(column, row, column + 1, row + 1)
        cdef int inverse[3]
        self.queue[0], self.state[row, column] = row << 16 | column, VISITED
        while head < tail:
            row, column = self.queue[head] >> 16, self.queue[head] & 0xFFFF
            head += 1
            cells.left, cells.right = min(cells.left, column), max(cells.right, column + 1)
            cells.top, cells.bottom = min(cells.top, row), max(cells.bottom, row + 1)
            for y in range(max(row - 1, 0), min(row + 2, self.rows)):
                for x in range(max(column - 1, 0), min(column + 2, self.columns)):
                    if self.state[y, x] == CHANGED or self.state[y, x] == TOLERATED:
                        outside += self.state[y, x] == CHANGED
                        self.queue[tail], self.state[y, x] = y << 16 | x, VISITED
                        tail += 1
        if outside < 2 or tail < LEAST_GROUP * self.object_cells:
            return False
        for channel in range(3):
            inverse[channel] = 65536 * GAIN_ONE // self.gain[channel]
        for y in range(cells.top, cells.bottom):
            for x in range(4 * cells.left, 4 * cells.right, 4):
                for channel in range(3):
                    self.reference[y, x + channel] = _byte(
                        (<int64_t>self.current[y, x + channel] * inverse[channel] + 32768) >> 16
                    )
        box[0], box[1] = cells.left * self.cell, cells.top * self.cell
        box[2], box[3] = min(cells.right * self.cell, self.width), min(cells.bottom * self.cell, self.height)
        return True

    cdef bint _regions_save_work(self) noexcept:
        """Most windows are of about the smallest size, and all that overlap a region are scanned."""
        cdef float area = <float>self.width * self.height, saved = area, reach = self.smallest
        cdef const float *box
        cdef int index
        for index in range(self.region_count):
            box = self.boxes[index]
            saved -= (min(box[2] + reach, self.width) - max(box[0] - reach, 0)) * (
                min(box[3] + reach, self.height) - max(box[1] - reach, 0)
            )
        return saved >= max(LEAST_FRACTION_SAVED * area, LEAST_OBJECTS_SAVED * reach * reach)


cdef inline int16_t _gained(uint8_t value, uint16_t gain) noexcept:
    return min(<int16_t>(<uint16_t>(value * gain + GAIN_ONE // 2) >> 7), <int16_t>255)


cdef inline bint _flag_row(
    const uint8_t *old, const uint8_t *new, const uint16_t *gains, int16_t floor, int count, uint8_t *flags
) noexcept:
    """Flag the bytes that are off, and return whether there are any. In 16 bits, so that the compiler vectorises it."""
    cdef int index
    cdef int16_t expected, error
    cdef uint8_t flag, any_flag = 0
    for index in range(count):
        expected = _gained(old[index], gains[index])
        error = max(<int16_t>(new[index] - expected), <int16_t>(expected - new[index]))
        flag = error > <int16_t>(floor + (<int16_t>(expected * RELATIVE) >> 8))
        flags[index] = flag
        any_flag |= flag
    return any_flag
