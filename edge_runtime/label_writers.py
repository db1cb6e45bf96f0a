"""Detections saved as YOLO, COCO or labelme labels, for a person to correct. Existing labels are never replaced."""

from __future__ import annotations

import argparse
import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .detections import Detections
from .errors import EdgeError
from .files import write_atomically


class _FilePerPicture:
    """Writes a label file for each picture as it comes."""

    def __init__(self, folder: Path, suffix: str, pictures: Sequence[Path]) -> None:
        self._targets = {
            picture: folder / name.with_suffix(suffix) for picture, name in _relative_names(pictures).items()
        }
        taken: dict[Path, object] = {folder / "classes.txt": "the list of classes"}
        for picture, target in self._targets.items():
            if taken.setdefault(target, picture) != picture:
                raise EdgeError(f"{picture} and {taken[target]} would share {target}; rename the picture")
        self._kept = 0

    def _save(self, picture: Path, text: str) -> None:
        if self._targets[picture].exists():
            self._kept += 1
        else:
            write_atomically(self._targets[picture], text.encode())

    def close(self) -> None:
        """Say how many pictures kept their own labels."""
        if self._kept:
            warnings.warn(f"pictures that already had labels, which are left as they are: {self._kept}", stacklevel=2)


class YoloWriter(_FilePerPicture):
    """Writes NAME.txt for each picture, and classes.txt."""

    def __init__(self, folder: Path, classes: Sequence[str], pictures: Sequence[Path]) -> None:
        super().__init__(folder, ".txt", pictures)
        names, content = folder / "classes.txt", "".join(f"{name}\n" for name in classes).encode()
        if not names.exists():
            write_atomically(names, content)
        elif names.read_bytes().splitlines()[: len(classes)] != content.splitlines():
            raise EdgeError(f"{names} numbers the classes differently from this model; choose another folder")

    def add(self, picture: Path, width: int, height: int, found: Detections) -> None:
        """Save one picture's detections, unless it has labels already."""
        rows = [
            f"{class_id} {(x0 + x1) / 2 / width:.6f} {(y0 + y1) / 2 / height:.6f} "
            f"{(x1 - x0) / width:.6f} {(y1 - y0) / height:.6f}\n"
            for class_id, (x0, y0, x1, y1) in zip(found.class_id.tolist(), found.xyxy.tolist(), strict=True)
        ]
        self._save(picture, "".join(rows))


class LabelmeWriter(_FilePerPicture):
    """Writes NAME.json for each picture."""

    def __init__(self, folder: Path, classes: Sequence[str], pictures: Sequence[Path]) -> None:
        super().__init__(folder, ".json", pictures)
        self._classes = classes

    def add(self, picture: Path, width: int, height: int, found: Detections) -> None:
        """Save one picture's detections, unless it has labels already."""
        corners = found.xyxy.astype(float).round(2).reshape(-1, 2, 2).tolist()
        document: dict[str, Any] = {
            "flags": {},
            "shapes": [
                {"label": self._classes[class_id], "points": points, "shape_type": "rectangle"}
                for class_id, points in zip(found.class_id.tolist(), corners, strict=True)
            ],
            "imagePath": Path(os.path.relpath(picture, self._targets[picture].parent)).as_posix(),
            "imageData": None,
            "imageWidth": width,
            "imageHeight": height,
        }
        self._save(picture, json.dumps(document, indent=1))


class CocoWriter:
    """Collects detections and writes annotations.json on `close`."""

    def __init__(self, folder: Path, classes: Sequence[str], pictures: Sequence[Path]) -> None:
        self._target = folder / "annotations.json"
        if self._target.exists():
            raise EdgeError(f"{self._target} exists and may hold corrections; move it or choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        self._names = _relative_names(pictures)
        self._categories = [{"id": index, "name": name, "supercategory": ""} for index, name in enumerate(classes, 1)]
        self._images: dict[Path, dict[str, Any]] = {}
        self._annotations: list[dict[str, Any]] = []

    def add(self, picture: Path, width: int, height: int, found: Detections) -> None:
        """Take one picture's detections."""
        if picture in self._images:
            return
        image_id, name = len(self._images) + 1, self._names[picture].as_posix()
        self._images[picture] = {"id": image_id, "file_name": name, "width": width, "height": height}
        for class_id, (x0, y0, x1, y1) in zip(found.class_id.tolist(), found.xyxy.tolist(), strict=True):
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": image_id,
                    "category_id": class_id + 1,
                    "bbox": [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)],
                    "area": round((x1 - x0) * (y1 - y0), 2),
                    "segmentation": [],
                    "iscrowd": 0,
                }
            )

    def close(self) -> None:
        """Write the file."""
        document = {
            "info": {"description": "model-labelled by edge-runtime"},
            "licenses": [],
            "categories": self._categories,
            "images": list(self._images.values()),
            "annotations": self._annotations,
        }
        write_atomically(self._target, json.dumps(document).encode())


def _relative_names(pictures: Sequence[Path]) -> dict[Path, Path]:
    """Return each picture's path from the folder that holds them all."""
    full = {picture: Path(os.path.normpath(picture.absolute())) for picture in pictures}
    home = os.path.commonpath([path.parent for path in full.values()]) if full else ""
    return {picture: path.relative_to(home) for picture, path in full.items()}


LabelWriter = YoloWriter | CocoWriter | LabelmeWriter
_WRITERS: dict[str, type[LabelWriter]] = {"yolo": YoloWriter, "coco": CocoWriter, "labelme": LabelmeWriter}


def add_label_options(parser: argparse.ArgumentParser) -> None:
    """Declare --labels and --label-format."""
    parser.add_argument("--labels", type=Path, metavar="DIR", help="save the detections there as labels to correct")
    parser.add_argument("--label-format", choices=tuple(_WRITERS), default="yolo", help="default: yolo")


def writer_from(args: argparse.Namespace, classes: Sequence[str], pictures: Sequence[Path]) -> LabelWriter | None:
    """Return the writer that the options ask for, if any."""
    return None if args.labels is None else _WRITERS[args.label_format](args.labels, classes, pictures)
