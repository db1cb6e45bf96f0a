# Confidence-ranked propagation among a frame's candidates, most of which are background.
#
# It works on log-odds, in single precision and in the order written, so that every CPU and ONNX fix the same labels.

cimport cython
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from boxes.geometry cimport FloatBox
from context.highest cimport first_highest

import numpy as np

cdef int MOST_FIXED = 8  # labels that `detect` propagates in one frame; further ones add more noise than knowledge
cdef float FAINTEST_LABEL = -3.5  # log-odds below this are never fixed


def propagation_limits():
    """Return MOST_FIXED and FAINTEST_LABEL."""
    return MOST_FIXED, FAINTEST_LABEL


cdef enum:
    RUN = 4  # rows of classes are padded to a multiple of this, which compilers turn into one vector
    BATCH = 64  # rows that are related to an anchor at a time


cdef inline float add_influence(
    float *logits, const float *by_place, const float *by_size, float weight, Py_ssize_t stride
) noexcept nogil:
    """Update one row, and return its highest logit."""
    cdef float[RUN] sums, best
    cdef Py_ssize_t run, lane
    for lane in range(RUN):
        best[lane] = -INFINITY
    for run in range(stride // RUN):
        for lane in range(RUN):
            sums[lane] = logits[lane] + weight * (by_place[lane] + by_size[lane])
        for lane in range(RUN):
            logits[lane], best[lane] = sums[lane], max(best[lane], sums[lane])
        logits, by_place, by_size = logits + RUN, by_place + RUN, by_size + RUN
    return max(max(best[0], best[1]), max(best[2], best[3]))


@cython.final
cdef class Rescorer:
    """A model's Rescoring as the kernels read it. It never changes, so threads share it."""

    cdef const float[:, :, ::1] by_place, by_size
    cdef const uint8_t[:, ::1] rivals
    cdef float gain, bias
    cdef Py_ssize_t classes, stride

    def __init__(self, rescoring):
        self.rivals, self.gain, self.bias = rescoring.rivals, rescoring.gain, rescoring.bias
        self.classes = self.rivals.shape[0]
        self.stride = (self.classes + RUN - 1) // RUN * RUN
        padding = (0, 0), (0, 0), (0, self.stride - self.classes)
        self.by_place, self.by_size = [np.pad(table, padding) for table in rescoring.tables()]

    cdef int fix_labels(
        self, const FloatBox *boxes, float *logits, Py_ssize_t count, int32_t *owners, float *best, float *fixed
    ) noexcept nogil:
        """Update the logits; give each fixed label's row, class and weight, and the step that took in each row.

        `best` is each row's highest logit while it has no owner.
        """
        cdef Py_ssize_t stride = self.stride, batch, start, length, index, row, anchor, label
        cdef int32_t[BATCH] places, sizes
        cdef float confidence, weight, highest, mass = 1
        cdef const float *by_place
        cdef const float *by_size
        cdef FloatBox seen_from
        cdef int step
        for step in range(MOST_FIXED):
            anchor = first_highest(best, count)
            if not best[anchor] >= FAINTEST_LABEL:
                return step
            label = first_highest(logits + anchor * stride, self.classes)
            confidence = <float>(1 / (1 + exp(-<double>best[anchor])))
            mass += confidence
            weight = confidence / mass  # so that a crowd says little more than a few objects do
            fixed[3 * step], fixed[3 * step + 1], fixed[3 * step + 2] = anchor, label, weight
            seen_from, by_place, by_size = boxes[anchor], &self.by_place[label, 0, 0], &self.by_size[label, 0, 0]
            for batch in range((count + BATCH - 1) // BATCH):
                start = batch * BATCH
                length = min(count - start, <Py_ssize_t>BATCH)
                for index in range(length):
                    places[index] = place_of(boxes[start + index], seen_from)
                    sizes[index] = size_of(boxes[start + index], seen_from)
                for index in range(length):
                    row = start + index
                    if places[index] != COINCIDENT and row != anchor:
                        highest = add_influence(
                            logits + row * stride, by_place + places[index] * stride, by_size + sizes[index] * stride,
                            weight, stride,
                        )
                        if owners[row] < 0:
                            best[row] = highest
                    elif owners[row] < 0:
                        owners[row], best[row] = step, -INFINITY
        return MOST_FIXED

    cdef void rival_costs(self, float *logits, double *odds) noexcept nogil:
        """Replace one object's logits by what each class loses in a softmax over its rivals and the background."""
        cdef Py_ssize_t class_id, other
        cdef double total
        for class_id in range(self.classes):
            odds[class_id] = exp(min(logits[class_id], <float>80))
        for class_id in range(self.classes):
            total = 1
            for other in range(self.classes):
                total += self.rivals[class_id, other] * odds[other]
            logits[class_id] = <float>log(total)

    cdef void compete(
        self, float[:, ::1] logits, const int32_t *owners, const float *best, int steps,
        float[:, ::1] costs, double *odds,
    ) noexcept nogil:
        """Give each object one distribution over the classes and the background, from its rows' best logits."""
        cdef Py_ssize_t row, class_id, step
        costs[:, :] = -INFINITY
        for row in range(logits.shape[0]):
            if owners[row] >= 0:
                for class_id in range(self.classes):
                    costs[owners[row], class_id] = max(costs[owners[row], class_id], logits[row, class_id])
        for step in range(steps):
            self.rival_costs(&costs[step, 0], odds)
        for row in range(logits.shape[0]):
            step = owners[row]
            if step < 0:
                if best[row] < FAINTEST_LABEL:
                    continue
                step = MOST_FIXED  # past the limit, a row is an object of its own
                memcpy(&costs[step, 0], &logits[row, 0], self.classes * sizeof(float))
                self.rival_costs(&costs[step, 0], odds)
            for class_id in range(self.classes):
                logits[row, class_id] -= costs[step, class_id]

    def rescore(self, xyxy, const float[:, ::1] given):
        """Return new (n, classes) logits, and the (fixed, 3) row, class and weight of each label that was fixed."""
        cdef Py_ssize_t count = given.shape[0], classes = self.classes, row, class_id
        cdef const FloatBox *boxes = boxes_of(xyxy, count)
        if given.shape[1] != classes:
            raise ValueError(f"there must be {classes} logits per box")
        result, labels = np.empty((count, self.stride), np.float32), np.empty((MOST_FIXED, 3), np.float32)
        if count == 0:
            return result[:, :classes], labels[:0]
        cdef float[:, ::1] logits = result, fixed = labels, costs = np.empty((MOST_FIXED + 1, classes), np.float32)
        cdef float[::1] best = np.empty(count, np.float32)
        cdef int32_t[::1] owners = np.empty(count, np.int32)
        cdef double[::1] odds = np.empty(classes)
        cdef int steps
        with nogil:
            for row in range(count):
                owners[row], best[row] = -1, -INFINITY
                for class_id in range(classes):
                    logits[row, class_id] = given[row, class_id] * self.gain + self.bias
                    best[row] = max(best[row], logits[row, class_id])
                for class_id in range(classes, self.stride):
                    logits[row, class_id] = -INFINITY
            steps = self.fix_labels(boxes, &logits[0, 0], count, &owners[0], &best[0], &fixed[0, 0])
            self.compete(logits, &owners[0], &best[0], steps, costs, &odds[0])
        return np.ascontiguousarray(result[:, :classes]), labels[:steps]
