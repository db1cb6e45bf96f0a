"""Decide, picture by picture, which labels hold, which split it is in and what it is a background for."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge_export.data.class_names import name_key
from edge_export.data.notes import Kind, Notes
from edge_export.data.picture_lists import names_backgrounds
from edge_export.data.pictures import picture_source
from edge_export.data.records import Box, LabelFile
from edge_export.data.repair import resize_evidence, upright_boxes
from edge_export.data.sources import Claim, Source
from edge_export.data.splits import canonical, split_of_folder, split_of_name
from edge_export.data.tree import looks_derived, split_path
from edge_runtime.boxes import iou
from edge_runtime.images import Header, ImageError, read_header

_SAME_BOX_IOU = 0.8
_STRUCTURE = frozenset({"annotations", "annotation", "labels", "images"})


@dataclass(slots=True, eq=False)
class Entry:
    """A usable picture, with boxes in its upright pixels."""

    path: str
    header: Header
    boxes: list[Box]
    labelled: frozenset[str] | None  # None for a picture declared free of all objects
    splits: frozenset[str]
    format: str = ""
    is_leak: bool = False  # reported as being in both training and test


def assemble(source: Source, notes: Notes) -> list[Entry]:
    """Return the usable pictures of a source, in the order of their paths."""
    headers = _read_headers([p for p, claims in source.claims.items() if not claims[0].record.refused], notes)
    evidence = resize_evidence((source.claims[picture][0].record, header) for picture, header in headers.items())
    labelled = _classes_by(source, lambda f: _own_set(source.tree.relative(split_path(f.path)[0]), f.per_picture))
    covered: dict[LabelFile, frozenset[str]] = {}
    entries = []
    for picture, header in headers.items():
        claims = source.claims[picture]
        file, record, _ = claims[0]
        name = source.tree.relative(picture)
        boxes = upright_boxes(record, file, header, name, evidence)
        if boxes is None:
            continue
        entry = Entry(picture, header, boxes, labelled[file] or None, _splits(source, picture, claims), file.format)
        notes.used[file.path] = file.format
        if file.is_draft:
            notes.drafts.add(picture)
        for rival in claims[1:]:
            covered = covered or _classes_by(source, lambda f: split_path(f.path)[::2] if f.per_picture else f.path)
            _consider(entry, claims[0], rival, covered, evidence)
        entries.append(entry)
    entries += _backgrounds(source, entries, notes)
    _account_for_ignored(source, notes)
    return sorted(entries, key=lambda entry: entry.path)


def as_backgrounds(source: Source, notes: Notes) -> list[Entry]:
    """Return the pictures of a folder without labels, as free of all objects."""
    headers = _read_headers([path for path in source.tree.pictures if source.tree.relative(path) != path], notes)
    if headers:
        notes.add(Kind.NO_LABELS, source.path)
    return [Entry(path, header, [], None, _splits(source, path, [])) for path, header in headers.items()]


def _read_headers(pictures: list[str], notes: Notes) -> dict[str, Header]:
    headers = {}
    for picture in pictures:
        try:
            headers[picture] = read_header(picture_source(picture))
        except (ImageError, OSError) as error:
            notes.add(Kind.UNREADABLE_PICTURE, picture, 0, getattr(error, "reason", str(error)))
        else:
            if headers[picture].has_more_frames:
                notes.add(Kind.MORE_FRAMES, picture)
    return headers


def _classes_by(source: Source, group: Callable[[LabelFile], object]) -> dict[LabelFile, frozenset[str]]:
    """Return each file's declared classes, or else those that occur in the files of its group."""
    groups = list(map(group, source.files))
    seen: defaultdict[object, set[str]] = defaultdict(set)
    for file, key in zip(source.files, groups, strict=True):
        seen[key].update([box.name for record in file.records for box in record.boxes])
    everything = set().union(*seen.values())
    found = {key: frozenset(names or everything) for key, names in seen.items()}
    declared = {classes: frozenset(classes) for classes in {file.classes for file in source.files} if classes}
    return {
        file: declared[file.classes] if file.classes else found[key]
        for file, key in zip(source.files, groups, strict=True)
    }


@lru_cache(maxsize=4096)
def _own_set(folder: str, per_picture: bool) -> str:
    """cats/Annotations and cats/train belong to a set "cats"; a plain cats/ is just tidy filing."""
    names = folder.split("/")
    for depth, name in enumerate(names):
        if name.lower() in _STRUCTURE or split_of_name(name):
            return "/".join(names[:depth])
    return "" if per_picture else folder


def _splits(source: Source, picture: str, claims: list[Claim]) -> frozenset[str]:
    """The most deliberate statement decides: a list, a column, a label file's name, then a folder's name."""
    if listed := source.lists.splits.get(picture):
        return frozenset(listed)
    relative = source.tree.relative
    stated = {
        canonical(record.split) or ("" if file.per_picture else split_of_name(split_path(file.path)[1]))
        for file, record, _ in claims
    }
    if not any(stated):
        stated = {split_of_folder(relative(split_path(file.path)[0])) for file, _, _ in claims}
    if not any(stated):
        stated = {split_of_folder(relative(split_path(picture)[0]))}
    return frozenset(stated - {""})


def _consider(
    entry: Entry, first: Claim, rival: Claim, covered: dict[LabelFile, frozenset[str]], evidence: int
) -> None:
    """Add a second statement about a picture only if its file is about other classes than the first."""
    file, record, exact = rival
    same_file = file is first.file
    if not exact and file.format == first.file.format and (same_file or (first.exact and file.per_picture)):
        file.note(Kind.MISSING_PICTURE, record.line, record.reference)  # this picture is only a namesake of its own
        return
    name = os.path.basename(entry.path)
    unnamed = any(side.format == "YOLO" and not side.classes for side in (file, first.file))
    complements = not unnamed and _are_disjoint(covered[file], covered[first.file])
    if record.refused:
        if complements and entry.labelled:
            entry.labelled -= covered[file]
        return
    quiet = file if same_file or complements else LabelFile(file.path, Notes())
    boxes = upright_boxes(record, quiet, entry.header, name, evidence) or []
    if same_file:
        known = {box[:5] for box in entry.boxes}
        entry.boxes += [box for box in boxes if box[:5] not in known]
    elif complements and merge(entry, boxes, covered[file]):
        file.notes.used[file.path] = file.format
    elif len(boxes) != len(entry.boxes):
        detail = f"{len(boxes)} boxes in {name}; the {len(entry.boxes)} of {os.path.basename(first.file.path)} are used"
        file.note(Kind.CONFLICT, record.line, detail)


@lru_cache(maxsize=256)
def _are_disjoint(first: frozenset[str], second: frozenset[str]) -> bool:
    return set(map(name_key, first)).isdisjoint(map(name_key, second))


def merge(entry: Entry, boxes: list[Box], labelled: frozenset[str] | None) -> bool:
    """Add the boxes of classes that `entry` has none of, and return True.

    If they lie on the entry's own, they are the same labels under other names: add nothing and return False.
    """
    known = {name_key(box.name) for box in entry.boxes}
    extra = [box for box in boxes if name_key(box.name) not in known]
    if extra and entry.boxes:
        ours, theirs = (np.array([box[1:5] for box in side[:1000]], np.float32) for side in (entry.boxes, extra))
        if (iou(theirs, ours).max(axis=1) > _SAME_BOX_IOU).all():
            return False
    entry.boxes += extra
    entry.labelled = None if entry.labelled is None or labelled is None else entry.labelled | labelled
    return True


def _backgrounds(source: Source, entries: list[Entry], notes: Notes) -> list[Entry]:
    """Sort out the pictures that no label mentions. Only YOLO's convention makes them backgrounds."""
    tree, lists = source.tree, source.lists
    unclaimed = [p for p in dict.fromkeys([*tree.pictures, *lists.backgrounds]) if p not in source.claims]
    if not unclaimed:
        return []
    by_folder = {split_path(entry.path)[0]: entry for entry in entries}
    by_list = {entry.splits: entry for entry in entries if entry.path in lists.splits}
    labelled_stems = {entry.path.rpartition(".")[0] for entry in entries}
    is_folder = os.path.isdir(source.path)
    training = frozenset().union(*(entry.splits for entry in entries)) & {"train", "trainval"}
    all_classes = frozenset().union(*{entry.labelled or frozenset() for entry in entries}) or None

    backgrounds = []
    for picture in unclaimed:
        folder, stem, _ = split_path(picture)
        splits = _splits(source, picture, [])
        peer = by_folder.get(folder) or (by_list.get(splits) if picture in lists.splits else None)
        is_declared = picture in lists.backgrounds or (
            is_folder and folder not in by_folder and names_backgrounds(folder.rpartition("/")[2])
        )
        is_mask = looks_derived(stem) or f"{folder}/{stem}" in labelled_stems
        if is_declared:
            labelled, splits = all_classes, splits or training
        elif peer and peer.format == "YOLO" and not is_mask and not source.has_unmatched:
            labelled = peer.labelled
            notes.add(Kind.UNLABELLED_BACKGROUND, picture)
        else:
            if peer or (is_folder and tree.relative(picture) != picture):
                notes.add(Kind.MASK if is_mask or looks_derived(tree.relative(folder)) else Kind.UNLABELLED, picture)
            continue
        for header in _read_headers([picture], notes).values():
            backgrounds.append(Entry(picture, header, [], labelled, splits))
    return backgrounds


def _account_for_ignored(source: Source, notes: Notes) -> None:
    """List the files whose pictures all have other labels, in place of complaints about their rows."""
    believed = {claims[0].file for claims in source.claims.values()}
    ignored = {
        claim.file.path: claims[0].file.path
        for claims in source.claims.values()
        for claim in claims[1:]
        if claim.file not in believed and claim.file.path not in notes.used
    }
    moot = (Kind.REFUSED_ROW, Kind.UNKNOWN_FORMAT, Kind.UNREADABLE_LABELS)
    notes.events[:] = [note for note in notes.events if not (note.kind in moot and note.file in ignored)]
    for path, winner in ignored.items():
        notes.add(Kind.IGNORED_LABELS, path, 0, f"{source.tree.relative(winner)} labels the same picture")
