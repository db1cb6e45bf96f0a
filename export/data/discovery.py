"""Recognise the label files in a folder and hand each to its reader."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from edge_export.data.formats import coco, cvat, dlib, label_studio, labelme, opencv, table, voc, yolo
from edge_export.data.name_lists import NameLists, is_name_list
from edge_export.data.notes import Kind, Note, Notes
from edge_export.data.parsing import json_objects, parse_json, parse_xml, read_bytes
from edge_export.data.picture_lists import names_backgrounds
from edge_export.data.records import LabelFile, Record
from edge_export.data.tree import Tree, split_path
from edge_runtime.errors import EdgeError

# Where one picture is labelled twice the earlier format is used: it is the richer, or the original.
FORMATS = ("VOC", "COCO", "CVAT", "Label Studio", "labelme", "dlib", "YOLO", "CSV", "OpenCV")

_TEXT_SUFFIXES = (".txt", ".dat", ".lst", ".list", ".info", ".idx")
_MAX_YOLO_BYTES = 16 * 2**20
_YOLO_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d+([ \t,;]+[-+.\deE]+){4}")


def read_json(data: bytes, file: LabelFile) -> None:
    """Read JSON labels; `file.format` stays empty for JSON that is about something else."""
    document = parse_json(data)
    if isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys():
        coco.read(document, file)
    elif isinstance(document, dict) and "shapes" in document and not {"imagePath", "imageData"}.isdisjoint(document):
        labelme.read(document, file)
    else:
        tasks = document if isinstance(document, list) else [document]
        if any(map(label_studio.is_task, tasks)):
            label_studio.read(json_objects(tasks, "tasks"), file)


def read_xml(data: bytes, file: LabelFile) -> None:
    """Read XML labels; `file.format` stays empty for XML that is about something else."""
    root = parse_xml(data)
    tag = str(root.tag).lower()
    if tag == "annotation":
        voc.read(root, file)
    elif tag == "annotations" and any(root.find(child) is not None for child in ("image", "track")):
        cvat.read(root, file)
    elif tag == "dataset" and root.find("images") is not None:
        dlib.read(root, file)


READERS: dict[str, Callable[[bytes, LabelFile], None]] = {
    ".json": read_json,
    ".xml": read_xml,
    ".csv": table.read,
    ".tsv": table.read,
}


@dataclass
class Discovery:
    """What the files of one folder turned out to be."""

    tree: Tree
    notes: Notes
    names: NameLists
    files: list[LabelFile] = field(default_factory=list)
    lists: list[str] = field(default_factory=list)  # text files that may list pictures
    broken: list[Note] = field(default_factory=list)  # unreadable, and perhaps the labels of many pictures

    def read(self, paths: Iterable[str]) -> None:
        """Read those of `paths` that hold labels."""
        for path in paths:
            folder, stem, suffix = split_path(path)
            if suffix not in READERS and suffix not in _TEXT_SUFFIXES:
                continue
            file = LabelFile(path, self.notes)
            has_picture = self.tree.has_namesake(stem)
            try:
                if suffix in READERS:
                    READERS[suffix](read_bytes(path), file)
                elif has_picture and suffix == ".txt" and not self._is_picture_list(path):
                    file.format = "YOLO"
                    self._read_yolo(read_bytes(path, _MAX_YOLO_BYTES), file, folder)
                elif not is_name_list(path):
                    self._read_other_text(file)
            except (EdgeError, OSError) as error:
                self._give_up(file, str(error), has_picture)
            if not file.format:
                continue
            if file.per_picture or names_backgrounds(stem) or any(r.boxes or r.refused for r in file.records):
                self.files.append(file)
            else:  # such as a competition's test.json: its pictures are unlabelled, not empty
                file.note(Kind.IGNORED_LABELS, 0, "it has no box at all")
        if not all(file.scored for file in self.files):
            for file in (file for file in self.files if file.scored):
                file.note(Kind.IGNORED_LABELS, 0, "its boxes have scores, so they are a model's detections")
            self.files = [file for file in self.files if not file.scored]

    def _is_picture_list(self, path: str) -> bool:
        return "/imagesets/" in "/" + self.tree.relative(path).lower()

    def _read_yolo(self, data: bytes, file: LabelFile, folder: str) -> None:
        settings = self.names.settings_for(folder)
        file.classes = settings.classes if settings else None
        yolo.read(data, file, settings)

    def _read_other_text(self, file: LabelFile) -> None:
        data = b"" if self._is_picture_list(file.path) else read_bytes(file.path)
        if _YOLO_ROW.match(data):
            file.note(Kind.MISSING_PICTURE, 0, "no picture has this name")
        elif opencv.is_info(data):
            opencv.read(data, file)
        else:
            self.lists.append(file.path)

    def _give_up(self, file: LabelFile, problem: str, has_picture: bool) -> None:
        if has_picture and file.path.lower().endswith((".xml", ".json", ".txt")):
            file.note(Kind.UNREADABLE_LABELS, 0, problem)
            file.format = file.format or ("VOC" if file.path.lower().endswith(".xml") else "labelme")
            file.per_picture, file.records = True, [Record("", refused=True)]
        else:
            file.format = ""
            self.broken.append(Note(Kind.UNREADABLE_LABELS, file.path, 0, problem))
