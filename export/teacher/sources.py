"""What the sources of `train --find` hold: pictures, videos, cameras, and perhaps labels of the user's own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edge_export.data import load_dataset
from edge_export.data.class_names import match_names
from edge_export.data.loading import Location
from edge_export.data.notes import Kind
from edge_export.data.splits import split_of_folder
from edge_export.data.tree import Tree, absolute, looks_derived, split_path
from edge_export.teacher.folder import RECORD
from edge_runtime import EdgeError
from edge_runtime.images import is_image

_VIDEO_SUFFIXES = (".avi", ".h264", ".m4v", ".mkv", ".mov", ".mp4", ".mts", ".ts", ".webm")


class Sources(NamedTuple):
    """The sources by kind."""

    pictures: list[Path]  # without labels
    videos: list[str | Path]  # cameras and streams too
    labelled_sets: list[Path]


def sort_sources(sources: Sequence[Location], names: list[str], folder: Path) -> Sources:
    """Look into the sources. `folder` is where the teacher's labels are kept."""
    pictures: list[Path] = []
    videos: list[str | Path] = []
    labelled_sets = []
    for spec in map(str, sources):
        if os.path.isdir(spec):  # noqa: PTH112 (a long URL makes Path.is_dir raise)
            if Path(absolute(spec)) == folder and not (folder / RECORD).exists():
                raise EdgeError(
                    f"the labels need a folder of their own, not the source {spec}; give another with --labels"
                )
            own_pictures, own_videos = _files_in(Path(spec), folder)
            if labelled := _labelled_pictures(Path(spec), names, folder):
                labelled_sets.append(Path(spec))
            pictures += [path for path in own_pictures if path not in labelled]
            videos += own_videos
        elif os.path.isfile(spec) and is_image(spec):  # noqa: PTH113
            pictures.append(Path(absolute(spec)))
        else:
            videos.append(spec)
    return Sources(list(dict.fromkeys(pictures)), list(dict.fromkeys(videos)), labelled_sets)


def _labelled_pictures(source: Path, names: list[str], without: Path) -> set[Path]:
    """Return the pictures that have labels already, if the source is a set that labels some of the names."""
    with suppress(EdgeError):
        dataset = load_dataset(source, purpose="inspect")
        if max(match_names(names, dataset.classes)) >= 0:
            unlabelled = {Path(note.file) for note in dataset.notes.of(Kind.UNLABELLED_BACKGROUND)}
            paths = (sample.source for sample in dataset.samples if isinstance(sample.source, Path))
            return {path for path in paths if not path.is_relative_to(without)} - unlabelled
    return set()


def _files_in(folder: Path, without: Path) -> tuple[list[Path], list[Path]]:
    """Return the pictures and the videos under a folder, but no test pictures, no masks and nothing in `without`."""
    tree = Tree(absolute(folder))
    tree.add(tree.root)

    def is_wanted(path: str) -> bool:
        is_test = split_of_folder(tree.relative(split_path(path)[0])) in ("val", "test")
        return not (is_test or looks_derived(tree.relative(path)) or Path(path).is_relative_to(absolute(without)))

    videos = (path for path in tree.others if path.lower().endswith(_VIDEO_SUFFIXES))
    return list(map(Path, filter(is_wanted, tree.pictures))), list(map(Path, filter(is_wanted, videos)))
