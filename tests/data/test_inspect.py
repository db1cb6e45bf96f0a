"""The `inspect` command, on sets and on models."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import label_files as files
import pytest
from label_files import make_set, picture, write
from PIL import Image

from edge_runtime import NativeDetector
from edge_runtime.cli import main

NUMPY_ALONE = """
import sys
sys.modules.update(dict.fromkeys("cv2 scipy lxml yaml PIL matplotlib jinja2 tqdm onnx onnxruntime".split()))
from edge_runtime.cli import main
print([main(["inspect", *arguments.split("|")]) for arguments in sys.argv[1:]])
"""


def inspect(capsys, *arguments):
    assert main(["inspect", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_json_counts_pictures_and_boxes_by_class_and_split(tmp_path, capsys):
    make_set(tmp_path / "train")
    make_set(tmp_path / "valid", truth={"v.jpg": [("cat", 1, 1, 9, 9)]})
    facts = json.loads(inspect(capsys, tmp_path, "--json"))
    assert (facts["format"], facts["images"], facts["boxes"]) == ("VOC", 4, {"cat": 2, "dog": 2})
    assert facts["splits"] == {
        "train": {"images": 3, "boxes": {"cat": 1, "dog": 2}},
        "val": {"images": 1, "boxes": {"cat": 1, "dog": 0}},
    }
    assert any(advice.startswith("Under 20 val boxes: cat (1), dog (0)") for advice in facts["advice"])
    assert json.loads(inspect(capsys, tmp_path, "--split", "valid", "--json"))["images"] == 1


def test_text_names_the_file_and_line_of_everything_skipped(tmp_path, capsys):
    write(make_set(tmp_path, files.yolo) / "a.txt", "0 0.5 0.5 0.2 0.2\n" + "0 0.5 0.5 0 0\n" * 12)
    assert "and 2 more (--all lists them)" in inspect(capsys, tmp_path)
    text = inspect(capsys, tmp_path, "--all")
    assert all(f"a.txt:{line}: cat in a.jpg" in text for line in range(2, 14))


def test_tight_crops_get_advice(tmp_path, capsys):
    assert "Add whole scenes" in inspect(capsys, make_set(tmp_path, truth={"a.jpg": [("cat", 0, 0, 100, 80)]}))


@pytest.mark.parametrize("writer", [files.table, files.voc, files.yolo])
def test_class_names_stay_text_and_name_no_file(tmp_path, capsys, writer):
    names = ['<b>"x"</b>', "=1+1", "a/#", "../x", "$\\frac$"]
    make_set(tmp_path / "set", writer, {"a.jpg": [(name, 10, 20, 50, 60) for name in names]})
    facts = json.loads(inspect(capsys, tmp_path / "set", "--json", "--draw", tmp_path / "out/plots"))
    assert facts["boxes"] == dict.fromkeys(names, 1)
    assert sorted(path.name for path in (tmp_path / "out").rglob("*")) == ["crops.png", "plots", "shapes.png"]
    with Image.open(tmp_path / "out/plots/crops.png") as sheet:
        assert len(sheet.getcolors(2**24)) > 1000


def test_names_survive_an_ascii_locale(tmp_path):
    make_set(tmp_path, files.table, {"ü.jpg": [("café", 1, 1, 9, 9), ("고양이", 2, 2, 9, 9)]})
    environment = os.environ | {"LC_ALL": "C", "LANG": "C"}
    command = [sys.executable, "-m", "edge_runtime", "inspect", tmp_path]
    text = subprocess.run(command, env=environment, capture_output=True, check=True).stdout.decode()
    assert "café" in text
    assert "고양이" in text


def test_a_model_is_described(tmp_path, capsys, shapes_model):
    NativeDetector(shapes_model).save(tmp_path / "m.edge")
    facts = json.loads(inspect(capsys, tmp_path / "m.edge", "--json"))
    assert (facts["classes"], facts["bytes"]) == (list(shapes_model.classes), (tmp_path / "m.edge").stat().st_size)
    assert "classes: ring, triangle, cross" in inspect(capsys, tmp_path / "m.edge")


def test_names_survive_into_a_model_and_name_no_file_outside(tmp_path, capsys, shapes_model):
    names = ("../x", '<b>"고양이"</b>', "a/#")
    NativeDetector(replace(shapes_model, classes=names)).save(tmp_path / "m.edge")
    facts = json.loads(inspect(capsys, tmp_path / "m.edge", "--json", "--draw", tmp_path / "out"))
    assert facts["classes"] == list(names)
    assert {path.parent for path in tmp_path.rglob("*.png")} == {tmp_path / "out"}


def test_a_folder_goes_before_the_bundled_model_of_its_name(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "classes: face" in inspect(capsys, "faces")
    make_set(tmp_path / "faces")
    assert "VOC labels: 3 pictures" in inspect(capsys, "faces")


def test_a_model_needs_numpy_alone_and_a_set_asks_for_the_extra(tmp_path, shapes_model):
    NativeDetector(shapes_model).save(tmp_path / "m.edge")
    command = [sys.executable, "-c", NUMPY_ALONE, "faces", f"{tmp_path}/m.edge|--json", make_set(tmp_path / "set")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[0, 0, 1]"
    assert "this needs lxml" in done.stderr and "pip install" in done.stderr


@pytest.mark.parametrize(
    ("name", "cause"), [("m.edge", "not an edge-runtime model"), ("a.jpg", "no usable box labels")]
)
def test_a_wrong_file_gives_one_message(tmp_path, capsys, name, cause):
    assert main(["inspect", str(picture(tmp_path / name, format="JPEG"))]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message


@pytest.mark.parametrize(
    ("name", "label_format", "sizes"),
    [
        ("faces", "COCO", {"train": 2030, "test": 815}),
        ("cells", "VOC", {"trainval": 292, "test": 72}),
        ("cards", "VOC", {"train": 296, "test": 67}),
        ("rooms", "YOLO", {"train": 795, "test": 654}),
    ],
)
def test_real_sets_have_their_published_sizes(shared, capsys, name, label_format, sizes):
    facts = json.loads(inspect(capsys, shared / "data" / name, "--json"))
    assert facts["format"] == label_format
    assert {split: facts["splits"][split]["images"] for split in sizes} == sizes
