# Joins the detections of a partial scan with those that it left untouched.


def combine(
    const float[:, ::1] boxes not None,
    const float[::1] confidence not None,
    const int64_t[::1] classes not None,
    list kept not None,
    int first_new,
    float overlap,
):
    """Return the rows, best first, that remain of the `kept` old boxes and those from `first_new` on.

    Windows at the edge of a region also catch the untouched objects next to it, so of an old and a new box that overlap
    the weaker one goes.
    """
    cdef int new, old, count = boxes.shape[0]
    if boxes.shape[1] != 4 or confidence.shape[0] != count or classes.shape[0] != count or not 0 <= first_new <= count:
        raise ValueError("boxes, confidence and classes do not fit together")
    cdef set rows = set(range(first_new, count))
    for old in kept:
        if not 0 <= old < first_new:
            raise IndexError(f"there is no old row {old}")
        rows.add(old)
        for new in range(first_new, count):
            if classes[new] == classes[old] and _iou(&boxes[new, 0], &boxes[old, 0]) > overlap:
                rows.discard(new if confidence[new] <= confidence[old] else old)
    return np.array([row for _, row in sorted([(-confidence[new], new) for new in rows])], np.intp)


cdef inline float _iou(const float *a, const float *b) noexcept:
    cdef float shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)
