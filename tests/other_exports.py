"""More writers of label_files' ground truth: the rarer formats and the exporters' variants."""

import csv
import io
import json
from pathlib import Path

import label_files as files
from label_files import HEIGHT, WIDTH, as_json, names_in


def _sized(boxes):
    return [(name, x0, y0, x1 - x0, y1 - y0) for name, x0, y0, x1, y1 in boxes]


def _csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _lines(rows):
    return "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows)


def _beside(truth, suffix, text):
    return {str(Path(name).with_suffix(suffix)): text(name, boxes) for name, boxes in truth.items()}


def _createml_entry(picture, boxes):
    annotations = [
        {"label": name, "coordinates": {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h}}
        for name, x, y, w, h in _sized(boxes)
    ]
    return {"image": picture, "annotations": annotations}


def createml(truth):
    return {"_annotations.createml.json": as_json([_createml_entry(*item) for item in truth.items()])}


def createml_by_labelimg(truth):
    return _beside(truth, ".json", lambda name, boxes: as_json([_createml_entry(name, boxes)]))


def _edge_impulse_boxes(boxes):
    return [dict(zip(("label", "x", "y", "width", "height"), box, strict=True)) for box in _sized(boxes)]


def edge_impulse(truth):
    boxes = {name: _edge_impulse_boxes(own) for name, own in truth.items()}
    return {"bounding_boxes.labels": as_json({"version": 1, "type": "bounding-box-labels", "boundingBoxes": boxes})}


def edge_impulse_info(truth):
    entries = [{"path": n, "category": "training", "boundingBoxes": _edge_impulse_boxes(b)} for n, b in truth.items()]
    return {"info.labels": as_json({"version": 1, "files": entries})}


def _via_regions(boxes):
    return [
        {
            "shape_attributes": {"name": "rect", "x": x, "y": y, "width": w, "height": h},
            "region_attributes": {"animal": name, "image_quality": {"good": True}},
        }
        for name, x, y, w, h in _sized(boxes)
    ]


def via_project(truth):
    entries = {f"{name}123": {"filename": name, "regions": _via_regions(boxes)} for name, boxes in truth.items()}
    return {"project.json": as_json({"_via_settings": {}, "_via_img_metadata": entries})}


def via_1(truth):
    entries = {name: {"filename": name, "regions": dict(enumerate(_via_regions(b)))} for name, b in truth.items()}
    return {"via_region_data.json": as_json(entries)}


def via_table(truth):
    rows = [
        [name, 123, *map(json.dumps, region.values())]
        for name, boxes in truth.items()
        for region in _via_regions(boxes) or [{"shape": {}, "attributes": {}}]
    ]
    return {"via.csv": _csv([["filename", "file_size", "region_shape_attributes", "region_attributes"], *rows])}


def datumaro(truth):
    names = names_in(truth)
    items = [
        {
            "id": Path(picture).stem,
            "annotations": [{"type": "bbox", "label_id": names.index(n), "bbox": box} for n, *box in _sized(boxes)],
        }
        for picture, boxes in truth.items()
    ]
    categories = {"label": {"labels": [{"name": name} for name in names]}}
    return {"annotations/default.json": as_json({"categories": categories, "items": items})}


def cloud_annotations(truth):
    annotations = {
        name: [
            {"label": n, "x": a / WIDTH, "y": b / HEIGHT, "x2": c / WIDTH, "y2": d / HEIGHT} for n, a, b, c, d in own
        ]
        for name, own in truth.items()
    }
    return {"_annotations.json": as_json({"type": "localization", "annotations": annotations})}


def label_studio_ocr_template(truth):
    """The rectangle and its label are separate controls, which JSON-MIN lists apart."""
    tasks = json.loads(files.label_studio_min(truth)["project-1.json"])
    for task in tasks:
        names = [region.pop("rectanglelabels") for region in task["label"]]
        task["bbox"], task["ocr"] = task["label"], task.pop("image")
        task["label"] = [region | {"labels": name} for region, name in zip(task["bbox"], names, strict=True)]
    return {"project-1.json": as_json(tasks)}


def label_studio_pages_template(truth):
    tasks = json.loads(files.label_studio(truth)["project-1.json"])
    results = [r | {"item_index": page} for page, task in enumerate(tasks) for r in task["annotations"][0]["result"]]
    pages = [task["data"]["image"] for task in tasks]
    return {"project-1.json": as_json([{"data": {"pages": pages}, "annotations": [{"result": results}]}])}


def label_studio_table(truth):
    tasks = json.loads(files.label_studio_min(truth)["project-1.json"])
    rows = [[t["annotation_id"], 1, t["image"], json.dumps(t["label"]) if t["label"] else ""] for t in tasks]
    return {"project-1.tsv": _csv([["annotation_id", "annotator", "image", "label"], *rows], "\t")}


def automl(truth):
    rows = [
        ["TRAIN", f"gs://bucket/{name}", *row]
        for name, boxes in reversed(truth.items())
        for row in [[n, a / WIDTH, b / HEIGHT, "", "", c / WIDTH, d / HEIGHT, "", ""] for n, a, b, c, d in boxes]
        or [[""] * 9]
    ]
    return {"boxes.csv": _csv(rows)}


def table_with_own_heading(truth):
    rows = [[name, "ann", *box] for name, boxes in truth.items() for box in boxes or [[""] * 5]]
    return {"boxes.csv": _csv([["filename", "annotator", "Tier", "xmin", "ymin", "xmax", "ymax"], *rows])}


def voc_by_label_studio(truth):
    owner = "<annotation><owner><name>Label Studio</name></owner>"
    return _beside(truth, ".xml", lambda name, boxes: files.voc_xml(boxes, name).replace("<annotation>", owner))


def voc_turned_by_cvat(truth):
    turn = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"

    def text(name, boxes):
        on_side = [
            (n, x + (w - h) / 2, y + (h - w) / 2, x + (w + h) / 2, y + (h + w) / 2) for n, x, y, w, h in _sized(boxes)
        ]
        return files.voc_xml(on_side, name, extra=turn)

    return _beside(truth, ".xml", text)


def labelme_xml(truth):
    def text(_, boxes):
        point = "<pt><x>{}</x><y>{}</y></pt>"
        shape = f"<object><name>{{}}</name><deleted>0</deleted><polygon>{point * 2}</polygon></object>"
        return f"<annotation>{''.join(shape.format(*box) for box in boxes)}</annotation>"

    return _beside(truth, ".xml", text)


def keras(truth):
    names = names_in(truth)
    rows = (
        " ".join([picture, *(",".join(map(str, [*box, names.index(name)])) for name, *box in boxes)])
        for picture, boxes in truth.items()
    )
    return {"_annotations.txt": _lines(rows), "_classes.txt": _lines(names)}


def dota(truth):
    row = "{1} {2} {3} {2} {3} {4} {1} {4} {0} 0"
    return _beside(truth, ".txt", lambda _, boxes: _lines(row.format(*box) for box in boxes))


def kitti(truth):
    row = "{} 0.0 0 -1 {} {} {} {} -1 -1 -1 -1 -1 -1 -1"
    return _beside(truth, ".txt", lambda _, boxes: _lines(row.format(*box) for box in boxes))


def wider_face(truth):
    row = "{1} {2} {3} {4} 0 0 0 0 0 0 {0}"
    blocks = ([name, str(len(own)), *(row.format(*box) for box in _sized(own))] for name, own in truth.items())
    return {"wider_face_bbx_gt.txt": "".join(map(_lines, blocks))}


def sagemaker(truth):
    names = names_in(truth)
    keys = ("class_id", "left", "top", "width", "height")
    entries = (
        {
            "source-ref": f"s3://bucket/{picture}",
            "job": {"annotations": [dict(zip(keys, (names.index(n), *box), strict=True)) for n, *box in _sized(own)]},
            "job-metadata": {"class-map": dict(enumerate(names))},
        }
        for picture, own in truth.items()
    )
    return {"output.manifest": _lines(entries)}


def _prompts(truth, prefix, steps, template, separator):
    def tokens(name, *corners):
        return template.format(name, *(round(steps * c / s) for c, s in zip(corners, (WIDTH, HEIGHT) * 2, strict=True)))

    entries = (
        {"image": n, "prefix": prefix, "suffix": separator.join(tokens(*b) for b in own)} for n, own in truth.items()
    )
    return {"_annotations.jsonl": _lines(entries)}


def paligemma(truth):
    return _prompts(truth, "detect cat ; dog", 1024, "<loc{2:04}><loc{1:04}><loc{4:04}><loc{3:04}> {0}", " ; ")


def florence(truth):
    return _prompts(truth, "<OD>", 1000, "{}<loc_{}><loc_{}><loc_{}><loc_{}>", "")


JSON_WRITERS = (
    *(createml, createml_by_labelimg, edge_impulse, edge_impulse_info, via_project, via_1, datumaro),
    *(cloud_annotations, label_studio_ocr_template, label_studio_pages_template),
)
XML_WRITERS = (voc_by_label_studio, voc_turned_by_cvat, labelme_xml)
TABLE_WRITERS = (via_table, label_studio_table, automl, table_with_own_heading)
TEXT_WRITERS = (keras, dota, kitti, wider_face, sagemaker, paligemma, florence)
