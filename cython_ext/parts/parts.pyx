# Kernels of the stages `parts` and `scene` (Crandall & Huttenlocher), one file for each job.

cimport cython
from libc.math cimport M_LN2, floor, frexp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

import numpy as np

include "image.pyx"
include "buffer.pyx"
include "parts_labels.pyx"
include "parts_surfaces.pyx"
include "parts_windows.pyx"
include "parts_maps.pyx"
include "parts_messages.pyx"
include "parts_sampling.pyx"
include "parts_patchwork.pyx"
include "parts_star.pyx"
include "parts_places.pyx"
