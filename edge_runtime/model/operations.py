"""What a layer of the int8 engine can do. The verifier needs these too, and starts sooner without network.py."""

# input: (Y, Cb, Cr, 0), each (byte + 1) // 2, at most 127.
# convolution: padded with zeros by kernel // 2. If `other` names a map, that is added, repeated 2x2 if half the size.
# depthwise: the same for each channel alone, with nothing added.
# mean: of each channel over the map. gate: `source` times the one pixel of `other`.
# output: a convolution that stays int32: a logit for each class, then four edges for network.edge_distances.
OPERATIONS = ("input", "convolution", "depthwise", "mean", "gate", "output")
ACTIVATIONS = ("linear", "relu", "hard_swish", "hard_sigmoid")
