"""How one box relates to another, in terms that are the same at any scale, anywhere in the frame, and in a mirror.

Its place: three bands across, five down, and one for the same spot. Offsets are between centres, in units of the two
boxes' mean side, so boxes touch at 1. The place is five times the number of ACROSS limits that the offset passes on
either side, plus the number of DOWN limits.

Its size: the number of AREAS that the ratio of the two areas passes.
"""

# Not round numbers: boxes on a grid would tie with those.
ACROSS = (1.0003, 2.5003)
DOWN = (-1.3003, -0.4003, 0.4003, 1.3003)
AREAS = (0.0627, 0.2503, 0.6253, 1.6003, 4.0003, 16.003)
SAME_OBJECT = 0.5503  # the IoU above which two boxes are COINCIDENT
COINCIDENT = 15
PLACES = 16
SIZES = 7
