"""`train --find`: a larger model, the teacher, labels pictures and video frames by the objects' names."""

from edge_export.teacher.labelling import label
from edge_export.teacher.teachers import DEFAULT_TEACHER

__all__ = ["DEFAULT_TEACHER", "label"]
