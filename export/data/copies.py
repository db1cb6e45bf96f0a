"""Pictures that are in a set more than once. Names, labels and file sizes suggest pairs; only those are decoded."""

from __future__ import annotations

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from edge_export.data.assembly import Entry, merge
from edge_export.data.class_names import name_key
from edge_export.data.notes import Kind, Notes
from edge_export.data.pictures import picture_source
from edge_export.data.thumbnails import THUMBNAIL_SIDE, make_thumbnail
from edge_export.data.tree import fold, split_path
from edge_runtime.images import ImageError, read_image

# What file managers, Roboflow and Label Studio add to the name of a copy.
_COPY_MARKS = re.compile(r"^(copy of |[0-9a-f]{8}(-|__))|(_(jpe?g|png))?\.rf\..*|([ _-]+copy( \d+)?| ?\(\d+\))+$")
_REACH = 4  # how many pictures each is compared with: more finds more copies among look-alikes, and decodes more
_BOX_TOLERANCE = 0.015  # of a picture's sides: more allows coarser converters, and decodes more
# In grey levels between thumbnails: more finds copies of lower quality, but also joins a still camera's frames.
_MEAN_DIFFERENCE, _LARGEST_DIFFERENCE = 2.5, 20


def settle_copies(entries: list[Entry], notes: Notes) -> list[Entry]:
    """Report pictures shared by training and test, and drop those that repeat another with its labels."""
    for entry in entries:
        if ("train" in entry.splits and entry.splits & {"val", "test"}) or {"trainval", "test"} <= entry.splits:
            _note_leak(notes, entry, "listed in " + " and ".join(sorted(entry.splits)))
    thumbnail = cache(_thumbnail)
    settled, repeats = set(), set()
    for pair in _suspects(entries):
        kept, copy = sorted(pair, key=_preference)
        if copy in settled or kept in repeats:
            continue
        converted = bool(copy.format) and copy.format != kept.format
        is_leak = _trains(kept) != _trains(copy) and not (converted and not copy.splits)
        repeats_labels = _same_boxes(kept, copy) or (converted and not _names(kept).isdisjoint(_names(copy)))
        if filecmp.cmp(kept.path, copy.path, shallow=False) or (
            repeats_labels and _look_alike(thumbnail(kept), thumbnail(copy))
        ):
            if is_leak:
                training, test = (kept, copy) if _trains(kept) else (copy, kept)
                _note_leak(notes, test, f"a copy of {training.path}")
                settled.add(copy)
            elif repeats_labels and (copy.splits <= kept.splits or not copy.boxes):
                notes.add(Kind.REPEATED_PICTURE, copy.path, 0, f"a copy of {kept.path}")
                if not copy.boxes:
                    merge(kept, [], copy.labelled)
                settled.add(copy)
                repeats.add(copy)
    return [entry for entry in entries if entry not in repeats]


def _note_leak(notes: Notes, entry: Entry, detail: str) -> None:
    """Several sets are checked one by one, and then together."""
    if not entry.is_leak:
        notes.add(Kind.LEAK, entry.path, 0, detail)
    entry.is_leak = True


def _trains(entry: Entry) -> bool:
    return bool(entry.splits & {"train", "trainval"}) or not entry.splits


def _preference(entry: Entry) -> tuple[object, ...]:
    """The picture to keep comes first: one in a split, with more labels, with names for them, with more pixels."""
    numbered = any(box.name.isdigit() for box in entry.boxes)
    pixels = entry.header.width * entry.header.height
    return not entry.splits, not entry.format, -len(entry.boxes), numbered, -pixels, len(entry.path), entry.path


def _names(entry: Entry) -> set[str]:
    return {name_key(box.name) for box in entry.boxes}


def _suspects(entries: list[Entry]) -> Iterator[Sequence[Entry]]:
    yield from _pairs_by(entries, lambda entry: _COPY_MARKS.sub("", fold(split_path(entry.path)[1])))
    yield from _pairs_by(entries, lambda entry: (entry.header, os.path.getsize(entry.path)))
    labelled = [entry for entry in entries if entry.boxes]
    if len({(_home(entry), _trains(entry)) for entry in labelled}) > len({_trains(entry) for entry in labelled}):
        from scipy.spatial import KDTree

        layouts = np.array([[len(entry.boxes), *_fractions(entry).mean(axis=0)] for entry in labelled])
        _, nearest = KDTree(layouts).query(layouts, _REACH, p=np.inf, distance_upper_bound=_BOX_TOLERANCE)
        for entry, others in zip(labelled, nearest.tolist(), strict=True):
            near = [labelled[index] for index in others if index < len(labelled)]
            yield from ((entry, other) for other in near if _home(other) != _home(entry))


def _home(entry: Entry) -> tuple[str, str]:
    return split_path(entry.path)[0], entry.format


def _pairs_by(entries: list[Entry], key: Callable[[Entry], Hashable]) -> Iterator[Sequence[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    for group in groups.values():
        if len(group) > _REACH:  # as with uncompressed pictures, which are all of one size
            by_content = defaultdict(list)
            for entry in sorted(group, key=_preference):
                by_content[_sample_of_bytes(entry.path)].append(entry)
            yield from ((first, other) for first, *others in by_content.values() for other in others)
        else:
            yield from combinations(group, 2)


def _sample_of_bytes(path: str) -> int:
    with open(path, "rb") as file:
        file.seek(os.path.getsize(path) // 2)
        return hash(file.read(2**14))


def _fractions(entry: Entry) -> NDArray[np.float64]:
    return np.array([box[1:5] for box in entry.boxes]).reshape(-1, 4) / (entry.header.upright * 2)


def _same_boxes(first: Entry, second: Entry) -> bool:
    if len(first.boxes) != len(second.boxes):
        return False
    tolerance = max(_BOX_TOLERANCE, 1.5 / min(*first.header[:2], *second.header[:2]))  # converters round to pixels
    return bool((np.abs(np.sort(_fractions(first), axis=0) - np.sort(_fractions(second), axis=0)) <= tolerance).all())


def _thumbnail(entry: Entry) -> NDArray[np.uint8] | None:
    try:
        return make_thumbnail(read_image(picture_source(entry.path), min(entry.header[:2]) / (4 * THUMBNAIL_SIDE)))
    except ImageError:
        return None


def _look_alike(first: NDArray[np.uint8] | None, second: NDArray[np.uint8] | None) -> bool:
    if first is None or second is None:
        return False
    difference = np.abs((first.astype(np.float32) - second) @ [0.11, 0.59, 0.3])  # JPEG blurs colour the most
    return bool(difference.mean() <= _MEAN_DIFFERENCE and difference.max() <= _LARGEST_DIFFERENCE)
