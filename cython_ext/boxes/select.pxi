# Selection as Python calls it. Needs Buffer.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from boxes.geometry cimport BOX_UNIT, Box, FloatBox, clipped_box, in_pixels
from boxes.selection cimport Selection, probability, select_candidates, selection_memory
from boxes.suppress cimport score_of
from common.memory cimport address_of

import numpy as np


def to_box_units(xyxy):
    """Return (n, 4) pixel boxes in the kernels' fixed point."""
    return np.rint(np.asarray(xyxy, np.float32).reshape(-1, 4) * BOX_UNIT).astype(np.int32, order="C")


cdef tuple gather_selection(const FloatBox *boxes, int count, const uint64_t *keys, int kept):
    xyxy, confidence, class_ids = np.empty((kept, 4), np.float32), np.empty(kept, np.float32), np.empty(kept, np.int64)
    if kept == 0:
        return xyxy, confidence, class_ids
    cdef FloatBox *out_boxes = <FloatBox *>address_of(xyxy)
    cdef float *out_confidence = <float *>address_of(confidence)
    cdef int64_t *out_class = <int64_t *>address_of(class_ids)
    cdef int index, row, class_id
    for index in range(kept):
        class_id, row = <uint32_t>keys[index] // count, <uint32_t>keys[index] % count
        out_boxes[index], out_class[index] = boxes[row], class_id
        out_confidence[index] = probability(score_of(keys[index]))
    return xyxy, confidence, class_ids


cdef const float *limits_of(limits, int classes) except? NULL:
    """Borrow Model.duplicate_limits, which may be None."""
    if limits is None:
        return NULL
    if limits.dtype != np.float32 or limits.nbytes != 4 * classes * classes:
        raise ValueError("the duplicate limits must be float32, with a row and a column for each class")
    return <const float *>address_of(limits)


def select(xyxy, logits, float threshold, float overlap, int width, int height, duplicate_limits=None):
    """Return the xyxy, confidence and class_id of the detections among candidates, and the row of each."""
    logits = np.ascontiguousarray(logits, np.float32)
    cdef int count = logits.shape[0], classes = logits.shape[1], kept
    cdef const int32_t[:, ::1] given = to_box_units(xyxy)
    if given.shape[0] != count:
        raise ValueError("there must be one row of logits per box")
    cdef Buffer box_memory = Buffer(), memory = Buffer()
    cdef FloatBox *boxes = <FloatBox *>box_memory.reserve(count * sizeof(FloatBox))
    cdef uint8_t *keys = memory.reserve(selection_memory(count, classes))
    cdef const float *scores = <const float *>address_of(logits)
    cdef Selection rule = Selection(threshold, overlap, limits_of(duplicate_limits, classes), width, height)
    with nogil:
        for kept in range(count):
            boxes[kept] = in_pixels(clipped_box((<Box *>&given[kept, 0])[0], width, height))
        kept = select_candidates(boxes, scores, count, classes, &rule, keys)
    rows = (memory.copy(np.uint64, (kept,)) & np.uint64(0xFFFFFFFF)).astype(np.int64) % max(count, 1)
    return (*gather_selection(boxes, count, <uint64_t *>keys, kept), rows)
