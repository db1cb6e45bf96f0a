"""The rarer formats, the exporters' variants, and sets that hold their own copies."""

import base64
import json
import shutil

import label_files as files
import other_exports as others
import pytest
from label_files import TRUTH, as_json, contents, make_set, picture, voc_xml, write
from PIL import Image

from edge_export.data import load_dataset
from edge_export.data.notes import Kind
from edge_runtime import EdgeError

CAT = ("cat", 10, 20, 50, 60)


def rounded(dataset):
    return {name: [(n, *map(round, box)) for n, *box in boxes] for name, boxes in contents(dataset).items()}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "writer", others.JSON_WRITERS + others.XML_WRITERS + others.TABLE_WRITERS + others.TEXT_WRITERS
)
def test_each_export_gives_the_boxes_that_its_tool_shows(tmp_path, writer, line_end):
    mark = "\ufeff" if "\r" in line_end else ""
    dataset = load_dataset(make_set(tmp_path, writer, change=lambda text: mark + text.replace("\n", line_end)))
    assert rounded(dataset) == TRUTH
    assert {note.kind for note in dataset.notes.events} <= {Kind.ASSUMED}


def test_mot_rows_go_to_their_frames(tmp_path):
    picture(tmp_path / "img1/000002.jpg")
    write(tmp_path / "gt/gt.txt", "2,1,10,20,40,40,1,2,1.0\n")
    write(tmp_path / "gt/labels.txt", "dog\ncat\n")
    assert contents(load_dataset(tmp_path)) == {"000002.jpg": [CAT]}


@pytest.mark.parametrize(
    "shape",
    [
        {"name": "circle", "cx": 30, "cy": 40, "r": 20},
        {"name": "ellipse", "cx": 30, "cy": 40, "rx": 20, "ry": 20, "theta": 1},
        {"name": "polygon", "all_points_x": [10, 50, 20], "all_points_y": [20, 30, 60]},
    ],
)
def test_via_shapes_with_a_ticked_class(tmp_path, shape):
    region = {"shape_attributes": shape, "region_attributes": {"type": {"cat": True}, "side": "left"}}
    picture(tmp_path / "a.jpg")
    write(tmp_path / "via.json", as_json({"a": {"filename": "a.jpg", "regions": [region]}}))
    assert contents(load_dataset(tmp_path)) == {"a.jpg": [CAT]}


def test_cvat_masks_in_coco_are_objects_and_real_crowds_stay_crowds(tmp_path):
    document = files.coco_document(TRUTH)
    mask = {"iscrowd": 1, "segmentation": {"counts": [0, 8000], "size": [80, 100]}}
    document["annotations"][0] |= mask | {"attributes": {"occluded": False}}
    document["annotations"][1] |= mask
    write(make_set(tmp_path, files.coco) / "instances.json", as_json(document))
    assert load_dataset(tmp_path).samples[0].difficult.tolist() == [False, True]


def test_two_columns_that_may_be_the_class_are_not_guessed_between(tmp_path):
    write(make_set(tmp_path, files.table) / "boxes.csv", "file,breed,coat,xmin,ymin,xmax,ymax\na.jpg,pug,tan,1,1,9,9\n")
    with pytest.raises(EdgeError, match="'breed' or 'coat'; rename"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("stem", "label"), [("dépôt 2", "d%C3%A9p%C3%B4t%202"), ("a%20b", "a b"), ("é", "0a1b2c3d__%C3%A9")]
)
def test_percent_encoded_names_match(tmp_path, stem, label):
    picture(tmp_path / f"images/{stem}.jpg")
    write(tmp_path / f"labels/{label}.txt", "0 0.3 0.5 0.4 0.5")
    write(tmp_path / "classes.txt", "cat")
    assert contents(load_dataset(tmp_path)) == {f"{stem}.jpg": [CAT]}


def test_while_a_label_file_has_no_picture_no_unlabelled_picture_is_a_background(tmp_path):
    (make_set(tmp_path, files.yolo) / "a.txt").rename(tmp_path / "renamed.txt")
    dataset = load_dataset(tmp_path)
    assert list(contents(dataset)) == ["b.jpg", "c.jpg"]
    assert dataset.notes.of(Kind.UNLABELLED)[0].file.endswith("a.jpg")


def test_a_picture_inside_its_labelme_file_is_read(tmp_path):
    path = make_set(tmp_path / "set", files.labelme) / "a.jpg"
    expected = load_dataset(path.parent).samples[0].read()
    document = json.loads(path.with_suffix(".json").read_text())
    write(path.with_suffix(".json"), as_json(document | {"imageData": base64.b64encode(path.read_bytes()).decode()}))
    path.unlink()
    dataset = load_dataset(path.parent)
    assert contents(dataset)["a.json"] == TRUTH["a.jpg"]
    assert (dataset.samples[0].read() == expected).all()


@pytest.mark.parametrize(
    "text",
    [
        'Bounding box for object 1 "walker" : (40, 30) - (100, 200)',
        "a.jpg 9 9 20 20 AB123",
        "cat 1 2 30 40",
        "46 44 49 47 3",
    ],
)
def test_other_text_named_like_a_picture_is_called_unknown(tmp_path, text):
    picture(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", text)
    with pytest.raises(EdgeError, match="unknown format") as refusal:
        load_dataset(tmp_path)
    assert "delete" not in str(refusal.value)


def test_captions_beside_real_labels_do_not_hide_them(tmp_path):
    write(make_set(tmp_path, files.table) / "a.txt", "a cat and a dog")
    assert contents(load_dataset(tmp_path)) == TRUTH


@pytest.mark.parametrize("together", [True, False], ids=["one folder", "two arguments"])
@pytest.mark.parametrize(
    ("writer", "name"), [(files.voc, "{}.jpg"), (files.labelme, "{}.png"), (files.yolo, "x{}9.jpg")]
)
def test_a_set_beside_its_converted_copy_is_read_once(tmp_path, writer, name, together):
    truth = {key: boxes for key, boxes in TRUTH.items() if boxes}
    first = make_set(tmp_path / "first", files.labelme, truth)
    second = make_set(tmp_path / "converted", writer, {name.format(key[0]): boxes for key, boxes in truth.items()})
    for key in truth:
        with Image.open(first / key) as original:
            original.save(second / name.format(key[0]), quality=50)
    dataset = load_dataset(tmp_path if together else [first, second])
    assert (contents(dataset), len(dataset.samples)) == (truth, 2)
    assert len(dataset.notes.of(Kind.REPEATED_PICTURE)) == 2


def test_a_file_managers_copy_is_read_once_and_other_pictures_with_the_same_boxes_are_kept(tmp_path):
    make_set(tmp_path, truth={"a.jpg": [CAT], "a (1).jpg": [CAT], "other/a.jpg": [CAT]})
    shutil.copy(tmp_path / "a.jpg", tmp_path / "a (1).jpg")
    assert [sample.source for sample in load_dataset(tmp_path).samples] == [
        tmp_path / "a.jpg",
        tmp_path / "other/a.jpg",
    ]


def test_a_box_drawn_twice_is_read_once(tmp_path):
    write(
        make_set(tmp_path) / "a.xml",
        voc_xml([("cat", 11, 21, 50, 60), ("cat", 12, 21, 51, 59), ("dog", 11, 21, 50, 60)]),
    )
    dataset = load_dataset(tmp_path)
    assert contents(dataset)["a.jpg"] == [CAT, ("dog", *CAT[1:])]
    assert len(dataset.notes.of(Kind.REPEATED_BOX)) == 1


def test_a_label_goes_to_the_jpeg_beside_its_raw_or_heic_original(tmp_path):
    for name in ("a.CR2", "b.heic"):
        write(make_set(tmp_path, files.yolo) / name, "original")
    assert contents(load_dataset(tmp_path)) == TRUTH


def test_a_set_of_empty_labels_is_a_background_for_the_classes_of_the_other_sets(tmp_path):
    dataset = load_dataset([make_set(tmp_path / "bad"), make_set(tmp_path / "good", truth={"d.jpg": []})])
    assert dataset.samples[-1].labelled is None
