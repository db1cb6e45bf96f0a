"""COCO detection JSON."""

from __future__ import annotations

import reprlib

from edge_export.data.formats.shapes import cvat_box
from edge_export.data.notes import Kind
from edge_export.data.parsing import Json, class_name, declared_size, flag, json_objects, number
from edge_export.data.records import Box, LabelFile, Record, enclose
from edge_runtime.errors import EdgeError


def read(document: Json, file: LabelFile) -> None:
    """Read a document with "images", "annotations" and "categories"."""
    annotations = json_objects(document.get("annotations"), "annotations")
    if annotations and not any("bbox" in item or "segmentation" in item for item in annotations):
        file.note(Kind.IGNORED_LABELS, 0, "its annotations have no boxes, as with captions or panoptic masks")
        return
    file.format = "COCO"
    file.scored = any(isinstance(item.get("score"), float) and item["score"] < 1 for item in annotations)
    names: dict[str, str] = {}
    for category in json_objects(document.get("categories"), "categories"):
        name = class_name(category.get("name"))
        if names.setdefault(_key(category.get("id")), name) != name:
            raise EdgeError(f"two categories have the id {_key(category.get('id'))}; give each its own")
    file.classes = tuple(dict.fromkeys(names.values()))

    records: dict[str, Record] = {}
    for image in json_objects(document.get("images"), "images"):
        reference = image.get("file_name") or image.get("coco_url") or image.get("path")
        if not isinstance(reference, str):
            raise EdgeError(f'the image with id {_key(image.get("id"))} has no "file_name"')
        record = Record(reference, size=declared_size(image.get("width"), image.get("height")))
        first = records.setdefault(_key(image.get("id")), record)
        if first.reference != reference:
            for twin in (first, record):
                file.refuse(twin, 0, f"two images have the id {_key(image.get('id'))}; give each its own")
        if first is record or record.refused:
            file.records.append(record)

    # COCO allows run-length masks only for crowds, so tools that paint masks mark each object as one.
    crowds = [item for item in annotations if flag(item.get("iscrowd"))]
    all_masks = len(crowds) == len(annotations) and all(isinstance(item.get("segmentation"), dict) for item in crowds)
    if masks := [item for item in crowds if all_masks or _is_cvat_mask(item)]:
        file.note(Kind.ASSUMED, 0, f'masks marked "iscrowd" are read as single objects: {len(masks)}')
        for item in masks:
            item["iscrowd"] = 0

    for annotation in annotations:
        owner = records.get(_key(annotation.get("image_id")))
        if owner is None:
            detail = f'annotation {_key(annotation.get("id"))}: its image_id is not in "images"'
            file.note(Kind.MISSING_PICTURE, 0, detail)
            continue
        try:
            owner.boxes.append(_box(annotation, names))
        except EdgeError as error:
            file.refuse(owner, 0, f"annotation {_key(annotation.get('id'))}: {error}")
    file.detect_fractions()


def _key(value: object) -> str:
    """Converters write one id as 7, 7.0 and "7"."""
    if isinstance(value, int | str):
        return str(value)
    return str(int(value)) if isinstance(value, float) and value.is_integer() else reprlib.repr(value)


def _box(annotation: Json, names: dict[str, str]) -> Box:
    name = names.get(_key(annotation.get("category_id")))
    if name is None:
        raise EdgeError(f'category_id {_key(annotation.get("category_id"))} is not in "categories"; add it there')
    crowd = flag(annotation.get("iscrowd"))
    difficult = crowd or flag(annotation.get("ignore")) or flag(annotation.get("difficult"))
    bbox = annotation.get("bbox")
    if not bbox:
        return _around_polygons(name, annotation.get("segmentation"))._replace(difficult=difficult, crowd=crowd)
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise EdgeError(f'"bbox" is {reprlib.repr(bbox)}, not [x, y, width, height]')
    x, y, width, height = map(number, bbox)
    if isinstance(attributes := annotation.get("attributes"), dict):
        box = cvat_box(name, (x, y, width, height), attributes.get("rotation"))
        return box._replace(difficult=difficult or flag(attributes.get("difficult")), crowd=crowd)
    return Box(name, x, y, x + width, y + height, 0, difficult, crowd)


def _is_cvat_mask(annotation: Json) -> bool:
    attributes = annotation.get("attributes")
    return (
        isinstance(attributes, dict) and "occluded" in attributes and isinstance(annotation.get("segmentation"), dict)
    )


def _around_polygons(name: str, polygons: object) -> Box:
    if isinstance(polygons, list) and all(isinstance(p, list) and len(p) % 2 == 0 for p in polygons):
        values = [number(value) for polygon in polygons for value in polygon]
        if values:
            return enclose(name, values[0::2], values[1::2])
    raise EdgeError('it has neither a "bbox" nor polygons; export with boxes')
