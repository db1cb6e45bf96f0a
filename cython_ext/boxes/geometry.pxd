# Boxes, in fixed point and in pixels. They are half-open.

from libc.stdint cimport int32_t


cdef enum:
    BOX_UNIT = 16  # a Box is in 16ths of a pixel

ctypedef struct Box:
    int32_t left
    int32_t top
    int32_t right
    int32_t bottom

ctypedef struct FloatBox:
    float left
    float top
    float right
    float bottom


cdef inline float box_area(FloatBox box) noexcept nogil:
    return (box.right - box.left) * (box.bottom - box.top)


cdef inline FloatBox in_pixels(Box box) noexcept nogil:
    cdef float unit = 1.0 / BOX_UNIT
    return FloatBox(box.left * unit, box.top * unit, box.right * unit, box.bottom * unit)


cdef inline Box clipped_box(Box box, int width, int height) noexcept nogil:
    """Clip to the frame, keeping at least one pixel each way."""
    cdef int32_t left = min(max(box.left, 0), BOX_UNIT * (width - 1)), top = min(max(box.top, 0), BOX_UNIT * (height - 1))
    return Box(
        left,
        top,
        min(max(box.right, left + BOX_UNIT), BOX_UNIT * width),
        min(max(box.bottom, top + BOX_UNIT), BOX_UNIT * height),
    )
