# Runs one cascade over the windows of a tile.
#
# LANES neighbouring windows form a block: each test is two loads, a subtraction and a comparison for all of them, and
# the leaf is one table lookup. One tree at a time goes over the blocks that still hold a live window, so its cell
# offsets stay in registers and no branch depends on the picture. A rejected window stays rejected whatever its block does.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from boost.channels cimport Channels
from simd cimport *


cdef enum:
    DEPTH = 4
    GROUP = 4
    WINDOW_MARGIN = 1
    EFFORTS = 3
    CHUNK = 2048  # windows scanned together: their cells fit the first-level cache
    REJECTED = -32768
    HIT_ORIGIN = 64  # added to a hit's cell, which may lie left of or above the frame
    HIGHEST_MARGIN = 32767

ctypedef struct Trees:
    const uint8_t *cells  # the arrays of model.boost.Cascade
    const int8_t *thresholds
    const int8_t *leaves
    const int16_t *rejection
    int groups
    const int32_t *classes  # set by Engine
    int class_count
    int columns
    int rows
    double smallest[EFFORTS]

# Cells left..right and top..bottom, half-open.
ctypedef struct Span:
    int left
    int top
    int right
    int bottom

ctypedef struct Hit:
    int margin  # of the score above the last rejection threshold
    int cascade
    int level
    int row  # of the box's top left cell
    int column

# Hits are kept as keys that sort best first, with ties by cascade (and so by class), level, row and column.
ctypedef struct Hits:
    uint64_t *keys
    int32_t count  # may pass the capacity; the caller then scans again with more
    int32_t capacity


cdef inline uint64_t hit_key(Hit hit) noexcept nogil:
    cdef uint64_t key = HIGHEST_MARGIN - min(hit.margin, <int>HIGHEST_MARGIN)
    return (((key << 10 | hit.cascade) << 7 | hit.level) << 16 | hit.row + HIT_ORIGIN) << 16 | hit.column + HIT_ORIGIN


cdef inline Hit hit_of(uint64_t key) noexcept nogil:
    return Hit(
        HIGHEST_MARGIN - <int>(key >> 49),
        key >> 39 & 1023,
        key >> 32 & 127,
        <int>(key >> 16 & 65535) - HIT_ORIGIN,
        <int>(key & 65535) - HIT_ORIGIN,
    )


cdef inline vec add_test(vec bits, const uint8_t *first, const uint8_t *second, vec threshold) noexcept nogil:
    return v_push_bit(bits, v_greater_i8(v_sub8(v_load(first), v_load(second)), threshold))


cdef inline void run_tree(
    const Trees *trees, int tree, Channels channels, const uint8_t *origin, const int32_t *blocks, int count,
    int8_t *sums, bint starts_group,
) noexcept nogil:
    """Add one tree's leaves to `sums`, which has a vector for each live block."""
    cdef const uint8_t *cell = trees.cells + tree * DEPTH * 6
    cdef const uint8_t *at[2 * DEPTH]
    cdef vec thresholds[DEPTH]
    cdef Py_ssize_t index, block, test
    for index in range(2 * DEPTH):
        at[index] = origin + (cell[0] * channels.stride + cell[1] + cell[2] * channels.plane)
        cell += 3
    for test in range(DEPTH):
        thresholds[test] = v_splat8(trees.thresholds[tree * DEPTH + test])
    cdef vec bits, leaves = v_load_table(trees.leaves + 16 * tree)
    for index in range(count):
        block = blocks[index]
        bits = v_splat8(0)
        for test in range(DEPTH):
            bits = add_test(bits, at[2 * test] + block, at[2 * test + 1] + block, thresholds[test])
        bits = v_lookup(leaves, bits)
        v_store(sums, bits if starts_group else v_add8(v_load(sums), bits))
        sums += LANES


cdef inline vec add_or_reject(int16_t *scores, vec sums, vec threshold) noexcept nogil:
    cdef vec before = v_load(scores), after = v_add16(before, sums)
    cdef vec lives = v_and_not(v_greater_i16(after, threshold), v_greater_i16(v_splat16(REJECTED + 1), before))
    v_store(scores, v_select(lives, after, v_splat16(REJECTED)))
    return lives


cdef inline int64_t scan_tile(
    const Trees *trees, int effort, Channels channels, Span windows, Hit first, Hits *hits
) noexcept nogil:
    """Score the windows whose top left cells are `windows` of the tile, and return the trees run times their lanes.

    `first` is what a hit at the tile's first cell would be.
    """
    cdef const int16_t *rejection = trees.rejection + effort * trees.groups
    cdef int16_t scores[CHUNK]
    cdef int8_t sums[CHUNK]
    cdef int32_t blocks[CHUNK >> 4]
    cdef int stride = channels.stride
    cdef int start = windows.top * stride + windows.left, stop = (windows.bottom - 1) * stride + windows.right
    cdef int length, count, kept, index, lane, group, tree, block, row, slot
    cdef int64_t work = 0
    cdef vec threshold, added, lives
    cdef Hit hit = first
    while start < stop:
        length = min(stop - start, <int>CHUNK)
        count = (length + LANES - 1) // LANES
        for index in range(count):
            blocks[index] = index * LANES
            v_store(scores + index * LANES, v_splat16(REJECTED))
            v_store(scores + index * LANES + LANES // 2, v_splat16(REJECTED))
        for row in range(start // stride, (start + length - 1) // stride + 1):
            index = max(row * stride + windows.left - start, 0)
            memset(scores + index, 0, 2 * max(min(row * stride + windows.right - start, length) - index, 0))

        for group in range(trees.groups):
            work += count * LANES * GROUP
            run_tree(trees, GROUP * group, channels, channels.cells + start, blocks, count, sums, True)
            for tree in range(GROUP * group + 1, GROUP * group + GROUP):
                run_tree(trees, tree, channels, channels.cells + start, blocks, count, sums, False)
            threshold = v_splat16(rejection[group])
            kept = 0
            for index in range(count):
                block, added = blocks[index], v_load(sums + index * LANES)
                lives = add_or_reject(scores + block, v_widen_low_i8(added), threshold)
                lives = v_or(lives, add_or_reject(scores + block + LANES // 2, v_widen_high_i8(added), threshold))
                blocks[kept] = block
                kept += v_any(lives)
            count = kept
            if count == 0:
                break

        for index in range(count):
            for lane in range(blocks[index], blocks[index] + LANES):
                if scores[lane] != REJECTED:
                    hit.margin = scores[lane] - rejection[trees.groups - 1]
                    hit.row, hit.column = first.row + (start + lane) // stride, first.column + (start + lane) % stride
                    slot = counter_add(&hits.count, 1)
                    if 0 <= slot < hits.capacity:
                        hits.keys[slot] = hit_key(hit)
        start += length
    return work
