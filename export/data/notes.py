"""The account of a load: which label files were used, and everything that was skipped or repaired."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    """What happened, worded to follow a count."""

    UNREADABLE_LABELS = "label files that cannot be read (their pictures are left out)"
    UNKNOWN_FORMAT = "label files of an unknown format (their pictures are left out)"
    REFUSED_ROW = "labels that cannot be read (their pictures are left out)"
    MISSING_PICTURE = "labelled pictures that were not found"
    AMBIGUOUS_PICTURE = "labels that fit several pictures (left out)"
    UNREADABLE_PICTURE = "pictures that cannot be read (left out)"
    MORE_FRAMES = "pictures with several pages or frames (the labels are taken as those of the first)"
    TURNED_PICTURE = "pictures turned since they were labelled (left out)"
    UNLABELLED = "pictures without labels (left out)"
    UNLABELLED_BACKGROUND = "pictures without labels (used as backgrounds)"
    NO_LABELS = "folders without any labels (their pictures are taken to show no object)"
    MASK = "pictures named like masks or previews (not used)"
    NO_SPLIT = "pictures in no split (left out)"
    MISSING_SPLIT = "split entries that were not found"
    LEAK = "pictures that are in both the training split and a test split"
    REPEATED_PICTURE = "pictures that are there twice (read once)"
    IGNORED_LABELS = "label files ignored"
    CONFLICT = "pictures whose label files disagree"
    NO_NAMES = "label folders without class names (numbers are used)"
    RESPELLED = "class names merged with another spelling"
    UNUSED_CLASS = "classes without a usable box (not trained)"
    NOT_A_BOX = "shapes that have no box (skipped)"
    EMPTY_BOX = "boxes of no area or outside the picture (dropped)"
    REPEATED_BOX = "repeated boxes (dropped)"
    CLIPPED_BOX = "boxes partly outside the picture (clipped)"
    REORDERED_BOX = "boxes with swapped corners (put in order)"
    STORED_ORIENTATION = "EXIF-rotated pictures labelled as stored (boxes turned upright)"
    ASSUMED_UPRIGHT = "EXIF-rotated pictures whose labels are taken as upright"
    RESCALED = "pictures resized since they were labelled (boxes scaled)"
    WRONG_SIZE = "pictures whose declared size is wrong (the real size is used)"
    ASSUMED = "things that a label file leaves open"


class Note(NamedTuple):
    """One event, at a line of a file (0 where the format has no useful lines)."""

    kind: Kind
    file: str
    line: int = 0
    detail: str = ""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (place, self.detail) if part)


@dataclass
class Notes:
    """Collects events while a set is read."""

    events: list[Note] = field(default_factory=list)
    used: dict[str, str] = field(default_factory=dict)  # label file -> its format, or "list" for names and splits
    folders: list[str] = field(default_factory=list)  # one for each DATA argument
    drafts: set[str] = field(default_factory=set)  # pictures whose labels are still as a model made them

    def add(self, kind: Kind, file: str, line: int = 0, detail: str = "") -> None:
        """Record one event."""
        self.events.append(Note(kind, file, line, detail))

    def of(self, *kinds: Kind) -> list[Note]:
        """Return the events of these kinds, in the order in which they happened."""
        return [note for note in self.events if note.kind in kinds]

    def formats(self) -> list[str]:
        """Return the formats that were used, the one with the most files first."""
        return [name for name, _ in Counter(self.used.values()).most_common() if name != "list"]
