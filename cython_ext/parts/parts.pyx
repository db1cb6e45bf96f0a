# Kernels of the stages `parts` and `scene` (Crandall & Huttenlocher), one file for each job.

cimport cython
from libc.math cimport M_LN2, floor, frexp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

from common.memory cimport address_of, round_up
from image.octaves cimport *
from simd cimport *

import numpy as np

include "common/buffer.pxi"
include "labels.pxi"
include "surfaces.pxi"
include "windows.pxi"
include "maps.pxi"
include "messages.pxi"
include "sampling.pxi"
include "patchwork.pxi"
include "star.pxi"
include "places.pxi"
