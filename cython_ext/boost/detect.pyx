"""The boost stage, built as one module so that a frame takes one call. It also offers Image and `select`."""

from boost.objects cimport GROUP_OVERLAP, MERGE_OVERLAP, WEAKEST_PROPOSAL

include "boost/engine.pxi"
include "boost/windows.pxi"
include "boost/workspace.pxi"
include "boxes/select.pxi"
include "common/buffer.pxi"
include "common/thread_pool.pxi"
include "image/image.pxi"

CONSTANTS = {
    "group_overlap": GROUP_OVERLAP / 1e4, "merge_overlap": MERGE_OVERLAP / 1e4, "weakest_proposal": WEAKEST_PROPOSAL
}
