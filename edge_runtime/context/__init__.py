"""Label propagation through co-occurrence (Angin & Bhargava, 2013): the stage `context`."""

from .explanation import explain

__all__ = ["explain"]
