"""Accuracy of a model on labelled pictures."""

from edge_export.evaluation.scoring import Evaluation, Scores, evaluate

__all__ = ["Evaluation", "Scores", "evaluate"]
