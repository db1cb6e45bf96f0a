"""The label parsers and the picture header reader, grouped by syntax."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable

import label_files as files
import other_exports
from PIL import Image
from target import Target, change_json, change_token, combined

from edge_export.data.discovery import read_json, read_json_lines, read_xml
from edge_export.data.formats import opencv, table, text_rows, yolo
from edge_export.data.notes import Notes
from edge_export.data.parsing import text_lines
from edge_export.data.picture_lists import locate
from edge_export.data.records import LabelFile
from edge_export.data.repair import resize_evidence, upright_boxes
from edge_runtime.errors import EdgeError
from edge_runtime.images import Header, read_header

_HEADERS = (Header(100, 80, 1), Header(100, 80, 6))
_NAMES = yolo.NameList({0: "cat", 1: "dog"})


def _through(reader: Callable[[bytes, LabelFile], None]) -> Callable[[bytes], None]:
    """Parse, repair, and check that only sound boxes come out."""

    def run(data: bytes) -> None:
        file = LabelFile("labels", Notes())
        reader(data, file)
        for record in file.records:
            for header in _HEADERS:
                width, height = header.upright
                for box in upright_boxes(record, file, header, "", resize_evidence([(record, header)])) or ():
                    assert box.name.encode() and 0 <= box.x0 < box.x1 <= width and 0 <= box.y0 < box.y1 <= height

    return run


def _read_yaml(data: bytes) -> None:
    settings = yolo.read_yaml(data)
    for entries in settings.splits.values() if settings else ():
        for entry in entries:
            locate("/nowhere/data.yaml", settings.path, entry)


def _read_text(data: bytes) -> None:
    """A .txt file may be any of these."""
    for recognise in (opencv.is_info, text_rows.is_keras, text_rows.is_wider):
        recognise(data)
    for parse in (
        _through(lambda data, file: yolo.read(text_lines(data), file, _NAMES)),
        _through(lambda data, file: yolo.read(text_lines(data), file, None)),
        _through(opencv.read),
        _through(read_json_lines),
        _through(text_rows.read_wider),
        _through(lambda data, file: text_rows.read_picture_rows(text_lines(data), file)),
        _through(lambda data, file: text_rows.read_keras(data, file, _NAMES.names)),
        _through(lambda data, file: text_rows.read_mot(data, file, _NAMES.names)),
        yolo.read_names,
    ):
        with contextlib.suppress(EdgeError):
            parse(data)


def _written(*writers: Callable[..., dict[str, str]], more: tuple[str, ...] = ()) -> list[bytes]:
    return [text.encode() for text in (*(text for writer in writers for text in writer(files.TRUTH).values()), *more)]


def _pictures() -> list[bytes]:
    exif = Image.Exif()
    exif[0x0112] = 6
    seeds = []
    for file_format in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM"):
        buffer = io.BytesIO()
        Image.new("RGB", (8, 6)).save(buffer, file_format, exif=exif)
        seeds.append(buffer.getvalue())
    return seeds


_JSON = (
    '{"images":[{"id":1,"file_name":"a.jpg"}],"categories":[{"id":1,"name":"a"}],"annotations":[{"image_id":1,'
    '"category_id":1,"segmentation":[[1,2,9,4,5,9]],"score":0.5},{"image_id":1,"category_id":1,"bbox":[1,2,3,4],'
    '"attributes":{"rotation":30}}]}',
    '{"imagePath":"a.jpg","shapes":[{"label":"a","shape_type":"circle","points":[[9,9],[5,5]],'
    '"flags":{"difficult":true}},{"label":"a","group_id":1,"points":[[1,1],[5,5],[1,9]]},'
    '{"label":"a","group_id":1,"points":[[7,1],[8,5],[9,9]]}]}',
    files.as_json(
        files.label_studio_task(
            "a.jpg",
            [
                {"x": 9, "y": 9, "radiusX": 4, "radiusY": 2, "rotation": 9, "ellipselabels": ["a"]},
                {"points": [[1, 2], [9, 9]]},
                {"rle": []},
            ],
        )
    ),
)
_XML = (
    "<annotation><object><name>a</name><robndbox><cx>9</cx><cy>9</cy><w>4</w><h>4</h><angle>1</angle></robndbox>"
    "</object><objects><object><name>a</name><polygon><x1>1</x1><y1>1</y1><x2>9</x2><y2>9</y2></polygon></object>"
    "</objects></annotation>",
    '<annotations><image name="a.jpg" subset="train">\n<polygon label="a" points="1,1;9,2;5,9"/>\n'
    '<ellipse label="a" cx="9" cy="9" rx="4" ry="2" rotation="9"/>\n'
    '<mask label="a" left="1" top="1" width="5" height="5"><attribute name="iscrowd">true</attribute></mask>\n</image>'
    '<track label="a">\n<box frame="1" outside="0" xtl="1" ytl="1" xbr="9" ybr="9"/>\n</track></annotations>',
    '<!DOCTYPE annotation [<!ENTITY a "b">]><annotation>&a;</annotation>',
)
_TABLES = (
    "Title\nImage;Label;X;Y;Width;Height;Split\na.jpg;cat;1,5;2;30;40;train\n",
    'image_id\tbbox\tscore\na\t"[1, 2, 3, 4]"\t0.5\n',
    "file,cx,cy,w,h\na.jpg,0.5,0.5,0.1,0.1\n",
    "a.jpg,1,2,30,40,cat\nb.jpg,,,,,\n",
)
_ROWS = ("0,0.5,0.5,0.1,0.1\n1 0,5 0,5 0,1 0,1\n0 .1 .1 .9 .1 .5 .9\n0 .5 .5 .1 .1 .5 .5 2\n", "0: cat\n1: dog\n")
_YAML = (
    b"path: ../set\ntrain: [images/train, more.txt]\nval: C:\\val\nnames:\n  0: cat\n  1: 'dog'\nkpt_shape: [2, 3]\n",
    b'nc: 2\ntrain: &a train\ntest: *a\nnames: [cat, "d\\u00f6g"]\n',
)

LABEL_TARGETS = {
    "json": Target(
        _through(read_json),
        _written(
            files.coco,
            files.labelme,
            files.label_studio,
            files.label_studio_min,
            *other_exports.JSON_WRITERS,
            more=_JSON,
        ),
        change_json,
    ),
    "xml": Target(_through(read_xml), _written(files.voc, files.cvat, files.dlib, more=_XML), change_token),
    "csv": Target(
        _through(table.read), _written(files.table, *other_exports.TABLE_WRITERS, more=_TABLES), change_token
    ),
    "text": Target(
        _read_text, _written(files.yolo, files.opencv, *other_exports.TEXT_WRITERS, more=_ROWS), change_token
    ),
    "yaml": Target(_read_yaml, _YAML, change_token),
    "header": Target(lambda data: read_header(io.BytesIO(data)), _pictures(), change_token),
}
LABEL_TARGETS["documents"] = combined(*(LABEL_TARGETS[name] for name in ("json", "xml")))
LABEL_TARGETS["rows"] = combined(*(LABEL_TARGETS[name] for name in ("csv", "text", "yaml", "header")))
