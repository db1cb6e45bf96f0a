# Labelling given boxes: confidence-ranked propagation (figure 1 and section 4.4) and full-joint classification (4.2).

from libc.math cimport exp, fabs, log
from libc.stdint cimport int64_t

from boxes.geometry cimport FloatBox
from context.highest cimport first_highest

import numpy as np

cdef double LEAST = 1e-200  # keeps long products out of the slow, denormal range
cdef double CONVERGED = 1e-4
cdef int MOST_ITERATIONS = 50

cdef enum:
    CAUSES = 3


cdef int check_table(const Py_ssize_t *shape, Py_ssize_t classes, Py_ssize_t kinds) except -1:
    if not (0 < classes == shape[0] == shape[2] and shape[1] == kinds):
        raise ValueError(f"the table must have shape ({classes}, {kinds}, {classes})")
    return 0


cdef inline double reweigh(
    double *probabilities, const double *factors, double trust, Py_ssize_t classes
) noexcept nogil:
    """Multiply by the factors, moved towards 1 as `trust` falls from 1, and normalise; return the highest result."""
    cdef double total = 0, best = 0
    cdef Py_ssize_t class_id
    for class_id in range(classes):
        probabilities[class_id] = probabilities[class_id] * (trust * factors[class_id] + (1 - trust)) + LEAST
        total += probabilities[class_id]
        best = max(best, probabilities[class_id])
    total = 1 / total
    for class_id in range(classes):
        probabilities[class_id] *= total
    return best * total


def propagate_labels(
    double[:, ::1] probabilities, xyxy, const double[:, :, ::1] factors, Py_ssize_t neighbors, bint is_weighted
):
    """Fix the most confident label, reweigh its unfixed neighbours by `factors`, and repeat.

    The (n, classes) probabilities are updated in place. If `is_weighted`, a label counts only as far as it is probable.
    Returns the step at which each box was fixed.
    """
    cdef Py_ssize_t count = probabilities.shape[0], classes = probabilities.shape[1], step, anchor, row, label
    cdef const FloatBox *boxes = boxes_of(xyxy, count)
    check_table(factors.shape, classes, PLACES)
    cdef double[::1] reach = neighbourhoods(boxes, count, neighbors), confidence = np.empty(count)
    steps = np.zeros(count, np.int64)
    cdef int64_t[::1] fixed_at = steps
    cdef const double *by_class
    cdef double trust
    with nogil:
        for row in range(count):
            confidence[row] = probabilities[row, first_highest(&probabilities[row, 0], classes)]
        for step in range(count):
            anchor = first_highest(&confidence[0], count)
            label = first_highest(&probabilities[anchor, 0], classes)
            trust = confidence[anchor] if is_weighted else 1
            fixed_at[anchor], confidence[anchor] = step, -1
            for row in range(count):
                if confidence[row] >= 0 and separation(boxes[row], boxes[anchor]) <= reach[anchor]:
                    by_class = &factors[label, place_of(boxes[row], boxes[anchor]), 0]
                    confidence[row] = reweigh(&probabilities[row, 0], by_class, trust, classes)
    return steps


def trace_changes(
    const int64_t[::1] alone, const int64_t[::1] labels, const int64_t[::1] fixed_at, const double[::1] trust, xyxy,
    const double[:, :, ::1] factors, Py_ssize_t neighbors,
):
    """Return (n, 3): the boxes whose fixed labels did most to turn each label from `alone` into `labels`, or -1."""
    cdef Py_ssize_t count = labels.shape[0], row, anchor, rank
    cdef const FloatBox *boxes = boxes_of(xyxy, count)
    check_table(factors.shape, factors.shape[0], PLACES)
    if not alone.shape[0] == fixed_at.shape[0] == trust.shape[0] == count:
        raise ValueError("there must be two labels, a step and a trust per box")
    for row in range(count):
        if min(alone[row], labels[row]) < 0 or max(alone[row], labels[row]) >= factors.shape[0]:
            raise ValueError("a label is not in the table")
    cdef double[::1] reach = neighbourhoods(boxes, count, neighbors), push = np.empty(count)
    causes = np.full((count, CAUSES), -1, np.int64)
    cdef int64_t[:, ::1] out = causes
    cdef const double *by_class
    cdef double doubt
    with nogil:
        for row in range(count):
            if labels[row] == alone[row]:
                continue
            for anchor in range(count):
                push[anchor] = 0
                if fixed_at[anchor] < fixed_at[row] and separation(boxes[row], boxes[anchor]) <= reach[anchor]:
                    by_class = &factors[labels[anchor], place_of(boxes[row], boxes[anchor]), 0]
                    doubt = 1 / trust[anchor] - 1
                    push[anchor] = (by_class[labels[row]] + doubt) / (by_class[alone[row]] + doubt)
            for rank in range(CAUSES):
                anchor = first_highest(&push[0], count)
                if push[anchor] > 1:
                    out[row, rank], push[anchor] = anchor, 0
    return causes


def classify_jointly(const double[:, ::1] priors, xyxy, const double[:, ::1] cooccurrence, Py_ssize_t neighbors):
    """Return (n, classes) probabilities: each box's prior times, for every other box, P(class | label) averaged over
    that box's labels in the iteration before."""
    cdef Py_ssize_t count = priors.shape[0], classes = priors.shape[1], row, other, class_id, label
    cdef const FloatBox *boxes = boxes_of(xyxy, count)
    if not 0 < classes == cooccurrence.shape[0] == cooccurrence.shape[1]:
        raise ValueError(f"the table must have shape ({classes}, {classes})")
    result = np.array(priors)
    cdef double[:, ::1] current = result, messages = np.empty((count, classes))
    cdef double[::1] reach = neighbourhoods(boxes, count, neighbors)
    cdef double[::1] everyone = np.empty(classes), received = np.empty(classes)
    cdef bint from_all = neighbors >= count - 1
    cdef double total, change
    with nogil:
        for _ in range(MOST_ITERATIONS):
            everyone[:] = 0
            for row in range(count):
                for class_id in range(classes):
                    total = 0
                    for label in range(classes):
                        total += current[row, label] * cooccurrence[label, class_id]
                    messages[row, class_id] = log(total)
                    everyone[class_id] += messages[row, class_id]
            change = 0
            for row in range(count):
                for class_id in range(classes):
                    received[class_id] = everyone[class_id] - messages[row, class_id] if from_all else 0
                for other in range(0 if from_all else count):
                    if other != row and separation(boxes[row], boxes[other]) <= reach[other]:
                        for class_id in range(classes):
                            received[class_id] += messages[other, class_id]
                total = received[first_highest(&received[0], classes)]
                for class_id in range(classes):
                    received[class_id] = exp(received[class_id] - total)
                reweigh(&received[0], &priors[row, 0], 1, classes)
                for class_id in range(classes):
                    change = max(change, fabs(received[class_id] - current[row, class_id]))
                    current[row, class_id] = received[class_id]
            if change < CONVERGED:
                break
    return result
