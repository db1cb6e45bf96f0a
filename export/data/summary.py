"""What a data set holds, as figures and as text."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_export.data.advice import advise
from edge_export.data.box_table import BoxTable
from edge_export.data.dataset import Dataset
from edge_export.data.notes import Kind, Note
from edge_export.data.text import table

_SPLIT_ORDER = {"train": 0, "val": 1, "trainval": 2, "test": 3}
_EXAMPLES = 10
_SHORT_CLASSES = 12
_BARS = " .:-=+*#"


def describe(dataset: Dataset) -> dict[str, Any]:
    """Return everything that `inspect` reports, ready for JSON."""
    boxes = BoxTable.of(dataset.samples)

    def per_class(mask: NDArray[np.bool_] | slice) -> dict[str, int]:
        counts = np.bincount(boxes.class_id[mask], minlength=len(dataset.classes))
        return dict(zip(dataset.classes, counts.tolist(), strict=True))

    splits = {}
    for name in sorted(frozenset().union(*(s.splits for s in dataset.samples)), key=lambda n: _SPLIT_ORDER.get(n, 9)):
        members = np.array([name in sample.splits for sample in dataset.samples])
        splits[name] = {"images": int(members.sum()), "boxes": per_class(members[boxes.image_index])}
    shapes = {}
    for class_id, name in enumerate(dataset.classes):
        if (own := boxes.class_id == class_id).any():
            shapes[name] = {
                "images": len(np.unique(boxes.image_index[own])),
                "size": np.percentile(boxes.size[own], (5, 50, 95)).round(1).tolist(),
                "aspect": np.percentile(boxes.aspect[own], (5, 50, 95)).round(2).tolist(),
            }
    sizes = Counter(f"{sample.width}x{sample.height}" for sample in dataset.samples)
    return {
        "format": ", ".join(dataset.notes.formats()) or "arrays",
        "images": len(dataset.samples),
        "backgrounds": sum(not len(sample.xyxy) for sample in dataset.samples),
        "boxes": per_class(slice(None)),
        "difficult": per_class(boxes.difficult),
        "splits": splits,
        "shapes": shapes,
        "image_sizes": dict(sizes.most_common(5)),
        "label_files": {
            "used": list(dataset.notes.used),
            "ignored": list(dict.fromkeys(note.file for note in dataset.notes.of(Kind.IGNORED_LABELS))),
        },
        "notes": [
            {"kind": note.kind.name.lower(), "file": note.file, "line": note.line or None, "detail": note.detail}
            for note in dataset.notes.events
        ],
        "advice": advise(dataset, boxes),
    }


def short_summary(dataset: Dataset) -> str:
    """Return a few lines: what was read, and one example of each thing that was skipped or repaired."""
    counts = [f"{name} {count}" for name, count in zip(dataset.classes, dataset.box_counts(), strict=True)]
    more = f" and {len(counts) - _SHORT_CLASSES} more classes" if len(counts) > _SHORT_CLASSES else ""
    return "\n".join(
        [f"{_headline(dataset)}; boxes: {', '.join(counts[:_SHORT_CLASSES]) or 'none'}{more}", *note_lines(dataset, 1)]
    )


def long_summary(dataset: Dataset, everything: bool = False) -> str:
    """Return the text of `inspect`. Without `everything`, each kind of note shows its first few cases."""
    facts = describe(dataset)
    boxes = BoxTable.of(dataset.samples)
    splits = facts["splits"]
    rows = [["class", "boxes", *splits, "difficult", "pictures", "size (px)", "width/height"]]
    for name, shape in facts["shapes"].items():
        counts = [facts["boxes"][name], *(split["boxes"][name] for split in splits.values()), facts["difficult"][name]]
        ranges = ["{:.0f} {:.0f} {:.0f}".format(*shape["size"]), "{:.2f} {:.2f} {:.2f}".format(*shape["aspect"])]
        rows.append([name, *map(str, [*counts, shape["images"]]), *ranges])
    rows.append(["(pictures)", str(facts["images"]), *(str(split["images"]) for split in splits.values())])
    lines = [
        _headline(dataset),
        "Picture sizes: " + ", ".join(f"{size} ({count})" for size, count in facts["image_sizes"].items()),
        "",
        table(rows),
        "Sizes and shapes are the 5th, 50th and 95th percentiles.",
        "",
        f"size          {_histogram(boxes.size)}",
        f"width/height  {_histogram(boxes.aspect)}",
        "",
        "Label files used:",
        *_file_lines(facts["label_files"]["used"]),
    ]
    if notes := note_lines(dataset, None if everything else _EXAMPLES):
        lines += ["", "Skipped or repaired:", *notes]
    if facts["advice"]:
        lines += ["", "Advice:", *(f"  - {advice}" for advice in facts["advice"])]
    return "\n".join(lines)


def note_lines(dataset: Dataset, examples: int | None) -> list[str]:
    """Return a count for each kind of note, with so many examples (None for all)."""
    by_kind: defaultdict[Kind, list[Note]] = defaultdict(list)
    for note in dict.fromkeys(dataset.notes.events):
        by_kind[note.kind].append(note)
    counts = Counter(note.kind for note in dataset.notes.events)
    here = os.getcwd() + os.sep
    lines = []
    for kind in filter(by_kind.__contains__, Kind):
        shown = [str(note).replace(here, "") for note in by_kind[kind][:examples]]
        heading = f"  {kind.value}: {counts[kind]}"
        if examples == 1:
            lines.append(f"{heading}{', such as' if counts[kind] > 1 else ','} {shown[0]}")
            continue
        lines += [heading, *(f"    {text}" for text in shown)]
        if len(by_kind[kind]) > len(shown):
            lines.append(f"    and {len(by_kind[kind]) - len(shown)} more (--all lists them)")
    return lines


def _headline(dataset: Dataset) -> str:
    backgrounds = sum(not len(sample.xyxy) for sample in dataset.samples)
    formats = " and ".join(dataset.notes.formats())
    return (
        (f"{formats} labels" if formats else "No labels" if dataset.notes.folders else "In memory")
        + (f", split {dataset.split}" if dataset.split else "")
        + f": {len(dataset.samples)} pictures"
        + (f" ({backgrounds} without boxes)" if backgrounds else "")
    )


def _file_lines(paths: Sequence[str]) -> list[str]:
    groups = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        groups[folder, name.rpartition(".")[2]].append(path)
    lines = []
    for (folder, suffix), members in sorted(groups.items()):
        lines += members if len(members) <= 4 else [f"{folder}/*.{suffix} ({len(members)} files)"]
    return ["  " + line.removeprefix(os.getcwd() + os.sep) for line in lines]


def _histogram(values: NDArray[np.floating], bins: int = 40) -> str:
    """Return a one-line histogram on a logarithmic axis, between its lowest and highest value."""
    if not len(values):
        return ""
    low, high = float(values.min()), float(values.max())
    counts = np.histogram(np.log(values.astype(np.float64)), bins, (np.log(low) - 0.01, np.log(high) + 0.01))[0]
    bars = "".join(_BARS[level] for level in np.ceil(counts / counts.max() * (len(_BARS) - 1)).astype(int))
    return f"{low:7.2f} |{bars}| {high:.2f}"
