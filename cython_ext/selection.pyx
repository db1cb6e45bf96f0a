# From candidates (a box and a logit per class) to detections: threshold, suppress within each class, rank.

from libc.math cimport exp

from edge_runtime.stages import FAINTEST_LOGIT

cdef float FAINTEST = FAINTEST_LOGIT


cdef inline float probability(float logit) noexcept nogil:
    return <float>(1 / (1 + exp(-<double>logit)))


cdef inline Py_ssize_t selection_memory(int count, int classes) noexcept nogil:
    return 2 * sizeof(uint64_t) * count * classes + suppressor_memory(min(count, <int>MOST_KEPT))


cdef int select_candidates(
    const FloatBox *boxes, const float *logits, int count, int classes, float threshold, float overlap, float height,
    uint8_t *memory,
) noexcept nogil:
    """Leave keys at the start of `memory`, best first, whose low half is class * count + row; return how many."""
    cdef uint64_t *keys = <uint64_t *>memory
    cdef uint64_t *spare = keys + count * classes
    cdef Suppressor suppressor
    cdef int class_id, row, index, start, stop, before, kept = 0
    cdef float logit
    for class_id in range(classes):
        start = stop = kept
        for row in range(count):
            logit = logits[row * classes + class_id]
            if logit >= FAINTEST and probability(logit) >= threshold:
                keys[stop] = falling_key(logit, class_id * count + row)
                stop += 1
        sort_keys(keys + start, spare, stop - start)
        start_suppressor(&suppressor, <uint8_t *>(spare + count * classes), min(count, <int>MOST_KEPT), overlap, height)
        for index in range(start, stop):
            before = suppressor.count
            if offer_box(&suppressor, boxes[<uint32_t>keys[index] - class_id * count]) == before:
                keys[kept] = keys[index]
                kept += 1
    sort_keys(keys, spare, kept)
    return kept


cdef tuple gather_selection(
    const FloatBox *boxes, const float *logits, int count, int classes, const uint64_t *keys, int kept
):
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
        out_confidence[index] = probability(logits[row * classes + class_id])
    return xyxy, confidence, class_ids


def select(xyxy, logits, float threshold, float overlap, int width, int height):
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
    with nogil:
        for kept in range(count):
            boxes[kept] = in_pixels(clipped_box((<Box *>&given[kept, 0])[0], width, height))
        kept = select_candidates(boxes, scores, count, classes, threshold, overlap, height, keys)
    rows = (memory.copy(np.uint64, (kept,)) & np.uint64(0xFFFFFFFF)).astype(np.int64) % max(count, 1)
    return (*gather_selection(boxes, scores, count, classes, <uint64_t *>keys, kept), rows)
