# Confidence-ranked propagation among a frame's candidates, most of which are background.
#
# It works on log-odds, in single precision and in the order written, so that every CPU and ONNX fix the same labels.

from edge_runtime.context import model as context_model

cdef int MOST_FIXED = context_model.MOST_FIXED
cdef float FAINTEST_LABEL = context_model.FAINTEST_LABEL


cdef inline float highest(const float *values, Py_ssize_t count) noexcept nogil:
    cdef float best = values[0]
    cdef Py_ssize_t index
    for index in range(1, count):
        best = max(best, values[index])
    return best


@cython.final
cdef class Rescorer:
    """A model's Rescoring as the kernels read it. It never changes, so threads share it."""

    cdef const float[:, :, ::1] by_place, by_size
    cdef const uint8_t[:, ::1] rivals
    cdef float gain, bias
    cdef Py_ssize_t classes

    def __init__(self, rescoring):
        self.by_place, self.by_size = rescoring.tables()
        self.rivals, self.gain, self.bias = rescoring.rivals, rescoring.gain, rescoring.bias
        self.classes = self.rivals.shape[0]

    cdef int fix_labels(
        self, const Box *boxes, float *logits, Py_ssize_t count, int32_t *owners, float *best, float *fixed
    ) noexcept nogil:
        """Update the logits; give each fixed label's row, class and weight, and the step that took in each row."""
        cdef Py_ssize_t classes = self.classes, row, anchor, label, class_id
        cdef int step, place
        cdef float confidence, weight, mass = 1
        cdef float *own
        cdef const float *by_place
        cdef const float *by_size
        for row in range(count):
            for class_id in range(row * classes, (row + 1) * classes):
                logits[class_id] = logits[class_id] * self.gain + self.bias
            owners[row], best[row] = -1, highest(logits + row * classes, classes)
        for step in range(MOST_FIXED):
            anchor = first_highest(best, count)
            if not best[anchor] >= FAINTEST_LABEL:
                return step
            label = first_highest(logits + anchor * classes, classes)
            confidence = <float>(1 / (1 + exp(-<double>best[anchor])))
            mass += confidence
            weight = confidence / mass  # so that a crowd says little more than a few objects do
            fixed[3 * step], fixed[3 * step + 1], fixed[3 * step + 2] = anchor, label, weight
            for row in range(count):
                place = COINCIDENT if row == anchor else place_of(boxes[row], boxes[anchor])
                if place == COINCIDENT:
                    if owners[row] < 0:
                        owners[row], best[row] = step, -INFINITY
                    continue
                own = logits + row * classes
                by_place = &self.by_place[label, place, 0]
                by_size = &self.by_size[label, size_of(boxes[row], boxes[anchor]), 0]
                for class_id in range(classes):
                    own[class_id] += weight * (by_place[class_id] + by_size[class_id])
                if owners[row] < 0:
                    best[row] = highest(own, classes)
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

    def rescore(self, xyxy, given):
        """Return new (n, classes) logits, and the (fixed, 3) row, class and weight of each label that was fixed."""
        result = np.array(given, np.float32, order="C")
        cdef float[:, ::1] logits = result
        cdef Py_ssize_t count = logits.shape[0], classes = self.classes, row, class_id
        cdef const Box *boxes = boxes_of(xyxy, count)
        if logits.shape[1] != classes:
            raise ValueError(f"there must be {classes} logits per box")
        labels = np.empty((MOST_FIXED, 3), np.float32)
        if count == 0:
            return result, labels[:0]
        cdef float[:, ::1] fixed = labels, objects = np.empty((MOST_FIXED + 1, classes), np.float32)
        cdef float[::1] best = np.empty(count, np.float32)
        cdef int32_t[::1] owners = np.empty(count, np.int32)
        cdef double[::1] odds = np.empty(classes)
        cdef int step, steps
        with nogil:
            steps = self.fix_labels(boxes, &logits[0, 0], count, &owners[0], &best[0], &fixed[0, 0])
            objects[:, :] = -INFINITY
            for row in range(count):
                if owners[row] >= 0:
                    for class_id in range(classes):
                        objects[owners[row], class_id] = max(objects[owners[row], class_id], logits[row, class_id])
            for step in range(steps):
                self.rival_costs(&objects[step, 0], &odds[0])
            for row in range(count):
                step = owners[row]
                if step < 0:
                    if best[row] < FAINTEST_LABEL:
                        continue
                    step = MOST_FIXED  # past the limit, a row is an object of its own
                    for class_id in range(classes):
                        objects[step, class_id] = logits[row, class_id]
                    self.rival_costs(&objects[step, 0], &odds[0])
                for class_id in range(classes):
                    logits[row, class_id] -= objects[step, class_id]
        return result, labels[:steps]
