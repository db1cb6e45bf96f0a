"""Pictures that are in a set more than once."""

from __future__ import annotations

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from edge_export.data.assembly import Entry
from edge_export.data.notes import Kind, Notes


def _role(entry: Entry) -> str:
    if entry.splits & {"train", "trainval"} or not entry.splits:
        return "train"
    return "test"


def settle_copies(entries: list[Entry], notes: Notes) -> list[Entry]:
    """Report pictures shared by training and test, and drop copies that repeat a set in another format."""
    for entry in entries:
        if ("train" in entry.splits and entry.splits & {"val", "test"}) or {"trainval", "test"} <= entry.splits:
            notes.add(Kind.LEAK, entry.path, 0, "listed in " + " and ".join(sorted(entry.splits)))
    repeats = set()
    # Only files of equal length are ever read.
    for alike in _mixed_groups(entries, lambda entry: os.path.getsize(entry.path)):
        for group in _mixed_groups(alike, lambda entry: zlib.crc32(Path(entry.path).read_bytes())):
            first = min(group, key=lambda entry: (_role(entry) != "train", not entry.format))
            for entry in group:
                if _role(entry) != _role(first):
                    notes.add(Kind.LEAK, entry.path, 0, f"a copy of {first.path}")
                elif (
                    entry.format
                    and entry.format != first.format
                    and entry.splits == first.splits
                    and len(entry.boxes) == len(first.boxes)
                ):
                    notes.add(Kind.REPEATED_PICTURE, entry.path, 0, f"a copy of {first.path}")
                    repeats.add(entry)
    return [entry for entry in entries if entry not in repeats]


def _mixed_groups(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
    """Return the groups of equal key whose members differ in role or in format."""
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return [g for g in groups.values() if len(g) > 1 and len({(_role(e), e.format) for e in g}) > 1]
