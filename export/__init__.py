"""The workstation side: `train` a detector, `evaluate` it, and `export` it to ONNX."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data import from_arrays, load_dataset
    from .evaluation import evaluate
    from .onnx_export import export
    from .teacher import label
    from .training import train

__all__ = ["evaluate", "export", "from_arrays", "label", "load_dataset", "train"]

# Imported on first use, so that a quick command does not wait for the libraries of the others.
_HOMES = {
    "evaluate": "evaluation",
    "export": "onnx_export",
    "from_arrays": "data",
    "label": "teacher",
    "load_dataset": "data",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
