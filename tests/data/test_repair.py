"""Boxes and pictures that need putting right."""

from dataclasses import replace

import label_files as files
import numpy as np
import pytest
from label_files import TRUTH, contents, make_set, picture, voc_xml, write
from PIL import Image, ImageOps

from edge_export.boost.views import View
from edge_export.data import load_dataset, short_summary
from edge_export.data.notes import Kind


def turned_photo(path, orientation):
    """Save a black 100x80 picture with a white block at (10, 20, 50, 40); return the block's upright corners."""
    pixels = np.zeros((80, 100, 3), np.uint8)
    pixels[20:40, 10:50] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, exif=exif, quality=100, lossless=True)
    with Image.open(path) as photo:
        return ImageOps.exif_transpose(photo).convert("L").point(lambda value: 255 * (value > 128)).getbbox()


def crop_of(dataset):
    (sample,) = dataset.samples
    x0, y0, x1, y1 = sample.xyxy[0].astype(int)
    assert sample.read().shape[:2] == (sample.height, sample.width)
    return sample.read()[y0:y1, x0:x1]


@pytest.mark.parametrize(("name", "orientation"), [*(("a.jpg", n) for n in (5, 6, 7, 8)), ("a.png", 6), ("a.webp", 6)])
def test_stored_and_upright_labels_give_the_same_crop(tmp_path, name, orientation):
    x0, y0, x1, y1 = turned_photo(tmp_path / name, orientation)
    write(tmp_path / "a.xml", voc_xml([("cat", x0 + 1, y0 + 1, x1, y1)], size=(80, 100)))
    upright = crop_of(load_dataset(tmp_path))
    write(tmp_path / "a.xml", voc_xml([("cat", 11, 21, 50, 40)], size=(100, 80)))
    assert np.array_equal(crop_of(load_dataset(tmp_path)), upright)
    assert upright.shape == (40, 20, 3)
    assert upright.min() > 200


def test_without_a_declared_size_labels_are_upright_and_counted(tmp_path):
    x0, y0, x1, y1 = turned_photo(tmp_path / "a.jpg", 6)
    write(tmp_path / "a.txt", f"0 {(x0 + x1) / 160} {(y0 + y1) / 200} {(x1 - x0) / 80} {(y1 - y0) / 100}")
    dataset = load_dataset(tmp_path)
    assert crop_of(dataset).min() > 200
    assert "taken as upright: 1" in short_summary(dataset)


@pytest.mark.parametrize("start", [0, 1])
def test_voc_boxes_from_0_or_1_cover_the_picture(tmp_path, start):
    picture(tmp_path / "a.jpg")
    write(tmp_path / "a.xml", voc_xml([("cat", start, start, 100, 80)]))
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == {"a.jpg": [("cat", 0, 0, 100, 80)]}
    assert not dataset.notes.events


def test_fractions_are_kept_and_parts_are_not_objects(tmp_path):
    picture(tmp_path / "a.jpg")
    head = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>"
    write(tmp_path / "a.xml", voc_xml([("person", 11, 45.7, 50, 70)], extra=head))
    assert contents(load_dataset(tmp_path)) == {"a.jpg": [("person", 10, 44.7, 50, 70)]}


def test_the_picture_beside_the_label_and_its_real_size_are_used(tmp_path):
    picture(tmp_path / "a.jpg", format="PNG")
    picture(tmp_path / "other.jpg", (30, 30))
    write(tmp_path / "a.xml", voc_xml([("cat", 11, 21, 50, 60)], "other.jpg", (0, 0)))
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == {"a.jpg": [("cat", 10, 20, 50, 60)]}
    assert (dataset.samples[0].width, dataset.samples[0].height) == (100, 80)


@pytest.mark.parametrize("writer", [files.voc, files.yolo, files.coco, files.opencv])
def test_any_name_and_pixel_type_loads(tmp_path, writer):
    modes = {"a.JPG": "L", "b.Jpeg": "CMYK", "c.v2.PNG": "RGBA", "d e.jpg": "RGB", "ü.webp": "RGBA", "f.png": "P"}
    modes |= {"g.jfif": "RGB", "h.bmp": "1", "i.tif": "RGB"}
    truth = {name: [("object", 10, 20, 50, 60)] for name in modes}
    make_set(tmp_path, writer, truth)
    for name, mode in modes.items():
        picture(tmp_path / name, mode=mode)
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == truth
    assert {sample.read().shape for sample in dataset.samples} == {(80, 100, 3)}


def test_crowds_and_difficult_boxes_are_marked(tmp_path):
    document = files.coco_document(TRUTH)
    document["annotations"][0]["iscrowd"] = 1
    write(make_set(tmp_path / "coco", files.coco) / "instances.json", files.as_json(document))
    write(make_set(tmp_path / "voc") / "b.xml", voc_xml([("dog", 1, 1, 9, 9)], extra="<difficult>1</difficult>"))
    crowded, hard = load_dataset(tmp_path / "coco").samples[0], load_dataset(tmp_path / "voc").samples[1]
    assert crowded.crowd.tolist() == crowded.difficult.tolist() == [True, False]
    assert (hard.crowd.tolist(), hard.difficult.tolist()) == ([False], [True])


def test_mining_sees_a_small_window_in_a_crowd_as_covered(tmp_path):
    (sample,) = load_dataset(make_set(tmp_path, truth={"a.jpg": [("cat", 0, 0, 60, 60)]})).samples
    crowded = replace(sample, crowd=np.array([True]), difficult=np.array([True]))
    view = View(sample.read(), crowded, sample.xyxy, sample.xyxy, ~crowded.difficult, 1.0)
    windows = np.array([(10, 10, 20, 20), (55, 10, 65, 20), (70, 10, 80, 20)], np.float32)
    assert view.overlaps(windows)[:, 0].tolist() == [1, 0.5, 0]


def test_faulty_boxes_are_dropped_or_clipped_with_their_lines(tmp_path):
    boxes = [(10, 20, 50, 60), (10, 20, 50, 60), (30, 30, 30, 50), (90, 70, 120, 90), (200, 0, 220, 9), (9, 9, 1, 1)]
    dataset = load_dataset(make_set(tmp_path, files.table, {"a.jpg": [("cat", *box) for box in boxes]}))
    assert dataset.samples[0].xyxy.tolist() == [[10, 20, 50, 60], [90, 70, 100, 80], [1, 1, 9, 9]]
    assert [(note.line, note.kind) for note in dataset.notes.events] == [
        (3, Kind.REPEATED_BOX),
        (4, Kind.EMPTY_BOX),
        (5, Kind.CLIPPED_BOX),
        (6, Kind.EMPTY_BOX),
        (7, Kind.REORDERED_BOX),
    ]


def test_boxes_follow_a_picture_that_was_reduced_after_labelling(tmp_path):
    picture(tmp_path / "a.jpg")
    write(tmp_path / "a.xml", voc_xml([("cat", 41, 81, 200, 240)], size=(400, 320)))
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == {"a.jpg": [("cat", 10, 20, 50, 60)]}
    assert dataset.notes.of(Kind.RESCALED)


def test_a_picture_that_was_turned_after_labelling_is_left_out(tmp_path):
    picture(make_set(tmp_path) / "a.jpg", (80, 100))
    dataset = load_dataset(tmp_path)
    assert list(contents(dataset)) == ["b.jpg", "c.jpg"]
    assert "turn it back" in dataset.notes.of(Kind.TURNED_PICTURE)[0].detail


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
@pytest.mark.parametrize("fraction", [0, 0.6])
def test_a_picture_that_was_cut_short_never_reaches_training_unreadable(tmp_path, file_format, fraction):
    content = picture(make_set(tmp_path) / "a.jpg", format=file_format).read_bytes()
    write(tmp_path / "a.jpg", content[: int(fraction * len(content))])
    dataset = load_dataset(tmp_path)
    assert all(sample.read().size for sample in dataset.samples)
    assert len(dataset.samples) + len(dataset.notes.of(Kind.UNREADABLE_PICTURE)) == 3


def test_a_phone_photo_with_data_after_its_end_loads(tmp_path):
    write(tmp_path / "a.jpg", (make_set(tmp_path) / "a.jpg").read_bytes() + b"\xff\xda a clip SEFT")
    assert contents(load_dataset(tmp_path)) == TRUTH
