"""Label Studio's JSON and JSON-MIN exports."""

from __future__ import annotations

import math
from typing import Any

from edge_export.data.formats.shapes import turned_box, turned_ellipse
from edge_export.data.notes import Kind
from edge_export.data.parsing import class_name, declared_size, json_objects, json_points, number
from edge_export.data.records import DEFAULT_CLASS, Box, LabelFile, Record, enclose
from edge_runtime.errors import EdgeError
from edge_runtime.images import IMAGE_SUFFIXES

Json = dict[str, Any]

_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")
_REGION_KEYS = frozenset({"x", "points", "rle"})


def is_task(item: object) -> bool:
    """Whether a JSON value is a task of either export."""
    if not isinstance(item, dict):
        return False
    if isinstance(item.get("data"), dict):
        return "annotations" in item or "completions" in item
    return "annotation_id" in item or any("original_width" in region for region in _flat_regions(item))


def read(tasks: list[Json], file: LabelFile) -> None:
    """Read a list of tasks. One that was skipped or never opened has no labels; predictions are not labels."""
    file.format = "Label Studio"
    for task in tasks:
        is_full = isinstance(task.get("data"), dict)
        record = Record(_picture(task["data"] if is_full else task), fractions=True)
        regions = _regions(task, record, file) if is_full else _flat_regions(task)
        if regions is None or not (is_full or regions or task.get("annotation_id")):
            continue
        file.records.append(record)
        for region in regions:
            record.size = declared_size(region.get("original_width"), region.get("original_height")) or record.size
            try:
                box = _box(region, record.size)
            except EdgeError as error:
                file.refuse(record, 0, error)
                continue
            if box:
                record.boxes.append(box)
            else:
                file.note(Kind.NOT_A_BOX, 0, f"a key point in {record.reference}")


def _picture(data: Json) -> str:
    texts = [value for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    pictures = (text for text in texts if any(suffix in text.lower() for suffix in IMAGE_SUFFIXES))
    return next(pictures, texts[0] if texts else "")


def _flat_regions(task: Json) -> list[Json]:
    lists = (value for value in task.values() if isinstance(value, list))
    return [item for items in lists for item in items if isinstance(item, dict) and _REGION_KEYS & item.keys()]


def _regions(task: Json, record: Record, file: LabelFile) -> list[Json] | None:
    annotations = json_objects(task.get("annotations") or task.get("completions"), "annotations")
    annotations = [item for item in annotations if not item.get("was_cancelled") and not item.get("skipped")]
    if not annotations:
        return None
    if len(annotations) > 1:
        file.note(Kind.ASSUMED, 0, f"{record.reference} is annotated more than once; the ground truth or last is used")
    chosen = next((item for item in annotations if item.get("ground_truth")), annotations[-1])
    # A shape and its labels may be separate results that share an id.
    regions: dict[object, Json] = {}
    for position, result in enumerate(json_objects(chosen.get("result"), "result")):
        value = result.get("value")
        if isinstance(value, dict) and _REGION_KEYS & value.keys():
            key = (result["id"], str(value.get("x"))) if isinstance(result.get("id"), str) else position
            regions.setdefault(key, {}).update(result, **value)
    return list(regions.values())


def _box(region: Json, size: tuple[float, float] | None) -> Box | None:
    """Return the region's box in shares of the picture, or None for a key point."""
    if "rle" in region:
        raise EdgeError("a brush mask has no box; draw a rectangle or a polygon")
    labels = next((region[key] for key in _LABEL_KEYS if key in region), [DEFAULT_CLASS])
    if "points" not in region and "height" not in region and "radiusX" not in region:
        return None
    name = class_name(labels[0] if isinstance(labels, list) and labels else labels)
    if "points" in region:
        xs, ys = json_points(region["points"])
        return enclose(name, [x / 100 for x in xs], [y / 100 for y in ys])

    angle = math.radians(number(region.get("rotation") or 0, "rotation"))
    if angle and size is None:
        raise EdgeError('a rotated shape needs "original_width" and "original_height"')
    # Percentages of two different sides do not turn as lengths do, so turn in pixels.
    width, height = size or (1, 1)
    keys = ("x", "y", "radiusX", "radiusY") if "radiusX" in region else ("x", "y", "width", "height")
    x, y, across, down = (
        number(region.get(key), key) * side / 100 for key, side in zip(keys, (width, height) * 2, strict=True)
    )
    if "radiusX" in region:
        box = turned_ellipse(name, (x, y), (across, down), angle)
    else:
        box = turned_box(name, (x, y, across, down), angle, (x, y))
    return Box(name, box.x0 / width, box.y0 / height, box.x1 / width, box.y1 / height)
