"""A trained model as ONNX graphs of standard operators. Each module mirrors the kernel file that it names."""

from .exporting import Exported, export

__all__ = ["Exported", "export"]
