"""One ground truth, and writers that save it as each labelling tool would."""

import csv
import io
import json
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 100, 80
TRUTH = {
    "a.jpg": [("cat", 10, 20, 50, 60), ("dog", 60, 8, 90, 40)],
    "b.jpg": [("dog", 0, 0, 100, 80)],
    "c.jpg": [],
}


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def noise(seed, size=(WIDTH, HEIGHT)):
    """Return smooth RGB noise, different for each seed."""
    coarse = np.random.default_rng(list(str(seed).encode())).integers(0, 256, (8, 10, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def picture(path, size=(WIDTH, HEIGHT), mode="RGB", seed=None, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    seed = seed or path.parent.name + path.name
    Image.fromarray(noise(seed, size)).convert(mode).save(path, **options)
    return path


def names_in(truth):
    return sorted({box[0] for boxes in truth.values() for box in boxes})


def voc_xml(boxes, filename="a.jpg", size=(WIDTH, HEIGHT), extra=""):
    """`boxes` are in VOC's own numbers."""
    objects = "".join(
        f"<object><name>{escape(name)}</name>{extra}<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for name, x0, y0, x1, y1 in boxes
    )
    return (
        f"<annotation>\n<filename>{filename}</filename>\n"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{objects}</annotation>\n"
    )


def voc(truth):
    return {
        str(Path(name).with_suffix(".xml")): voc_xml([(n, x0 + 1, y0 + 1, x1, y1) for n, x0, y0, x1, y1 in boxes], name)
        for name, boxes in truth.items()
    }


def yolo(truth, names=None):
    names = names or names_in(truth)
    files = {"classes.txt": "\n".join(names) + "\n"}
    for name, boxes in truth.items():
        files[str(Path(name).with_suffix(".txt"))] = "".join(
            f"{names.index(n)} {(x0 + x1) / 2 / WIDTH} {(y0 + y1) / 2 / HEIGHT} "
            f"{(x1 - x0) / WIDTH} {(y1 - y0) / HEIGHT}\n"
            for n, x0, y0, x1, y1 in boxes
        )
    return files


def coco_document(truth, ids=None, size=(WIDTH, HEIGHT)):
    ids = ids or {name: index for index, name in enumerate(names_in(truth), 1)}
    boxes = [(index, box) for index, own in enumerate(truth.values()) for box in own]
    return {
        "images": [{"id": i, "file_name": name, "width": size[0], "height": size[1]} for i, name in enumerate(truth)],
        "categories": [{"id": index, "name": name} for name, index in ids.items()],
        "annotations": [
            {"id": i, "image_id": image, "category_id": ids[n], "bbox": [x0, y0, x1 - x0, y1 - y0], "iscrowd": 0}
            for i, (image, (n, x0, y0, x1, y1)) in enumerate(boxes, 1)
        ],
    }


def as_json(document):
    return json.dumps(document, ensure_ascii=False, indent=1)


def coco(truth):
    return {"instances.json": as_json(coco_document(truth))}


def labelme_json(shapes, name="a.jpg"):
    return as_json({"shapes": shapes, "imagePath": name, "imageData": None, "imageWidth": WIDTH, "imageHeight": HEIGHT})


def labelme(truth):
    return {
        str(Path(name).with_suffix(".json")): labelme_json(
            [{"label": n, "points": [[x0, y0], [x1, y1]], "shape_type": "rectangle"} for n, x0, y0, x1, y1 in boxes],
            name,
        )
        for name, boxes in truth.items()
    }


def cvat(truth):
    labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in names_in(truth))
    images = "".join(
        f'<image id="{index}" name="{name}" width="{WIDTH}" height="{HEIGHT}">\n'
        + "".join(
            f'<box label={quoteattr(n)} xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"/>\n' for n, x0, y0, x1, y1 in boxes
        )
        + "</image>\n"
        for index, (name, boxes) in enumerate(truth.items())
    )
    head = f'<?xml version="1.0" encoding="utf-8"?>\n<annotations><meta><task><labels>{labels}</labels></task></meta>\n'
    return {"annotations.xml": f"{head}{images}</annotations>\n"}


def _percent_boxes(boxes):
    return [
        {
            "x": 100 * x0 / WIDTH,
            "y": 100 * y0 / HEIGHT,
            "width": 100 * (x1 - x0) / WIDTH,
            "height": 100 * (y1 - y0) / HEIGHT,
            "rotation": 0,
            "rectanglelabels": [name],
        }
        for name, x0, y0, x1, y1 in boxes
    ]


def label_studio_task(name, values, size=(WIDTH, HEIGHT)):
    results = [
        {"id": f"r{index}", "original_width": size[0], "original_height": size[1], "value": value}
        for index, value in enumerate(values)
    ]
    return {"data": {"image": f"/data/upload/1/0a1b2c3d-{name}"}, "annotations": [{"result": results}]}


def label_studio(truth):
    return {"project-1.json": as_json([label_studio_task(name, _percent_boxes(own)) for name, own in truth.items()])}


def label_studio_min(truth):
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    tasks = [
        {
            "image": f"/data/local-files/?d=set/{name}",
            "annotation_id": index,
            "label": [box | size for box in _percent_boxes(own)],
        }
        for index, (name, own) in enumerate(truth.items(), 1)
    ]
    return {"project-1.json": as_json(tasks)}


def dlib(truth):
    images = "".join(
        f"<image file='{name}'>\n"
        + "".join(
            f"<box top='{y0}' left='{x0}' width='{x1 - x0}' height='{y1 - y0}'><label>{escape(n)}</label></box>\n"
            for n, x0, y0, x1, y1 in boxes
        )
        + "</image>\n"
        for name, boxes in truth.items()
    )
    return {"boxes.xml": f"<?xml version='1.0' encoding='ISO-8859-1'?>\n<dataset><images>\n{images}</images></dataset>"}


def table(truth):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"])
    writer.writerows([name, WIDTH, HEIGHT, *box] for name, boxes in truth.items() for box in boxes or [[""] * 5])
    return {"boxes.csv": text.getvalue()}


def opencv(truth):
    rows = [
        f"{name} {len(boxes)} " + "  ".join(f"{x0} {y0} {x1 - x0} {y1 - y0}" for _, x0, y0, x1, y1 in boxes) + "\n"
        for name, boxes in truth.items()
        if boxes
    ]
    return {"info.txt": "".join(rows), "bg.txt": "".join(f"{name}\n" for name, boxes in truth.items() if not boxes)}


WRITERS = (voc, yolo, coco, labelme, cvat, label_studio, label_studio_min, dlib, table, opencv)


def make_set(folder, writer=voc, truth=TRUTH, change=lambda text: text):
    """Write the pictures of `truth` with their labels beside them."""
    for name in truth:
        picture(folder / name)
    for name, text in writer(truth).items():
        write(folder / name, change(text))
    return folder


def contents(dataset):
    """Return a data set in the form of TRUTH."""
    return {
        sample.source.name: [
            (dataset.classes[class_id], *(round(value, 2) for value in box))
            for class_id, box in zip(sample.class_id, sample.xyxy.tolist(), strict=True)
        ]
        for sample in dataset.samples
    }
