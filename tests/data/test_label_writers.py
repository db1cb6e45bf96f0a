"""Detections saved as labels load again, and never replace a person's."""

import re

import label_files as files
import numpy as np
import other_exports as others
import pytest
from label_files import HEIGHT, TRUTH, WIDTH, contents, picture, write

from edge_export.data import load_dataset
from edge_runtime import Detections, EdgeError
from edge_runtime.cli import main
from edge_runtime.existing_labels import find_labels
from edge_runtime.label_writers import CocoWriter, LabelmeWriter, YoloWriter

CLASSES = ("dog", "cat")


def save(writer_class, folder, truth=TRUTH, classes=CLASSES):
    pictures = [picture(folder / "photos" / name) for name in truth]
    writer = writer_class(folder / "labels", classes, pictures)
    for path, boxes in zip(pictures, truth.values(), strict=True):
        xyxy = np.array([box[1:] for box in boxes], np.float32).reshape(-1, 4)
        ids = np.array([classes.index(box[0]) for box in boxes], np.int64)
        writer.add(path, WIDTH, HEIGHT, Detections(xyxy, np.full(len(ids), 0.9, np.float32), ids))
    writer.close()
    return folder


@pytest.mark.parametrize("writer_class", [YoloWriter, CocoWriter, LabelmeWriter])
def test_saved_labels_load_as_they_were_detected(tmp_path, writer_class):
    assert contents(load_dataset(save(writer_class, tmp_path))) == TRUTH


@pytest.mark.parametrize("writer_class", [YoloWriter, CocoWriter, LabelmeWriter])
def test_odd_class_names_and_namesakes_in_two_folders_survive(tmp_path, writer_class):
    classes = ("../x", '<b>"x"</b>')
    truth = {"day/a.jpg": [(classes[0], 1, 1, 9, 9)], "night/a.jpg": [(classes[1], 2, 2, 9, 9)]}
    dataset = load_dataset(save(writer_class, tmp_path, truth, classes))
    assert dataset.classes == classes
    assert [(s.source.parent.name, s.class_id.tolist()) for s in dataset.samples] == [("day", [0]), ("night", [1])]


def test_yolo_labels_that_exist_are_kept(tmp_path):
    write(tmp_path / "labels/classes.txt", "dog\ncat\n")
    corrected = write(tmp_path / "labels/a.txt", "1 0.5 0.5 0.2 0.2\n")
    with pytest.warns(UserWarning, match="left as they are: 1"):
        save(YoloWriter, tmp_path)
    assert corrected.read_text() == "1 0.5 0.5 0.2 0.2\n"


@pytest.mark.parametrize(
    ("writer_class", "name", "cause"),
    [(YoloWriter, "classes.txt", "numbers the classes differently"), (CocoWriter, "annotations.json", "exists")],
)
def test_a_file_that_would_be_spoilt_is_refused(tmp_path, writer_class, name, cause):
    existing = write(tmp_path / "labels" / name, "cat\ndog\n")
    with pytest.raises(EdgeError, match=cause):
        save(writer_class, tmp_path)
    assert existing.read_text() == "cat\ndog\n"


def test_pictures_that_would_share_a_yolo_file_are_refused(tmp_path):
    with pytest.raises(EdgeError, match="would share"):
        save(YoloWriter, tmp_path, {"a.jpg": [], "a.png": []})


@pytest.mark.parametrize("label_format", ["yolo", "coco", "labelme"])
@pytest.mark.parametrize(
    "writer", [*files.WRITERS, others.createml, others.edge_impulse, others.keras, others.via_table]
)
def test_only_a_picture_without_labels_in_any_format_gets_a_draft(tmp_path, capsys, writer, label_format):
    truth = {name: boxes for name, boxes in TRUTH.items() if boxes}
    picture(files.make_set(tmp_path / "set", writer, truth) / "new.jpg")
    options = ["--labels", str(tmp_path / "drafts"), "--label-format", label_format]
    assert main(["detect", "faces", str(tmp_path / "set"), *options]) == 0
    assert "left as they are: 2" in capsys.readouterr().err
    written = "".join(path.name + path.read_text() for path in (tmp_path / "drafts").glob("[!.]*"))
    assert "new." in written and not re.search(r"\b[ab]\.(jpg|txt|json)", written)


@pytest.mark.parametrize(
    ("photo", "labels"),
    [
        ("JPEGImages/a.jpg", "Annotations/a.xml"),
        ("images/val/a.jpg", "labels/val/a.txt"),
        ("val/a.jpg", "annotations/val.json"),
    ],
)
def test_labels_are_found_in_the_usual_folders_next_door(tmp_path, photo, labels):
    path, other = picture(tmp_path / photo), picture(tmp_path / photo.replace("a.jpg", "ba.jpg"))
    write(tmp_path / labels, files.coco({"a.jpg": TRUTH["a.jpg"]})["instances.json"])
    write(other.with_suffix(".txt"), "a caption")
    write(other.with_suffix(".jpg.json"), '{"title": "ba.jpg", "geoData": {"latitude": 1.5}}')
    write(tmp_path / "train.txt", "a.jpg\nba.jpg\n")
    write(tmp_path / "found.jsonl", '{"image": "ba.jpg", "detections": [{"xyxy": [1.5, 2.0, 30.25, 40.0]}]}')
    assert find_labels([path, other], tmp_path / "drafts") == {path: tmp_path / labels}


def test_labels_made_after_a_draft_outrank_it(tmp_path):
    save(LabelmeWriter, tmp_path)
    assert load_dataset(tmp_path).model_labelled() == 3
    write(tmp_path / "photos/boxes.csv", files.table({"a.jpg": [("cat", 1, 1, 9, 9)]})["boxes.csv"])
    dataset = load_dataset(tmp_path)
    assert (contents(dataset)["a.jpg"], dataset.model_labelled()) == ([("cat", 1, 1, 9, 9)], 2)
