# From candidates (a box and a logit per class) to detections: threshold, suppress within each class, rank.

from libc.math cimport exp
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from boxes.geometry cimport FloatBox
from boxes.suppress cimport (
    MOST_KEPT, Suppressor, falling_key, offer_box, sort_keys, start_suppressor, suppressor_memory,
)


cdef enum:
    FAINTEST_LOGIT = -6  # as in edge_runtime.stages


cdef inline float probability(float logit) noexcept nogil:
    return <float>(1 / (1 + exp(-<double>logit)))


cdef inline Py_ssize_t selection_memory(int count, int classes) noexcept nogil:
    return 2 * sizeof(uint64_t) * count * classes + suppressor_memory(min(count, <int>MOST_KEPT))


cdef inline int select_candidates(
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
            if logit >= <float>FAINTEST_LOGIT and probability(logit) >= threshold:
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
