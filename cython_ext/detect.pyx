"""The boost stage's kernels, built as one module so that a frame takes one call."""

include "image.pyx"
include "colour.pyx"
