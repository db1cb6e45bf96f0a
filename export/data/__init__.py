"""Labelled data sets: reading them as their tools wrote them, and describing them."""

from edge_export.data.dataset import Dataset, Sample
from edge_export.data.loading import load_dataset

__all__ = ["Dataset", "Sample", "load_dataset"]
