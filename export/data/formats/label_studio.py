"""Label Studio's JSON, JSON-MIN and CSV exports."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from edge_export.data.formats.shapes import turned_box, turned_ellipse
from edge_export.data.notes import Kind
from edge_export.data.parsing import Json, class_name, declared_size, json_objects, json_points, number, parse_json
from edge_export.data.records import DEFAULT_CLASS, Box, LabelFile, enclose
from edge_runtime.errors import EdgeError
from edge_runtime.images import IMAGE_SUFFIXES

_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels", "choices", "taxonomy")
_SHAPE_KEYS = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "item_index")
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
        pictures = _pictures(task["data"] if is_full else task)
        regions = _regions(task, pictures[0], file) if is_full else _flat_regions(task)
        if regions is None or not (is_full or regions or task.get("annotation_id")):
            continue
        regions = _joined(regions)
        for page, picture in enumerate(pictures):
            own = [region for region in regions if len(pictures) == 1 or region.get("item_index") == page]
            record = file.add_record(picture, own, _box)
            record.fractions, record.size = True, next(filter(None, map(_size, own)), None)
            if len(pictures) > 1 and not all("item_index" in region for region in regions):
                file.refuse(record, 0, "this export does not say which page each box is on; export as JSON")


def read_rows(rows: Iterable[Mapping[str, str]], file: LabelFile) -> None:
    """Read the CSV or TSV export: a JSON-MIN task a row, with its lists as JSON in the cells."""
    tasks = [{key: parse_json(cell) if cell[:2] in ("[{", '["') else cell for key, cell in row.items()} for row in rows]
    read(tasks, file)


def _pictures(data: Json) -> list[str]:
    """Return the task's picture, or the pages of a task that has several."""
    values: list[list[Any]] = [
        value if isinstance(value, list) else [value] for value in (data.get("image"), *data.values())
    ]
    texts = [value for value in values if value and all(isinstance(item, str) for item in value)]
    pictures = (value for value in texts if any(suffix in value[0].lower() for suffix in IMAGE_SUFFIXES))
    return next(pictures, texts[0] if texts else [""])


def _flat_regions(task: Json) -> list[Json]:
    lists = (value for value in task.values() if isinstance(value, list))
    return [item for items in lists for item in items if isinstance(item, dict) and _REGION_KEYS & item.keys()]


def _regions(task: Json, picture: str, file: LabelFile) -> list[Json] | None:
    annotations = json_objects(task.get("annotations") or task.get("completions"), "annotations")
    annotations = [item for item in annotations if not item.get("was_cancelled") and not item.get("skipped")]
    if not annotations:
        return None
    if len(annotations) > 1:
        file.note(Kind.ASSUMED, 0, f"{picture} is annotated more than once; the ground truth or last is used")
    chosen = next((item for item in annotations if item.get("ground_truth")), annotations[-1])
    results = [
        result for result in json_objects(chosen.get("result"), "result") if isinstance(result.get("value"), dict)
    ]
    return [result | result["value"] for result in results if _REGION_KEYS & result["value"].keys()]


def _joined(regions: list[Json]) -> list[Json]:
    """Each control of a template, such as Rectangle, Labels and TextArea, repeats the shape that it is about."""
    joined: dict[str, Json] = {}
    for region in regions:
        joined.setdefault(repr([region.get(key) for key in _SHAPE_KEYS]), {}).update(region)
    return list(joined.values())


def _size(region: Json) -> tuple[float, float] | None:
    return declared_size(region.get("original_width"), region.get("original_height"))


def _box(region: Json) -> Box | None:
    """Return the region's box in fractions of the picture, or None for a key point."""
    if "rle" in region:
        raise EdgeError("a brush mask has no box; draw a rectangle or a polygon")
    labels = next((region[key] for key in _LABEL_KEYS if key in region), [DEFAULT_CLASS])
    if "points" not in region and "height" not in region and "radiusX" not in region:
        return None
    label = labels[0] if isinstance(labels, list) and labels else labels
    name = class_name(label[-1] if isinstance(label, list) and label else label)  # a taxonomy gives the path to it
    if "points" in region:
        xs, ys = json_points(region["points"])
        return enclose(name, [x / 100 for x in xs], [y / 100 for y in ys])

    size = _size(region)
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
