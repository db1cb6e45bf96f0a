"""The VGG Image Annotator, versions 1 and 2: its JSON export, its project file and its CSV export."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from edge_export.data.formats.shapes import turned_ellipse
from edge_export.data.formats.table_columns import choose_class_field
from edge_export.data.notes import Kind
from edge_export.data.parsing import Json, class_name, flag, json_numbers, json_objects, number, parse_json
from edge_export.data.records import DEFAULT_CLASS, Box, LabelFile, enclose
from edge_runtime.errors import EdgeError

SHAPE_COLUMN = "region_shape_attributes"


def entries_of(document: Json) -> list[Json]:
    """Return the pictures' entries; none if the document is of another kind."""
    pictures = document.get("_via_img_metadata", document)
    entries = pictures.values() if isinstance(pictures, dict) else ()
    return [entry for entry in entries if isinstance(entry, dict) and {"filename", "regions"} <= entry.keys()]


def read(entries: list[Json], file: LabelFile) -> None:
    """Read the entries. VIA lists every picture that was added to the project, so one without regions is empty."""
    file.format = "VIA"
    regions = [
        json_objects(list(own.values()) if isinstance(own := entry["regions"], dict) else own, "regions")
        for entry in entries
    ]
    attributes = [_attributes(region) for own in regions for region in own]
    field = choose_class_field(list(dict.fromkeys(key for own in attributes for key in own)), "region attribute")
    if attributes and not field:
        file.note(Kind.ASSUMED, 0, f"no region attribute names a class, so every box is an {DEFAULT_CLASS!r}")
    for entry, own in zip(entries, regions, strict=True):
        file.add_record(entry["filename"], own, lambda region: _box(region, field))


def read_rows(rows: Iterable[Mapping[str, str]], file: LabelFile) -> None:
    """Read the CSV export, whose cells hold JSON."""
    regions: defaultdict[object, list[Json]] = defaultdict(list)
    for row in rows:
        picture = row.get("filename") or row.get("#filename")
        try:
            shape, attributes = (parse_json(row.get(key) or "{}") for key in (SHAPE_COLUMN, "region_attributes"))
        except EdgeError as error:
            raise EdgeError(f"a region of {picture} is {error}") from None
        region = {"shape_attributes": shape, "region_attributes": attributes}
        regions[picture] += [region] if shape else []
    read([{"filename": name, "regions": own} for name, own in regions.items()], file)


def _attributes(region: Json) -> dict[str, str]:
    """Return the attributes that are filled in. A check box attribute maps each option to whether it is ticked."""
    given = region.get("region_attributes")
    values = {
        key: " ".join(option for option in value if flag(value[option])) if isinstance(value, dict) else str(value)
        for key, value in (given.items() if isinstance(given, dict) else ())
    }
    return {key: value for key, value in values.items() if value.strip()}


def _box(region: Json, field: str | None) -> Box | None:
    shape = region.get("shape_attributes")
    if not isinstance(shape, dict):
        raise EdgeError('a region has no "shape_attributes"')
    if shape.get("name") == "point":
        return None
    name = class_name(_attributes(region).get(field) if field else DEFAULT_CLASS)
    if shape.get("name") == "rect":
        x, y, width, height = json_numbers(shape, "x", "y", "width", "height")
        return Box(name, x, y, x + width, y + height)
    if shape.get("name") in ("circle", "ellipse"):
        x, y, across, down = json_numbers(shape, "cx", "cy", *(("r", "r") if "r" in shape else ("rx", "ry")))
        return turned_ellipse(name, (x, y), (across, down), number(shape.get("theta", 0), "theta"))
    xs, ys = shape.get("all_points_x"), shape.get("all_points_y")
    if not (xs and ys and isinstance(xs, list) and isinstance(ys, list)):
        raise EdgeError("a region is no rectangle, circle, ellipse or polygon; correct or delete it")
    return enclose(name, list(map(number, xs)), list(map(number, ys)))
