"""Labelled data sets: reading them as their tools wrote them, and describing them."""

from edge_export.data.arrays import from_arrays
from edge_export.data.dataset import Dataset, Sample
from edge_export.data.identity import fingerprints, training_record
from edge_export.data.loading import load_dataset
from edge_export.data.summary import describe, short_summary

__all__ = [
    "Dataset",
    "Sample",
    "describe",
    "fingerprints",
    "from_arrays",
    "load_dataset",
    "short_summary",
    "training_record",
]
