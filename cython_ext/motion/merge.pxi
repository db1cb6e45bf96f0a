# Joins the detections of a partial scan with those that it left untouched.

import numpy as np


def combine(const float[:, ::1] boxes not None, const float[::1] confidence not None, list kept not None, int first_new):
    """Return the `kept` old rows and those from `first_new` on, best first, and whether an old box meets a new one.

    Windows at the edge of a region also catch the untouched objects next to it, so such boxes may show one object.
    """
    cdef int new, old, count = boxes.shape[0]
    cdef bint meet = False
    if boxes.shape[1] != 4 or confidence.shape[0] != count or not 0 <= first_new <= count:
        raise ValueError("boxes and confidence do not fit together")
    cdef list rows = [(-confidence[new], new) for new in range(first_new, count)]
    for old in kept:
        if not 0 <= old < first_new:
            raise IndexError(f"there is no old row {old}")
        rows.append((-confidence[old], old))
        for new in range(first_new, count):
            meet |= max(boxes[old, 0], boxes[new, 0]) < min(boxes[old, 2], boxes[new, 2]) and (
                max(boxes[old, 1], boxes[new, 1]) < min(boxes[old, 3], boxes[new, 3])
            )
    rows.sort()
    return np.array([row for _, row in rows], np.intp), meet
