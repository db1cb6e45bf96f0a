"""Subcommands that need the extra `train`. pyproject.toml registers each: its module, and its line in the help."""

DEMO = (f"{__name__}.demo", "generate data, train, detect and run the camera loop")
TRAIN = (f"{__name__}.train", "train a detector on labelled pictures")
EVAL = (f"{__name__}.eval", "measure a model's accuracy")
EXPORT = (f"{__name__}.export", "write a model as ONNX")
