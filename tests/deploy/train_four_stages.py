"""Trains four_stages.edge again. deploy/same_detections.py runs that file, so that ARM and x86 get the same model."""

from pathlib import Path

from edge_export import train
from edge_export.synthetic import make_dataset

if __name__ == "__main__":
    train(make_dataset(60), Path(__file__).with_name("four_stages.edge"), stages="all", rotate=False, flip=True)
