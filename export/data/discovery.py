"""Recognise the label files in a folder and hand each to its reader."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from edge_export.data.formats import (
    cloud,
    coco,
    createml,
    cvat,
    datumaro,
    dlib,
    edge_impulse,
    label_studio,
    labelme,
    opencv,
    table,
    text_rows,
    via,
    voc,
    yolo,
)
from edge_export.data.name_lists import NameLists, is_name_list
from edge_export.data.notes import Kind, Note, Notes
from edge_export.data.parsing import json_objects, parse_json, parse_xml, read_bytes, text_lines
from edge_export.data.picture_lists import names_backgrounds
from edge_export.data.records import LabelFile, Record
from edge_export.data.tree import Tree, split_path
from edge_runtime.errors import EdgeError

# Where one picture is labelled twice the earlier format is used: it is the richer, or the original.
FORMATS = (
    *("VOC", "COCO", "CVAT", "Datumaro", "Label Studio", "labelme", "VIA", "CreateML", "Edge Impulse", "dlib", "YOLO"),
    *("DOTA", "KITTI", "CSV", "Cloud Annotations", "YOLO Keras", "MOT", "WIDER FACE", "JSON lines", "OpenCV"),
)
UNKNOWN = "unknown"

_NUMBERED_FORMATS = ("YOLO", "YOLO Keras", "MOT")
_TEXT_SUFFIXES = (".txt", ".dat", ".lst", ".list", ".info", ".idx")
_MAX_PICTURE_ROWS_BYTES = 16 * 2**20
_YOLO_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d+([ \t,;]+[-+.\deE]+){4}")


def read_json(data: bytes, file: LabelFile) -> None:
    """Read JSON labels; `file.format` stays empty for JSON that is about something else."""
    parsed = parse_json(data)
    document, items = (
        (parsed, [parsed]) if isinstance(parsed, dict) else ({}, parsed if isinstance(parsed, list) else [])
    )
    if {"images", "annotations", "categories"} <= document.keys():
        coco.read(document, file)
    elif "shapes" in document and not {"imagePath", "imageData"}.isdisjoint(document):
        labelme.read(document, file)
    elif any(map(label_studio.is_task, items)):
        label_studio.read(json_objects(items, "tasks"), file)
    elif any(map(createml.is_entry, items)):
        createml.read(json_objects(items, "pictures"), file)
    elif edge_impulse.is_document(document):
        edge_impulse.read(document, file)
    elif datumaro.is_document(document):
        datumaro.read(document, file)
    elif cloud.is_cloud_annotations(document):
        cloud.read_cloud_annotations(document, file)
    elif entries := via.entries_of(document):
        via.read(entries, file)


def read_json_lines(data: bytes, file: LabelFile) -> None:
    """Read one JSON object a line; `file.format` stays empty for lines that are about something else."""
    cloud.read_lines(json_objects([parse_json(text) for _, text in text_lines(data)], "lines"), file)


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
    ".labels": read_json,
    ".jsonl": read_json_lines,
    ".manifest": read_json_lines,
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
    unmatched: list[str] = field(default_factory=list)  # YOLO files that are named like no picture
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
                if has_picture and suffix == ".txt" and not self._is_picture_list(path):
                    self._read_picture_rows(file, folder)
                elif is_name_list(path):
                    continue
                elif suffix in READERS:
                    READERS[suffix](read_bytes(path), file)
                else:
                    self._read_other_text(file, folder)
            except (EdgeError, OSError) as error:
                self._give_up(file, str(error), has_picture)
            if has_picture and not file.format and suffix in (".txt", ".xml", ".json"):
                file.note(Kind.UNKNOWN_FORMAT)
                file.format, file.per_picture, file.records = UNKNOWN, True, [Record("", refused=True)]
            if not file.format:
                continue
            # labelImg writes CreateML a file a picture, and such files get renamed with their pictures.
            file.per_picture |= file.format == "CreateML" and has_picture and len(file.records) == 1
            if file.per_picture or names_backgrounds(stem) or any(r.boxes or r.refused for r in file.records):
                self.files.append(file)
            else:  # such as a competition's test.json: its pictures are unlabelled, not empty
                file.note(Kind.IGNORED_LABELS, 0, "it has no box at all")
        numbered = (file for file in self.files if file.format in _NUMBERED_FORMATS and not file.classes)
        for folder in dict.fromkeys(split_path(f.path)[0] for f in numbered if any(r.boxes for r in f.records)):
            self.notes.add(Kind.NO_NAMES, folder, 0, "add a classes.txt with one name a line")
        if not all(file.scored for file in self.files):
            for file in (file for file in self.files if file.scored):
                file.note(Kind.IGNORED_LABELS, 0, "its boxes have scores, so they are a model's detections")
            self.files = [file for file in self.files if not file.scored]

    def _is_picture_list(self, path: str) -> bool:
        return "/imagesets/" in "/" + self.tree.relative(path).lower()

    def _read_picture_rows(self, file: LabelFile, folder: str) -> None:
        lines = text_lines(read_bytes(file.path, _MAX_PICTURE_ROWS_BYTES))
        if not yolo.is_yolo(lines):
            text_rows.read_picture_rows(lines, file)
            return
        settings = self.names.settings_for(folder)
        file.classes = settings.classes if settings else None
        yolo.read(lines, file, settings)

    def _read_other_text(self, file: LabelFile, folder: str) -> None:
        data = b"" if self._is_picture_list(file.path) else read_bytes(file.path)
        is_mot = file.path.endswith("/gt.txt") and _YOLO_ROW.match(data)
        if is_mot or text_rows.is_keras(data):
            settings = self.names.settings_for(folder)
            file.classes = settings.classes if settings else None
            (text_rows.read_mot if is_mot else text_rows.read_keras)(data, file, settings.names if settings else None)
        elif _YOLO_ROW.match(data):
            file.note(Kind.MISSING_PICTURE, 0, "no picture has this name")
            self.unmatched.append(file.path)
        elif text_rows.is_wider(data):
            text_rows.read_wider(data, file)
        elif opencv.is_info(data):
            opencv.read(data, file)
        else:
            self.lists.append(file.path)

    def _give_up(self, file: LabelFile, problem: str, has_picture: bool) -> None:
        if has_picture and file.path.lower().endswith((".xml", ".json", ".txt")):
            file.note(Kind.UNREADABLE_LABELS, 0, problem)
            file.format = file.format or {".xml": "VOC", ".json": "labelme", ".txt": "YOLO"}[split_path(file.path)[2]]
            file.per_picture, file.records = True, [Record("", refused=True)]
        else:
            file.format = ""
            self.broken.append(Note(Kind.UNREADABLE_LABELS, file.path, 0, problem))
