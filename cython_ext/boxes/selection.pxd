# From candidates (a box and a logit per class) to detections: threshold, suppress within each class, and rank.
#
# Then each object gets one box. A second reading of it, as another class or as a nested box, is demoted below any
# usual threshold. It is not dropped: where the first reading is wrong, the second still counts towards recall.

from libc.math cimport exp
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from boxes.geometry cimport FloatBox
from boxes.suppress cimport (
    NESTED_SIDES, Suppressor, falling_key, new_suppressor, offer_box, score_of, sort_keys, suppressor_memory,
)


cdef enum:
    FAINTEST_LOGIT = -6  # as in edge_runtime.stages

ctypedef struct Selection:
    float threshold
    float overlap
    const float *duplicate_limits  # as in Model, or NULL
    int width
    int height


cdef inline float probability(float logit) noexcept nogil:
    return <float>(1 / (1 + exp(-<double>logit)))


cdef inline float demoted(float logit) noexcept nogil:
    """Squeeze logits, in their order, under a confidence of 0.09. Those under 0.06 stay as they are."""
    return min(logit, min(logit, <float>4) / <float>16 - <float>2.625)


cdef inline Py_ssize_t selection_memory(int count, int classes) noexcept nogil:
    return 2 * sizeof(uint64_t) * count * classes + suppressor_memory(count * classes)


cdef inline int demote_duplicates(
    const FloatBox *boxes, int count, int classes, const Selection *rule, uint64_t *keys, int ranked, uint8_t *memory
) noexcept nogil:
    """Rewrite ranked keys, and return how many still reach the threshold."""
    cdef Suppressor suppressor = new_suppressor(memory, ranked, 1, rule.width, rule.height)
    cdef int index, before, kept = 0
    cdef uint32_t pair
    cdef float logit
    suppressor.limits, suppressor.classes, suppressor.reach = rule.duplicate_limits, classes, 0.51 * NESTED_SIDES
    for index in range(ranked):
        pair, logit, before = <uint32_t>keys[index], score_of(keys[index]), suppressor.count
        if demoted(logit) < logit and offer_box(&suppressor, boxes[pair % count], pair // count) < before:
            logit = demoted(logit)
            if probability(logit) < rule.threshold:
                continue
        keys[kept] = falling_key(logit, pair)
        kept += 1
    return kept


cdef inline int select_candidates(
    const FloatBox *boxes, const float *logits, int count, int classes, const Selection *rule, uint8_t *memory
) noexcept nogil:
    """Leave falling keys of (logit, class * count + row) at the start of `memory`, and return how many."""
    cdef uint64_t *keys = <uint64_t *>memory
    cdef uint64_t *spare = keys + count * classes
    cdef uint8_t *scratch = <uint8_t *>(spare + count * classes)
    cdef Suppressor suppressor
    cdef int class_id, row, index, start, stop, before, kept = 0
    cdef float logit
    for class_id in range(classes):
        start = stop = kept
        for row in range(count):
            logit = logits[row * classes + class_id]
            if logit >= <float>FAINTEST_LOGIT and probability(logit) >= rule.threshold:
                keys[stop] = falling_key(logit, class_id * count + row)
                stop += 1
        sort_keys(keys + start, spare, stop - start)
        suppressor = new_suppressor(scratch, stop - start, rule.overlap, rule.width, rule.height)
        for index in range(start, stop):
            before = suppressor.count
            if offer_box(&suppressor, boxes[<uint32_t>keys[index] - class_id * count], class_id) == before:
                keys[kept] = keys[index]
                kept += 1
    sort_keys(keys, spare, kept)
    if rule.duplicate_limits != NULL and kept > 1:
        kept = demote_duplicates(boxes, count, classes, rule, keys, kept, scratch)
        sort_keys(keys, spare, kept)
    return kept
