"""`label` and `train --find`."""

import json
import os
import subprocess
import sys

import label_files as files
import numpy as np
import pytest
import skimage.data
from label_files import contents, picture, write
from loop.support import ScriptedCamera
from PIL import Image
from scripted import Scripted

import edge_export
from edge_export.synthetic import make_dataset
from edge_export.teacher import stills
from edge_runtime import Detections, EdgeError, NativeDetector
from edge_runtime.boxes import iou
from edge_runtime.cli import main
from edge_runtime.images import write_image
from edge_runtime.loop.encoding import VideoWriter
from edge_runtime.loop.live import LiveSource

CAT, DOG = ("cat", 10, 20, 50, 60), ("dog", 60, 8, 90, 40)


def teacher(*rows):
    return Scripted(("dog", "cat"), lambda _: rows)


def save_as_labelme_does(path, shapes=None):
    document = json.loads(path.read_text()) | {"version": "5.5.0"}
    return write(path, json.dumps(document if shapes is None else document | {"shapes": shapes})).read_bytes()


@pytest.fixture
def photos(tmp_path):
    for name in ("a.jpg", "b.tif", "night/a.png", "test/t.jpg"):
        picture(tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_labels_are_left_beside_their_pictures_with_a_contact_sheet(photos, tmp_path):
    dataset = edge_export.label(
        photos, "cat", tmp_path / "out", teacher((*CAT, 0.9), ("cat", *DOG[1:], 0.3), (*DOG, 1))
    )
    assert contents(dataset) == {name: [CAT, ("cat", *DOG[1:])] for name in ("a.jpg", "a_2.png", "b.jpg")}
    assert all(sample.difficult.tolist() == [False, True] for sample in dataset.samples)
    assert (dataset.model_labelled(), dataset.notes.events) == (3, [])
    assert (tmp_path / "out/a.jpg").read_bytes() == (photos / "a.jpg").read_bytes()
    with Image.open(tmp_path / "out/contact-sheet.jpg") as sheet:
        assert np.asarray(sheet).std() > 20


def test_a_second_run_keeps_corrections_and_deletions_and_labels_only_what_is_new(photos, tmp_path):
    out = tmp_path / "out"
    edge_export.label(photos, "cat", out, teacher((*CAT, 0.9)))
    corrected = save_as_labelme_does(
        out / "a.json", [{"label": "cat", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}]
    )
    for name in ("b.jpg", "b.json"):
        (out / name).unlink()
    picture(photos / "c.jpg")
    dataset = edge_export.label(photos, "cat", out, teacher(("cat", *DOG[1:], 0.9)))
    assert contents(dataset) == {"a.jpg": [("cat", 1, 1, 9, 9)], "a_2.png": [CAT], "c.jpg": [("cat", *DOG[1:])]}
    assert dataset.model_labelled() == 2

    dataset = edge_export.label(photos, "cat,dog", out, teacher((*CAT, 0.9), (*DOG, 0.8)))
    assert (out / "a.json").read_bytes() == corrected
    assert contents(dataset)["a_2.png"] == [CAT, DOG]
    assert [sample.labels(dataset.classes.index("dog")) for sample in dataset.samples] == [False, True, True]


def test_pictures_that_have_labels_keep_them(tmp_path):
    picture(files.make_set(tmp_path / "set", files.yolo) / "new.jpg")
    dataset = edge_export.label(tmp_path / "set", "cat,dog", tmp_path / "set/out", teacher((*CAT, 0.9)))
    assert (contents(dataset), len(dataset.samples)) == (files.TRUTH | {"new.jpg": [CAT]}, 4)


@pytest.mark.parametrize(
    ("names", "cause"), [("cat,dog", "found no 'dog' in 3 pictures"), ("cow", "has no class 'cow'"), (",", "name the")]
)
def test_a_name_that_is_never_found_is_an_error_and_leaves_no_labels(photos, tmp_path, names, cause):
    with pytest.raises(EdgeError, match=cause):
        edge_export.label(photos, names, tmp_path / "out", teacher((*CAT, 0.9), (*DOG, 0.3)))
    assert not (tmp_path / "out").exists()


class FlickeringTeacher(Scripted):
    """Finds the white square, but in every fourth frame reports the far corner instead."""

    def find(self, frame, request):
        left = int(np.argmax(frame[30, :, 0] > 128))
        box = (140, 70, 160, 90) if round(left / 4) % 4 == 2 else (left, 20, left + 24, 44)
        return Detections(np.float32([box]), np.float32([0.9]), np.int64([0]))


def test_a_videos_labels_follow_the_object_through_the_teachers_slips(tmp_path):
    writer = VideoWriter.create(tmp_path / "belt.mp4", (160, 96), 10)
    for index in range(25):
        frame = np.zeros((96, 160, 3), np.uint8)
        frame[20:44, 4 * index :][:, :24] = 255
        writer.add(frame, index / 10)
    writer.close()
    dataset = edge_export.label(
        tmp_path / "belt.mp4", "box", tmp_path / "out", FlickeringTeacher(("box",), None), count=20
    )
    assert 15 <= len(dataset.samples) <= 20
    for name, found in contents(dataset).items():
        assert found == [("box", 4 * int(name[5:11]), 20, 4 * int(name[5:11]) + 24, 44)]


def test_a_camera_is_watched_once_and_its_password_is_not_kept(tmp_path, monkeypatch):
    camera, url = ScriptedCamera(files.noise), "rtsp://me:secret@camera/1"
    monkeypatch.setattr(stills, "open_source", lambda *_: LiveSource(camera, "camera", timeout=60))
    monkeypatch.setattr(stills, "WATCH_SECONDS", 0.5)
    first, second = (edge_export.label(url, "cat", tmp_path, teacher((*CAT, 0.9)), count=3) for _ in range(2))
    assert contents(first) == contents(second) and next(iter(contents(first).values())) == [CAT]
    assert len(camera.connections) == 1
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir() if path.is_file())


def test_the_command_trains_from_a_model_file_and_says_what_its_figures_mean(tmp_path, shapes_model, capsys):
    NativeDetector(shapes_model).save(tmp_path / "teacher.edge")
    for index, sample in enumerate(make_dataset(12, seed=5).samples):
        write_image(tmp_path / f"photos/{index}.png", sample.read())
    command = [
        "train",
        str(tmp_path / "photos"),
        "-o",
        str(tmp_path / "m.edge"),
        "--teacher",
        str(tmp_path / "teacher.edge"),
    ]
    assert main(command) == 1
    assert "--teacher needs --find" in capsys.readouterr().err
    assert main([*command, "--find", "cross", "--stages", "boost", "--no-flip", "--no-rotate"]) == 0
    assert "agreement with model-made labels (12 of 12 pictures)" in capsys.readouterr().out
    assert main(["eval", str(tmp_path / "teacher.edge"), str(tmp_path / "m-labels")]) == 0
    assert "agreement with model-made labels" in capsys.readouterr().out


def test_the_real_teacher_labels_a_cat_and_a_cup_by_name(tmp_path):
    for name in ("chelsea", "coffee", "brick"):
        write_image(tmp_path / f"photos/{name}.jpg", np.atleast_3d(getattr(skimage.data, name)())[..., ::-1].copy())
    dataset = edge_export.label(tmp_path / "photos", "cat,cup", tmp_path / "out")
    brick, cat, cup = ([dataset.classes[k] for k in s.class_id[~s.difficult]] for s in dataset.samples)
    assert (brick, cat, cup) == ([], ["cat"], ["cup"])
    assert iou(dataset.samples[2].xyxy[:1], np.float32([[170, 15, 410, 305]]))[0, 0] > 0.7


def test_without_a_network_the_error_names_the_model_and_the_way_round(photos, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "edge_runtime", "train", photos, "--find", "cat", "-o", tmp_path / "m.edge"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "could not download the teacher google/owlvit-base-patch32" in done.stderr
    assert "--teacher FOLDER" in done.stderr
