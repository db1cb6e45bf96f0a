"""Makes the two sets on which the bundled model `objects` is trained, reduced to 448 pixels.

    python benchmarks/objects_data.py VOC2007 COCO_PICTURES OUT

OUT/voc is VOC 2007 trainval. OUT/coco is a folder of COCO's pictures, model-labelled with VOC's classes by DETR, which
needs the extra `network` and timm. Its doubtful boxes are marked as crowds, so they are neither objects nor background.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

from edge_export import load_dataset
from edge_runtime.boxes import iou
from edge_runtime.images import read_image

LONGEST_SIDE = 448
SURE, DOUBTFUL = 0.9, 0.5
VOC_NAMES = {"airplane": "aeroplane", "dining table": "diningtable", "motorcycle": "motorbike"}
VOC_NAMES |= {"potted plant": "pottedplant", "couch": "sofa", "tv": "tvmonitor"}


def write_set(folder, classes, pictures):
    """Write (name, pixels, [(class, xyxy, is_ignored)]) as a COCO set."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for index, (name, pixels, boxes) in enumerate(pictures):
        scale = min(1, LONGEST_SIDE / max(pixels.shape))
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(folder / "images" / name), pixels, [cv2.IMWRITE_JPEG_QUALITY, 72])
        images.append({"id": index, "file_name": name, "width": pixels.shape[1], "height": pixels.shape[0]})
        for label, xyxy, is_ignored in boxes:
            left, top, right, bottom = (round(float(edge) * scale, 1) for edge in xyxy)
            box = {"category_id": classes.index(label) + 1, "bbox": [left, top, right - left, bottom - top]}
            annotations.append({"id": len(annotations), "image_id": index, "iscrowd": int(is_ignored), **box})
    categories = [{"id": index, "name": name} for index, name in enumerate(classes, 1)]
    labels = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(labels))


def model_labelled(files, classes, teacher):
    """Yield each picture with the teacher's boxes."""
    import torch
    from transformers import AutoModelForObjectDetection

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForObjectDetection.from_pretrained(teacher, dtype=torch.float32).to(device).eval()
    names = [VOC_NAMES.get(name, name) for _, name in sorted(model.config.id2label.items())]
    mean, spread = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    for first in range(0, len(files), 16):
        pictures = [read_image(file) for file in files[first : first + 16]]
        batch = np.stack([cv2.resize(pixels, (768, 672))[..., ::-1] for pixels in pictures])
        with torch.no_grad():
            rgb = torch.from_numpy(batch).to(device) / 255
            out = model(((rgb - rgb.new_tensor(mean)) / rgb.new_tensor(spread)).permute(0, 3, 1, 2))
        scores, labels = (part.cpu().numpy() for part in out.logits.softmax(-1)[..., :-1].max(-1))
        for row, (pixels, boxes) in enumerate(zip(pictures, out.pred_boxes.cpu().numpy(), strict=True)):
            xyxy = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2]).clip(0, 1)
            is_repeat = (
                (iou(xyxy, xyxy) > 0.7) & (labels[row, :, None] == labels[row]) & (scores[row, :, None] < scores[row])
            )
            found = [
                (names[labels[row, at]], xyxy[at] * (pixels.shape[1::-1] * 2), scores[row, at] < SURE)
                for at in np.flatnonzero((scores[row] >= DOUBTFUL) & ~is_repeat.any(axis=1))
                if names[labels[row, at]] in classes
            ]
            yield files[first + row].name, pixels, found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("voc", "coco", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--teacher", default="facebook/detr-resnet-50")
    args = parser.parse_args()
    voc = load_dataset(args.voc, "trainval")
    classes = sorted(voc.classes)
    pictures = (
        (
            each.source.name,
            each.read(),
            zip([voc.classes[k] for k in each.class_id], each.xyxy, each.difficult, strict=True),
        )
        for each in voc.samples
    )
    write_set(args.out / "voc", classes, pictures)
    write_set(args.out / "coco", classes, model_labelled(sorted(args.coco.rglob("*.jpg")), classes, args.teacher))


if __name__ == "__main__":
    main()
