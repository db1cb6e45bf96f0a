# From the cascades' hits to candidates: group hits into proposals, verify and move them, merge, and fuse the evidence.

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from boost.pyramid cimport Search, hit_box, is_wanted
from boost.scan cimport Hit, Hits, Trees, hit_of
from boost.verifier cimport Verifier, moved_box, verify_box
from boxes.geometry cimport Box, FloatBox, clipped_box, in_pixels
from boxes.suppress cimport Suppressor, falling_key, new_suppressor, offer_box, sort_keys
from image.octaves cimport LUMA, Octaves, Plane


cdef enum:
    OUTPUT_UNIT = 1024
    WEAKEST_PROPOSAL = -4608  # the verifier's best logit, in OUTPUT_UNITs, below which a proposal is dropped
    MOST_PROPOSALS = 262144  # in a frame, however crowded: this bounds the memory
    # A frame is a crowd, and twice as many proposals are verified, while one in this many so far has a logit over -1.
    # A higher number misses fewer objects among many false proposals, and spends longer on busy frames.
    CROWD_RATIO = 4
    # IoUs, in 10,000ths. Higher ones keep close neighbours apart, and leave more proposals to verify.
    # Not round numbers: boxes on a grid often overlap by exactly a half, and such ties would hang on rounding.
    GROUP_OVERLAP = 4503
    MERGE_OVERLAP = 6507

# Rows of `evidence` are [3][classes]: the first logits, the last logits, and the summed margins of each class's hits.
ctypedef struct Objects:
    Box *boxes
    int32_t *evidence
    int count
    int classes


cdef inline int32_t *evidence_of(const Objects *objects, int row) noexcept nogil:
    return objects.evidence + <Py_ssize_t>row * 3 * objects.classes


cdef inline int32_t best_first_logit(const Objects *objects, int row) noexcept nogil:
    cdef const int32_t *logits = evidence_of(objects, row)
    cdef int32_t best = logits[0]
    cdef int class_id
    for class_id in range(1, objects.classes):
        best = max(best, logits[class_id])
    return best


cdef inline void group_hits(const Search *search, Hits *hits, Objects *out, uint8_t *memory) noexcept nogil:
    """Make the best hits of any class into proposals, in their order. Every other hit supports the one it overlaps."""
    cdef Suppressor suppressor
    cdef const Trees *trees
    cdef int index, row, member, count = 0
    cdef Hit hit
    cdef Box box
    for index in range(hits.count):
        hits.keys[count] = hits.keys[index]
        count += is_wanted(search, hit_of(hits.keys[index]))
    hits.count = count
    sort_keys(hits.keys, hits.keys + hits.capacity, count)
    suppressor = new_suppressor(memory, count, GROUP_OVERLAP / 1e4, search.width, search.height)
    out.count = 0
    for index in range(count):
        hit = hit_of(hits.keys[index])
        box = clipped_box(hit_box(search, hit), search.width, search.height)
        row = offer_box(&suppressor, in_pixels(box), 0)
        if row >= MOST_PROPOSALS:
            continue
        if row == out.count:
            out.boxes[row] = box
            memset(evidence_of(out, row), 0, 3 * out.classes * sizeof(int32_t))
            out.count += 1
        trees = &search.cascades[hit.cascade]
        for member in range(trees.class_count):
            evidence_of(out, row)[2 * out.classes + trees.classes[member]] += hit.margin


cdef inline void verify_object(
    const Verifier *network, const Octaves *image, Objects *objects, int row, bint is_first, uint8_t *memory
) noexcept nogil:
    """Score one object for every class, and move its box."""
    cdef const int32_t *outputs = verify_box(network, image, objects.boxes[row], memory)
    cdef int32_t *evidence = evidence_of(objects, row)
    cdef const Plane *frame = &image.planes[LUMA][0]
    if is_first:
        memcpy(evidence, outputs, objects.classes * sizeof(int32_t))
    memcpy(evidence + objects.classes, outputs, objects.classes * sizeof(int32_t))
    objects.boxes[row] = clipped_box(moved_box(objects.boxes[row], outputs + objects.classes), frame.width, frame.height)


cdef inline bint is_crowd(const Objects *proposals, int verified) noexcept nogil:
    cdef int row, likely = 0
    for row in range(verified):
        likely += best_first_logit(proposals, row) >= -OUTPUT_UNIT
    return likely * CROWD_RATIO >= verified


cdef inline void merge_objects(
    const Search *search, const Objects *proposals, Objects *out, uint8_t *memory
) noexcept nogil:
    """Drop the hopeless proposals, and merge those that moved onto the same object, pooling their support."""
    cdef uint64_t *keys = <uint64_t *>memory
    cdef Suppressor suppressor
    cdef int index, source, row, class_id, count = 0, classes = out.classes
    cdef int32_t best
    for source in range(proposals.count):
        best = best_first_logit(proposals, source)
        if best >= WEAKEST_PROPOSAL:
            keys[count] = falling_key(best, source)
            count += 1
    sort_keys(keys, keys + count, count)
    suppressor = new_suppressor(<uint8_t *>(keys + 2 * count), count, MERGE_OVERLAP / 1e4, search.width, search.height)
    out.count = 0
    for index in range(count):
        source = <uint32_t>keys[index]
        row = offer_box(&suppressor, in_pixels(proposals.boxes[source]), 0)
        if row == out.count:
            out.boxes[row] = proposals.boxes[source]
            memcpy(evidence_of(out, row), evidence_of(proposals, source), 3 * classes * sizeof(int32_t))
            out.count += 1
        else:
            for class_id in range(2 * classes, 3 * classes):
                evidence_of(out, row)[class_id] += evidence_of(proposals, source)[class_id]


cdef inline void evidence_terms(const Objects *objects, int row, int class_id, float *terms) noexcept nogil:
    """The three numbers that fusion weighs. A square root is exact on every CPU, where a logarithm is not."""
    cdef const int32_t *evidence = evidence_of(objects, row) + class_id
    terms[0] = <float>evidence[0] / <float>OUTPUT_UNIT
    terms[1] = <float>evidence[objects.classes] / <float>OUTPUT_UNIT
    terms[2] = sqrtf(sqrtf(<float>evidence[2 * objects.classes]))


cdef inline void fuse_evidence(
    const Objects *objects, const float *fusion, FloatBox *boxes, float *logits
) noexcept nogil:
    cdef float terms[3]
    cdef const float *weights
    cdef int row, class_id
    for row in range(objects.count):
        boxes[row] = in_pixels(objects.boxes[row])
        for class_id in range(objects.classes):
            evidence_terms(objects, row, class_id, terms)
            weights = fusion + 4 * class_id
            logits[row * objects.classes + class_id] = (
                terms[0] * weights[0] + terms[1] * weights[1] + terms[2] * weights[2] + weights[3]
            )
