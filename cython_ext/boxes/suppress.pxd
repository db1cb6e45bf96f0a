# Greedy suppression: boxes are offered best first, and each is kept unless it overlaps one that was kept before.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from boxes.geometry cimport FloatBox, box_area


cdef enum:
    BANDS = 32  # of the frame's height; each lists the kept boxes that could suppress a box centred in it
    MOST_KEPT = 16384

ctypedef struct Suppressor:
    FloatBox *kept
    uint16_t *members  # [BANDS][capacity]
    int sizes[BANDS]
    int count
    int capacity
    float overlap
    float bands_per_unit


cdef inline Py_ssize_t suppressor_memory(int capacity) noexcept nogil:
    return capacity * (sizeof(FloatBox) + BANDS * sizeof(uint16_t))


cdef inline void start_suppressor(Suppressor *state, uint8_t *memory, int capacity, float overlap, float height) noexcept nogil:
    state.kept, state.members = <FloatBox *>memory, <uint16_t *>(memory + capacity * sizeof(FloatBox))
    state.count, state.capacity, state.overlap, state.bands_per_unit = 0, capacity, overlap, BANDS / height
    memset(state.sizes, 0, sizeof(state.sizes))


cdef inline int band_of(const Suppressor *state, float y) noexcept nogil:
    y *= state.bands_per_unit
    return <int>min(y, <float>(BANDS - 1)) if y > 0 else 0


cdef inline int offer_box(Suppressor *state, FloatBox box) noexcept nogil:
    """Return the index of the first kept box that overlaps this one; else keep it and return its own; -1 when full."""
    cdef float width, height, shared, centre = (box.top + box.bottom) / 2
    cdef int index, band = band_of(state, centre)
    cdef const uint16_t *members = state.members + band * state.capacity
    cdef const FloatBox *other
    for index in range(state.sizes[band]):
        other = &state.kept[members[index]]
        width = min(box.right, other.right) - max(box.left, other.left)
        if width > 0:
            height = min(box.bottom, other.bottom) - max(box.top, other.top)
            shared = width * height
            # In single precision and in this order, as ONNX's NonMaxSuppression does.
            if height > 0 and shared / (box_area(other[0]) + box_area(box) - shared) > state.overlap:
                return members[index]
    if state.count == state.capacity:
        return -1
    # Boxes that overlap by t have centres within (1 - t) * max(1, 1 / 2t) heights of each other.
    cdef float reach = (box.bottom - box.top) * (1.01 - state.overlap) * max(1.0, 0.5 / state.overlap)
    for band in range(band_of(state, centre - reach), band_of(state, centre + reach) + 1):
        state.members[band * state.capacity + state.sizes[band]] = state.count
        state.sizes[band] += 1
    state.kept[state.count] = box
    state.count += 1
    return state.count - 1


cdef inline uint64_t falling_key(float score, uint32_t tie) noexcept nogil:
    """A key that sorts higher scores first, then lower ties."""
    cdef uint32_t bits
    memcpy(&bits, &score, 4)
    return <uint64_t>(bits if bits >> 31 else ~bits << 1 >> 1) << 32 | tie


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
