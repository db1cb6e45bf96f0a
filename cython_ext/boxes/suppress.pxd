# Greedy suppression: boxes are offered best first, and each is kept unless it conflicts with one that was kept before.
#
# Kept boxes are listed in a grid by their centres, so the work grows in proportion to the boxes.

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from boxes.geometry cimport FloatBox, box_area


cdef enum:
    BOXES_PER_CELL = 16  # of those offered: fewer make more cells to visit, and more make longer lists
    NESTED_SIDES = 3  # a box with a side over this many times another's is another object, even if it holds that one

ctypedef struct Kept:
    FloatBox box
    int32_t class_id
    int32_t next  # in its cell, or -1

ctypedef struct Suppressor:
    Kept *kept
    int32_t *cells  # [side][side][2]: the first and the last box of each, or -1
    int side
    int count
    float columns_per_pixel
    float rows_per_pixel
    float reach  # how far apart the centres of conflicting boxes can be, in sides of either
    float overlap
    const float *limits  # if not NULL, Model.duplicate_limits decide in place of `overlap`
    int classes


cdef inline int grid_side(int offers) noexcept nogil:
    return 1 + <int>sqrt(offers // BOXES_PER_CELL)


cdef inline Py_ssize_t suppressor_memory(int offers) noexcept nogil:
    return <Py_ssize_t>offers * sizeof(Kept) + 2 * sizeof(int32_t) * grid_side(offers) * grid_side(offers)


cdef inline Suppressor new_suppressor(
    uint8_t *memory, int offers, float overlap, float width, float height
) noexcept nogil:
    cdef int side = grid_side(offers)
    cdef int32_t *cells = <int32_t *>(<Kept *>memory + offers)
    cdef float reach = (1.01 - overlap) * max(1.0, 0.5 / overlap)
    memset(cells, 255, 2 * sizeof(int32_t) * side * side)
    return Suppressor(<Kept *>memory, cells, side, 0, side / width, side / height, reach, overlap, NULL, 0)


cdef inline int cell_at(const Suppressor *state, float position) noexcept nogil:
    return <int>min(position, <float>(state.side - 1)) if position > 0 else 0


cdef inline bint has_like_sides(FloatBox a, FloatBox b) noexcept nogil:
    cdef float widths[2]
    cdef float heights[2]
    widths[0], widths[1], heights[0], heights[1] = a.right - a.left, b.right - b.left, a.bottom - a.top, b.bottom - b.top
    return (
        max(widths[0], widths[1]) <= NESTED_SIDES * min(widths[0], widths[1])
        and max(heights[0], heights[1]) <= NESTED_SIDES * min(heights[0], heights[1])
    )


cdef inline bint conflicts(const Suppressor *state, const Kept *other, FloatBox box, int class_id) noexcept nogil:
    cdef float width = min(box.right, other.box.right) - max(box.left, other.box.left)
    cdef float height = min(box.bottom, other.box.bottom) - max(box.top, other.box.top)
    if width <= 0 or height <= 0:
        return False
    cdef float shared = width * height, limit = state.overlap
    if state.limits != NULL:
        limit = state.limits[other.class_id * state.classes + class_id]
        if other.class_id == class_id:
            return shared / min(box_area(other.box), box_area(box)) > limit and has_like_sides(box, other.box)
    # In single precision and in this order, as ONNX's NonMaxSuppression does.
    return shared / (box_area(other.box) + box_area(box) - shared) > limit


cdef inline int offer_box(Suppressor *state, FloatBox box, int class_id) noexcept nogil:
    """Return the index of the first kept box that conflicts with this one; else keep it and return its own."""
    cdef float x = (box.left + box.right) / 2 * state.columns_per_pixel
    cdef float y = (box.top + box.bottom) / 2 * state.rows_per_pixel
    cdef float across = (box.right - box.left) * state.reach * state.columns_per_pixel
    cdef float down = (box.bottom - box.top) * state.reach * state.rows_per_pixel
    cdef int row, column, index, first = state.count
    for row in range(cell_at(state, y - down), cell_at(state, y + down) + 1):
        for column in range(cell_at(state, x - across), cell_at(state, x + across) + 1):
            index = state.cells[2 * (row * state.side + column)]
            while 0 <= index < first:
                if conflicts(state, &state.kept[index], box, class_id):
                    first = index
                index = state.kept[index].next
    if first < state.count:
        return first
    cdef int32_t *ends = state.cells + 2 * (cell_at(state, y) * state.side + cell_at(state, x))
    if ends[0] < 0:
        ends[0] = first
    else:
        state.kept[ends[1]].next = first
    ends[1], state.kept[first] = first, Kept(box, class_id, -1)
    state.count += 1
    return first


cdef inline uint64_t falling_key(float score, uint32_t tie) noexcept nogil:
    """A key that sorts higher scores first, then lower ties."""
    cdef uint32_t bits
    memcpy(&bits, &score, 4)
    return <uint64_t>(bits if bits >> 31 else ~bits << 1 >> 1) << 32 | tie


cdef inline float score_of(uint64_t key) noexcept nogil:
    cdef uint32_t bits = key >> 32
    cdef float score
    bits = bits if bits >> 31 else ~bits << 1 >> 1
    memcpy(&score, &bits, 4)
    return score


cdef inline void sort_keys(uint64_t *keys, uint64_t *spare, int count) noexcept nogil:
    """Merge sort without branches on the data; `spare` is as long as `keys`."""
    if count < 2:
        return
    cdef int half = count // 2, first = 0, second = half
    cdef bint takes_second
    sort_keys(keys, spare, half)
    sort_keys(keys + half, spare, count - half)
    memcpy(spare, keys, half * sizeof(uint64_t))
    while first < half and second < count:
        takes_second = keys[second] < spare[first]
        keys[first + second - half] = min(keys[second], spare[first])
        second += takes_second
        first += not takes_second
    memcpy(keys + first + second - half, spare + first, (half - first) * sizeof(uint64_t))
