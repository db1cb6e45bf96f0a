"""The boost stage, built as one module so that a frame takes one call. It also offers Image and `select`."""

from boost.objects cimport CROWD_RATIO, GROUP_OVERLAP, MERGE_OVERLAP, MOST_PROPOSALS, WEAKEST_PROPOSAL
from boxes.suppress cimport NESTED_SIDES

include "boost/engine.pxi"
include "boost/windows.pxi"
include "boost/workspace.pxi"
include "boxes/select.pxi"
include "common/buffer.pxi"
include "common/thread_pool.pxi"
include "image/image.pxi"
include "network/scorer.pxi"

CONSTANTS = {
    "crowd_ratio": CROWD_RATIO,
    "group_overlap": GROUP_OVERLAP / 1e4,
    "merge_overlap": MERGE_OVERLAP / 1e4,
    "most_proposals": MOST_PROPOSALS,
    "nested_sides": NESTED_SIDES,
    "weakest_proposal": WEAKEST_PROPOSAL,
}
