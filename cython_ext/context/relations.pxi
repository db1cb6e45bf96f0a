# How one box relates to another, in terms that are the same at any scale, anywhere in the frame, and in a mirror.
#
# Its place: three bands across, five down, and one for the same spot. Offsets are between centres, in units of the two
# boxes' mean side, so boxes touch at 1. The place is five times the number of ACROSS limits that the offset passes on
# either side, plus the number of DOWN limits. Its size: the number of AREAS that the ratio of the two areas passes.

from libc.math cimport INFINITY, fabsf
from libc.stdint cimport uint8_t

from boxes.geometry cimport FloatBox, box_area

import numpy as np

cdef int PLACES = 16, SIZES = 7, COINCIDENT = 15
# Not round numbers: boxes on a grid would tie with those.
cdef float SAME_OBJECT = 0.5503  # the IoU above which two boxes are COINCIDENT
cdef float[2] ACROSS = [1.0003, 2.5003]
cdef float[4] DOWN = [-1.3003, -0.4003, 0.4003, 1.3003]
cdef float[6] AREAS = [0.0627, 0.2503, 0.6253, 1.6003, 4.0003, 16.003]


def relation_limits():
    """Return SAME_OBJECT, ACROSS, DOWN and AREAS."""
    return SAME_OBJECT, ACROSS, DOWN, AREAS


cdef const FloatBox *boxes_of(const float[:, ::1] xyxy, Py_ssize_t count) except? NULL:
    if xyxy.shape[0] != count or xyxy.shape[1] != 4:
        raise ValueError(f"the boxes must have shape ({count}, 4)")
    return <const FloatBox *>&xyxy[0, 0]


cdef inline int place_of(FloatBox box, FloatBox anchor) noexcept nogil:
    cdef float shared = (
        max(min(box.right, anchor.right) - max(box.left, anchor.left), <float>0)
        * max(min(box.bottom, anchor.bottom) - max(box.top, anchor.top), <float>0)
    )
    cdef int coincides = shared > SAME_OBJECT * (box_area(box) + box_area(anchor) - shared)
    cdef float across = fabsf((box.left + box.right) - (anchor.left + anchor.right))
    cdef float down = (box.top + box.bottom) - (anchor.top + anchor.bottom)
    cdef float widths = (box.right - box.left) + (anchor.right - anchor.left)
    cdef float heights = (box.bottom - box.top) + (anchor.bottom - anchor.top)
    cdef int index, place = 0
    for index in range(2):
        place += 5 * (across > ACROSS[index] * widths)
    for index in range(4):
        place += down > DOWN[index] * heights
    return place + coincides * (COINCIDENT - place)  # no branch, so that loops over boxes become vector code


cdef inline int size_of(FloatBox box, FloatBox anchor) noexcept nogil:
    cdef float area = box_area(box), anchor_area = box_area(anchor)
    cdef int index, size = 0
    for index in range(6):
        size += area > AREAS[index] * anchor_area
    return size


def relate(const float[:, ::1] anchors, const float[:, ::1] xyxy):
    """Return the places and the sizes of the boxes as seen from each anchor: (2, anchors, boxes)."""
    cdef const FloatBox *seen_from = boxes_of(anchors, anchors.shape[0])
    cdef const FloatBox *boxes = boxes_of(xyxy, xyxy.shape[0])
    table = np.empty((2, anchors.shape[0], xyxy.shape[0]), np.uint8)
    cdef uint8_t[:, :, ::1] out = table
    cdef Py_ssize_t anchor, row
    with nogil:
        for anchor in range(out.shape[1]):
            for row in range(out.shape[2]):
                out[0, anchor, row] = place_of(boxes[row], seen_from[anchor])
                out[1, anchor, row] = size_of(boxes[row], seen_from[anchor])
    return table


cdef inline double separation(FloatBox first, FloatBox second) noexcept nogil:
    """Grows with the distance between the centres."""
    cdef double across = (<double>first.left + first.right) - (<double>second.left + second.right)
    cdef double down = (<double>first.top + first.bottom) - (<double>second.top + second.bottom)
    return across * across + down * down


cdef double nth_smallest(double *values, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Hoare's selection; it reorders `values`."""
    cdef Py_ssize_t low = 0, high = count - 1, up, down
    cdef double pivot
    while low < high:
        pivot, up, down = values[rank], low, high
        while up <= down:
            while values[up] < pivot:
                up += 1
            while values[down] > pivot:
                down -= 1
            if up <= down:
                values[up], values[down] = values[down], values[up]
                up, down = up + 1, down - 1
        if down < rank:
            low = up
        if up > rank:
            high = down
    return values[rank]


cdef double[::1] neighbourhoods(const FloatBox *boxes, Py_ssize_t count, Py_ssize_t neighbors):
    """Return the `separation` of each box from its last neighbour. Boxes that tie for last are all neighbours."""
    cdef double[::1] reach = np.empty(2 * count)
    cdef Py_ssize_t anchor, row
    with nogil:
        for anchor in range(count):
            reach[anchor] = INFINITY
            if 0 <= neighbors < count - 1:
                for row in range(count):
                    reach[count + row] = separation(boxes[row], boxes[anchor])
                reach[anchor] = nth_smallest(&reach[count], count, neighbors)  # the box itself has rank 0
    return reach
