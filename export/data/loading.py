"""`load_dataset`: from folders and annotation files to a `Dataset`."""

from __future__ import annotations

import gc
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from edge_export.data.assembly import Entry, as_backgrounds, assemble, merge
from edge_export.data.class_names import match_names, unify
from edge_export.data.copies import settle_copies
from edge_export.data.dataset import Dataset, Sample
from edge_export.data.discovery import FORMATS, UNKNOWN
from edge_export.data.notes import Kind, Notes
from edge_export.data.parsing import class_name
from edge_export.data.records import UNNAMED
from edge_export.data.sources import Source, open_source
from edge_export.data.splits import Purpose, canonical, choose_split, split_of_name
from edge_runtime.errors import EdgeError

Location = str | os.PathLike[str]

_CAUSES = (
    Kind.UNKNOWN_FORMAT,
    Kind.UNREADABLE_LABELS,
    Kind.REFUSED_ROW,
    Kind.UNREADABLE_PICTURE,
    Kind.AMBIGUOUS_PICTURE,
    Kind.TURNED_PICTURE,
    Kind.MISSING_PICTURE,
    Kind.EMPTY_BOX,
    Kind.NOT_A_BOX,
    Kind.IGNORED_LABELS,
)
_REMEDIES = {
    "zip|tar|tgz|7z|rar": "Unpack archives first",
    "xlsx?|ods": "Save spreadsheets as CSV",
    "mp4|mov|avi|mkv": "`edge-runtime frames` turns a video into pictures to label; `train --find` labels it",
}


def load_dataset(
    paths: Location | Sequence[Location],
    split: str | None = None,
    purpose: Purpose = "train",
    classes: Sequence[str] | None = None,
) -> Dataset:
    """Read one or more labelled sets, each a folder or an annotation file in any known format.

    Without `split`, "train" takes the training split, "eval" the test or validation split and
    "inspect" everything; an unsplit set is taken whole. With `classes`, only those are kept, in that
    order, and pictures of other classes stay as backgrounds. `Dataset.notes` tells what was skipped
    or repaired. For "eval" a set may be all backgrounds, and a folder without labels is taken as such.
    """
    locations = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    notes = Notes()
    with _collector_paused():
        chosen: dict[str, Entry] = {}
        everything: list[Entry] = []
        declared: dict[tuple[str, ...], None] = {}
        split_names: dict[str | None, None] = {}
        unnamed: list[str] = []
        for location in locations:
            source = open_source(location, notes, split)
            notes.folders.append(source.tree.root)
            entries = _usable_entries(source, notes, purpose)
            declared |= {f.classes: None for f in source.files if f.classes and f.path in notes.used}
            name, selected = _select(source, entries, split, purpose, notes)
            split_names[name] = None
            everything += entries
            if len(locations) > 1 and any(box.name in UNNAMED for entry in selected for box in entry.boxes):
                unnamed.append(source.path)
            for entry in selected:
                if (first := chosen.setdefault(entry.path, entry)) is not entry:
                    merge(first, entry.boxes, entry.labelled)
        for path in unnamed[1:]:
            notes.add(Kind.ASSUMED, path, 0, f"it names no class, so its objects are taken to be those of {unnamed[0]}")
        split_name = ", ".join(filter(None, split_names)) or None
        entries = settle_copies(list(chosen.values()), notes) if len(locations) > 1 else list(chosen.values())
        names, ids = _number_classes(entries if purpose == "train" else everything, declared, classes, notes)
        if not names and (purpose != "eval" or notes.of(*_CAUSES)):
            where = ", ".join(map(str, locations)) + (f" (split {split_name})" if split_name else "")
            raise EdgeError(f"{where} has no usable box{_causes(notes)}")
        return Dataset(names, _samples(entries, ids, len(names)), split_name, notes)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes many small objects and no garbage; each collection would walk them all again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _usable_entries(source: Source, notes: Notes, purpose: Purpose) -> list[Entry]:
    known = len(notes.events)
    entries = as_backgrounds(source, notes) if purpose == "eval" and source.is_bare else assemble(source, notes)
    # A damaged train.json beside a sound test.json must not leave the test pictures as the whole set.
    unlabelled = any(note.kind in (Kind.UNLABELLED, Kind.UNLABELLED_BACKGROUND) for note in notes.events[known:])
    for note in source.broken:
        if not entries or (unlabelled and _looks_like_labels(note.file)):
            raise EdgeError(str(note))
        notes.add(Kind.IGNORED_LABELS, note.file, 0, note.detail)
    if not entries:
        raise EdgeError(_nothing_usable(source, notes))
    return settle_copies(entries, notes)


def _nothing_usable(source: Source, notes: Notes) -> str:
    seen = source.tree.census() if os.path.isdir(source.path) else os.path.basename(source.path)
    remedies = [remedy for suffixes, remedy in _REMEDIES.items() if re.search(rf"\.({suffixes})\b", seen.lower())]
    if source.is_bare and source.tree.pictures:
        remedies.append("Draw boxes in a tool such as labelme, or have them drawn by `train --find NAME`")
    elif all(file.format == UNKNOWN for file in source.files) and not remedies:
        remedies.append(f"Export boxes as one of: {', '.join(FORMATS)}. Masks are not read")
    elif notes.of(Kind.MISSING_PICTURE):
        remedies.append("Name a folder that holds both the pictures and the labels")
    return ". ".join([f"{source.path} holds no usable box labels (seen: {seen}){_causes(notes)}", *remedies])


def _looks_like_labels(path: str) -> bool:
    name = os.path.basename(path).lower()
    return bool(split_of_name(name)) or any(word in name for word in ("annot", "label", "instances", "coco", "box"))


def _causes(notes: Notes) -> str:
    found = [(kind, events) for kind in _CAUSES if (events := notes.of(kind))]
    return "".join(f"; {kind.value}: {len(events)}, such as {events[0]}" for kind, events in found[:3])


def _select(
    source: Source, entries: list[Entry], split: str | None, purpose: Purpose, notes: Notes
) -> tuple[str | None, list[Entry]]:
    if source.is_yaml and source.lists.splits:
        entries = [entry for entry in entries if entry.path in source.lists.splits]
    if (
        split
        and canonical(split) == split_of_name(os.path.basename(source.path))
        and not any(canonical(split) in e.splits for e in entries)
    ):
        return canonical(split), entries
    try:
        name, mask = choose_split([entry.splits for entry in entries], split, purpose)
    except EdgeError as error:
        raise EdgeError(f"{source.path}: {error}") from None
    for entry, taken in zip(entries, mask, strict=True):
        if not taken and not entry.splits and purpose == "train":
            notes.add(Kind.NO_SPLIT, entry.path)
    return name, [entry for entry, taken in zip(entries, mask, strict=True) if taken]


def _number_classes(
    entries: list[Entry], declared: Iterable[tuple[str, ...]], wanted: Sequence[str] | None, notes: Notes
) -> tuple[tuple[str, ...], dict[str, int]]:
    """Return the class names, declared ones first and in their order, and the id of every spelling."""
    counts = Counter(box.name for entry in entries for box in entry.boxes)
    listed = [name for classes in declared for name in classes]
    mentioned = frozenset().union(*{entry.labelled or frozenset() for entry in entries})
    spelling = unify(
        [*filter(counts.get, listed), *(name for name, _ in counts.most_common()), *listed, *sorted(mentioned)],
        [[name for name in classes if name in counts] for classes in declared],
    )
    for name, kept in spelling.items():
        if name != kept and name in counts:
            notes.add(Kind.RESPELLED, "", 0, f"{name!r} is read as {kept!r}")
    present = {spelling[name] for name in counts}
    ordered = list(dict.fromkeys([*(spelling[name] for name in listed), *sorted(present)]))
    names = [name for name in ordered if name in present]
    if wanted is None:
        for name in ordered:
            if name not in present:
                notes.add(Kind.UNUSED_CLASS, "", 0, name)
    elif names:
        indices = match_names(map(class_name, wanted), names)
        if -1 in indices:
            raise EdgeError(f"no box has the class {wanted[indices.index(-1)]!r}; the classes are {', '.join(names)}")
        names = [names[index] for index in dict.fromkeys(indices)]
    ids = {name: index for index, name in enumerate(names)}
    return tuple(names), {name: ids[kept] for name, kept in spelling.items() if kept in ids}


def _samples(entries: list[Entry], ids: dict[str, int], class_count: int) -> tuple[Sample, ...]:
    """Build the arrays once for all pictures; each sample gets slices of them."""
    kept = [[box for box in entry.boxes if box.name in ids] for entry in entries]
    boxes = [box for own in kept for box in own]
    names, x0, y0, x1, y1, _, difficult, crowd, truncated, pose = zip(*boxes, strict=True) if boxes else [()] * 10
    xyxy = np.ascontiguousarray(np.array([x0, y0, x1, y1], np.float32).T)
    class_id = np.array([ids[name] for name in names], np.int64)
    difficult_flags, crowd_flags, truncated_flags = np.array([difficult, crowd, truncated], bool)
    labelled: dict[frozenset[str] | None, frozenset[int] | None] = {None: None}
    samples, start = [], 0
    for entry, own in zip(entries, kept, strict=True):
        if entry.labelled not in labelled:
            known = frozenset(ids[name] for name in entry.labelled or () if name in ids)
            labelled[entry.labelled] = None if len(known) == class_count else known
        rows = slice(start, start := start + len(own))
        samples.append(
            Sample(
                Path(entry.path),
                *entry.header.upright,
                xyxy[rows],
                class_id[rows],
                difficult_flags[rows],
                crowd_flags[rows],
                truncated_flags[rows],
                tuple(pose[rows]),
                labelled[entry.labelled],
                entry.splits,
            )
        )
    return tuple(samples)
