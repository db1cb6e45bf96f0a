# Kernels of the stages `parts` and `scene` (Crandall & Huttenlocher), one file for each job.

include "common/buffer.pxi"
include "labels.pxi"
include "maps.pxi"
include "messages.pxi"
include "patchwork.pxi"
include "places.pxi"
include "sampling.pxi"
include "star.pxi"
include "surfaces.pxi"
include "windows.pxi"
