"""A whole load: picture lists, name lists, and the rules that reconcile several label files."""

from __future__ import annotations

import re
from pathlib import Path

import label_files as files
from target import Target, change_token

from edge_export.data import load_dataset
from edge_export.data.summary import long_summary

_NAMES = (
    *("a.xml", "b.xml", "a.json", "a.txt", "b.txt", "test/a.txt", "classes.txt", "test/classes.txt", "data.yaml"),
    *("train.txt", "ImageSets/Main/val.txt", "bg.txt", "info.txt", "boxes.csv", "instances.json", "annotations.xml"),
)
_NEXT_FILE = b"\n====\n"
_LEAVES_THE_FOLDER = re.compile(rb"\.\.|(?<![\w<])[/\\]+[\w%]")
_LISTS = {
    "train.txt": "a.jpg\nb\n",
    "ImageSets/Main/val.txt": "c 1\n",
    "bg.txt": "c.jpg\n",
    "data.yaml": "train: train.txt\nval: test\nnames: [cat, dog]\n",
}


def folder_target(scratch: Path) -> Target:
    """Return a target whose input is several files, each a name and then its lines."""
    folder = scratch / "of/the/set"
    for name in (*files.TRUTH, "test/a.jpg"):
        files.picture(folder / name)

    def run(data: bytes) -> None:
        if _LEAVES_THE_FOLDER.search(data):
            return
        parts = (part.partition(b"\n") for part in data.split(_NEXT_FILE))
        given = {name.decode("latin-1"): content for name, _, content in parts}
        written = [files.write(folder / name, given[name]) for name in _NAMES if name in given]
        try:
            long_summary(load_dataset(folder, purpose=("train", "eval", "inspect")[len(data) % 3]))
        finally:
            for path in written:
                path.unlink()

    sets = [
        writer(files.TRUTH) for writer in (files.voc, files.yolo, files.coco, files.cvat, files.table, files.opencv)
    ]
    seeds = [
        _NEXT_FILE.join(f"{name}\n{text}".encode() for name, text in (first | second).items())
        for first in sets
        for second in (*sets, _LISTS)
    ]
    return Target(run, seeds, change_token)
