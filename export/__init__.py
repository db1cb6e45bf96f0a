"""The workstation side: data sets, training, evaluation and ONNX export."""
