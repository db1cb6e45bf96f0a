# Joins the detections of a partial scan with those that it left untouched.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from boxes.geometry cimport FloatBox, box_area

import numpy as np

# Boxes that share less than this fraction of the smaller are taken for neighbours. Lower asks the detector more often.
cdef float NEIGHBOURS = 0.3


def combine(old, list kept not None, new, float overlap):
    """Join the `kept` rows of the `old` detections with the `new`, best first.

    Windows at the edge of a region also catch the untouched objects next to it, so of an old and a new box of one class
    that overlap the weaker one goes. Returns the boxes, confidences and classes; their rows, counted through `old` and
    on through `new`; and whether an old and a new box that remain may still show one object.
    """
    cdef const float[:, ::1] old_boxes = old.xyxy, new_boxes = new.xyxy
    cdef const float[::1] old_confidence = old.confidence, new_confidence = new.confidence
    cdef const int64_t[::1] old_classes = old.class_id, new_classes = new.class_id
    cdef int row, other, first_new = old_boxes.shape[0], count = new_boxes.shape[0]
    if not (
        old_boxes.shape[1] == new_boxes.shape[1] == 4
        and old_confidence.shape[0] == old_classes.shape[0] == first_new
        and new_confidence.shape[0] == new_classes.shape[0] == count
    ):
        raise ValueError("boxes, confidence and classes do not fit together")
    cdef FloatBox a, b
    cdef float shared
    cdef list doubtful = []
    cdef dict ranks = {first_new + other: -new_confidence[other] for other in range(count)}
    for row in kept:
        if not 0 <= row < first_new:
            raise IndexError(f"there is no old row {row}")
        ranks[row], a = -old_confidence[row], (<const FloatBox *>&old_boxes[row, 0])[0]
        for other in range(count):
            b = (<const FloatBox *>&new_boxes[other, 0])[0]
            shared = max(min(a.right, b.right) - max(a.left, b.left), 0) * (min(a.bottom, b.bottom) - max(a.top, b.top))
            if old_classes[row] == new_classes[other] and shared > overlap * (box_area(a) + box_area(b) - shared):
                ranks.pop(first_new + other if new_confidence[other] <= old_confidence[row] else row, None)
            elif shared > NEIGHBOURS * min(box_area(a), box_area(b)):
                doubtful.append((row, first_new + other))
    cdef list rows = sorted(ranks, key=ranks.get)
    boxes, confidence, classes = np.empty((len(rows), 4), "f"), np.empty(len(rows), "f"), np.empty(len(rows), np.int64)
    cdef float[:, ::1] out_boxes = boxes
    cdef float[::1] out_confidence = confidence
    cdef int64_t[::1] out_classes = classes
    for other, row in enumerate(rows):
        memcpy(&out_boxes[other, 0], &old_boxes[row, 0] if row < first_new else &new_boxes[row - first_new, 0], 16)
        out_confidence[other] = -ranks[row]
        out_classes[other] = old_classes[row] if row < first_new else new_classes[row - first_new]
    return boxes, confidence, classes, rows, any([pair[0] in ranks and pair[1] in ranks for pair in doubtful])
