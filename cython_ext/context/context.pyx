"""Label propagation through co-occurrence (Angin & Bhargava, 2013).

Boxes are float32 (n, 4). Tables are indexed by the fixed label, the other box's relation to it, and that box's class.
Of equals, the first row wins, and then the first class.
"""

include "candidates.pxi"
include "labels.pxi"
include "relations.pxi"
