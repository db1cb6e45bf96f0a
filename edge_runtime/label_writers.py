"""Detections saved as YOLO, COCO or labelme labels, for a person to correct. A labelled picture gets no draft."""

from __future__ import annotations

import argparse
import json
import os
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .detections import Detections
from .errors import EdgeError
from .existing_labels import find_labels
from .files import write_atomically
from .guard import write_own

Json = dict[str, Any]

_DRAFT_KEY = "modelLabelled"  # holds a checksum of the shapes, so that a correction by any tool shows


class LabelWriter(ABC):
    """Saves draft labels for those of some pictures that have none."""

    def __init__(self, folder: Path, classes: Sequence[str], pictures: Sequence[Path]) -> None:
        self._folder, self._classes, self._names = folder, classes, _relative_names(pictures)
        self._labelled = find_labels(pictures, folder)

    def add(self, picture: Path, width: int, height: int, found: Detections) -> None:
        """Take one picture's detections, unless it has labels already."""
        if picture not in self._labelled:
            self._add(picture, width, height, found)

    def close(self) -> None:
        """Finish, and say how many pictures kept their own labels."""
        if self._labelled:
            count, example = len(self._labelled), next(iter(self._labelled.values()))
            message = f"pictures that already had labels, which are left as they are: {count}, as in {example}"
            warnings.warn(message, stacklevel=2)

    @abstractmethod
    def _add(self, picture: Path, width: int, height: int, found: Detections) -> None: ...

    def _file_for_each(self, suffix: str) -> dict[Path, Path]:
        """Return each picture's label file. One that exists counts as its labels."""
        targets = {picture: self._folder / name.with_suffix(suffix) for picture, name in self._names.items()}
        taken: dict[Path, object] = {self._folder / "classes.txt": "the list of classes"}
        for picture, target in targets.items():
            if taken.setdefault(target, picture) != picture:
                raise EdgeError(f"{picture} and {taken[target]} would share {target}; rename the picture")
        self._labelled |= {picture: target for picture, target in targets.items() if target.exists()}
        return targets


class YoloWriter(LabelWriter):
    """Writes NAME.txt for each picture, and classes.txt."""

    def __init__(self, folder: Path, classes: Sequence[str], pictures: Sequence[Path]) -> None:
        super().__init__(folder, classes, pictures)
        self._targets = self._file_for_each(".txt")
        if len(self._labelled) == len(self._targets):
            return
        has_labels = any(path.suffix == ".txt" and path.is_relative_to(folder) for path in self._labelled.values())
        write_class_list(folder, classes, has_labels)

    def _add(self, picture: Path, width: int, height: int, found: Detections) -> None:
        write_own(self._targets[picture], yolo_rows(found, width, height).encode())


def write_class_list(folder: Path, classes: Sequence[str], has_labels: bool) -> None:
    """Write YOLO's classes.txt, unless the folder's list or its labels may number the classes otherwise."""
    names, content = folder / "classes.txt", "".join(f"{name}\n" for name in classes).encode()
    if names.exists() and names.read_bytes().splitlines()[: len(classes)] != content.splitlines():
        raise EdgeError(f"{names} numbers the classes differently from this model; choose another folder")
    if not names.exists():
        if has_labels:
            raise EdgeError(f"{folder} has YOLO labels that may number other classes; choose another folder")
        write_atomically(names, content)


def yolo_rows(found: Detections, width: int, height: int) -> str:
    """Return the text of a YOLO label file."""
    return "".join(
        f"{class_id} {(x0 + x1) / 2 / width:.6f} {(y0 + y1) / 2 / height:.6f} "
        f"{(x1 - x0) / width:.6f} {(y1 - y0) / height:.6f}\n"
        for class_id, (x0, y0, x1, y1) in zip(found.class_id.tolist(), found.xyxy.tolist(), strict=True)
    )


class LabelmeWriter(LabelWriter):
    """Writes NAME.json for each picture."""

    def __init__(self, folder: Path, classes: Sequence[str], pictures: Sequence[Path]) -> None:
        super().__init__(folder, classes, pictures)
        self._targets = self._file_for_each(".json")

    def _add(self, picture: Path, width: int, height: int, found: Detections) -> None:
        target = self._targets[picture]
        document = labelme_document(os.path.relpath(picture, target.parent), width, height, found, self._classes)
        write_own(target, json.dumps(document, indent=1).encode())


def labelme_document(picture: str, width: int, height: int, found: Detections, classes: Sequence[str]) -> Json:
    """Return a draft in labelme's form. `found.data["difficult"]`, if there, becomes each shape's flag."""
    corners = found.xyxy.astype(float).round(2).reshape(-1, 2, 2).tolist()
    flags = [{"difficult": flag} for flag in found.data["difficult"].tolist()] if "difficult" in found.data else None
    shapes = [
        {"label": classes[class_id], "points": points, "shape_type": "rectangle", "flags": flags[row] if flags else {}}
        for row, (class_id, points) in enumerate(zip(found.class_id.tolist(), corners, strict=True))
    ]
    return {
        "flags": {},
        "shapes": shapes,
        "imagePath": Path(picture).as_posix(),
        "imageData": None,
        "imageWidth": width,
        "imageHeight": height,
        _DRAFT_KEY: _digest(shapes),
    }


def is_draft(document: Json) -> bool:
    """Whether a labelme document is as a model made it. labelme adds "version" to each file that a person saves."""
    return (
        "version" not in document and _DRAFT_KEY in document and document[_DRAFT_KEY] == _digest(document.get("shapes"))
    )


def _digest(shapes: object) -> int:
    return zlib.crc32(json.dumps(shapes, sort_keys=True).encode())


class CocoWriter(LabelWriter):
    """Collects detections and writes annotations.json on `close`."""

    def __init__(self, folder: Path, classes: Sequence[str], pictures: Sequence[Path]) -> None:
        self._target = folder / "annotations.json"
        if self._target.exists():
            raise EdgeError(f"{self._target} exists and may hold corrections; move it or choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(folder, classes, pictures)
        self._images: dict[Path, Json] = {}
        self._annotations: list[Json] = []

    def _add(self, picture: Path, width: int, height: int, found: Detections) -> None:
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
        """Write the file, if any picture needed labels."""
        document = {
            "info": {"description": "model-labelled by edge-runtime"},
            "licenses": [],
            "categories": [{"id": i, "name": name, "supercategory": ""} for i, name in enumerate(self._classes, 1)],
            "images": list(self._images.values()),
            "annotations": self._annotations,
        }
        if self._images:
            write_own(self._target, json.dumps(document).encode())
        super().close()


def _relative_names(pictures: Sequence[Path]) -> dict[Path, Path]:
    """Return each picture's path from the folder that holds them all."""
    full = {picture: Path(os.path.normpath(picture.absolute())) for picture in pictures}
    home = os.path.commonpath([path.parent for path in full.values()]) if full else ""
    return {picture: path.relative_to(home) for picture, path in full.items()}


_WRITERS: dict[str, type[LabelWriter]] = {"yolo": YoloWriter, "coco": CocoWriter, "labelme": LabelmeWriter}


def add_label_options(parser: argparse.ArgumentParser) -> None:
    """Declare --labels and --label-format."""
    parser.add_argument("--labels", type=Path, metavar="DIR", help="save the detections there as labels to correct")
    parser.add_argument("--label-format", choices=tuple(_WRITERS), default="yolo", help="default: yolo")


def writer_from(args: argparse.Namespace, classes: Sequence[str], pictures: Sequence[Path]) -> LabelWriter | None:
    """Return the writer that the options ask for, if any."""
    return None if args.labels is None else _WRITERS[args.label_format](args.labels, classes, pictures)
