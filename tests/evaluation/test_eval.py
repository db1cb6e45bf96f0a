"""`evaluate`, the `eval` command and its report."""

import base64
import json
from dataclasses import replace
from types import SimpleNamespace

import label_files as files
import lxml.html
import numpy as np
import pytest
from label_files import make_set
from lxml import etree
from PIL import Image

import edge_export
from edge_export.data import fingerprints, from_arrays, load_dataset
from edge_export.data.identity import seen_before
from edge_export.evaluation.report import write_report
from edge_export.synthetic import make_dataset, write_dataset
from edge_runtime import Detections, EdgeError, NativeDetector
from edge_runtime.cli import main

CAT = ("cat", 10, 20, 50, 60)
HELD_BACK = {"mean_ap": 0.625, "ap": {"cat": 0.625}, "images": 9}


def always_finds(classes, *rows, trained_on=(), held_back=HELD_BACK):
    """A detector that gives every picture these (class, x0, y0, x1, y1) at confidence 0.9."""
    xyxy, ids = np.array([row[1:] for row in rows], np.float32), np.array([classes.index(row[0]) for row in rows])
    return SimpleNamespace(
        classes=classes,
        threshold=0.5,
        trained_on=trained_on,
        provenance={"held_back": held_back},
        detect=lambda frame, threshold: Detections(xyxy, np.full(len(rows), 0.9, np.float32), ids),
    )


@pytest.fixture
def signs(tmp_path, shapes_model):
    """The paths of a model and of a set with eight test pictures that it has not seen."""
    NativeDetector(shapes_model).save(tmp_path / "m.edge")
    write_dataset(tmp_path / "signs", train=1, test=8, seed=1234)
    return str(tmp_path / "m.edge"), str(tmp_path / "signs")


def figures(capsys, *arguments):
    assert main(["eval", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_classes_are_matched_by_name(tmp_path):
    evaluation = edge_export.evaluate(always_finds(("fox", "Cat"), ("Cat", *CAT[1:])), make_set(tmp_path)).to_dict()
    assert evaluation["ap"] == {"fox": None, "Cat": 1.0}
    assert evaluation["classes"]["Cat"]["precision"] == pytest.approx(1 / 3)
    assert "Not in the model, and not scored: dog." in evaluation["cautions"]


def test_data_with_none_of_the_models_classes_is_refused(tmp_path):
    with pytest.raises(EdgeError, match="the model knows fox, but the data has only cat, dog"):
        edge_export.evaluate(always_finds(("fox",), ("fox", 0, 0, 9, 9)), make_set(tmp_path))


def test_training_pictures_are_left_out_even_when_renamed_and_resized(tmp_path):
    trained_on = fingerprints(load_dataset(make_set(tmp_path / "old")))
    make_set(tmp_path / "new", files.yolo, {name: [CAT] for name in ("x.jpg", "y.jpg", "z.jpg")})
    (tmp_path / "new/x.jpg").write_bytes((tmp_path / "old/a.jpg").read_bytes())
    with Image.open(tmp_path / "old/b.jpg") as photo:
        photo.resize((200, 160)).save(tmp_path / "new/y.jpg")
    evaluation = edge_export.evaluate(always_finds(("cat",), CAT, trained_on=trained_on), tmp_path / "new")
    assert [sample.source.name for sample in evaluation.test.dataset.samples] == ["z.jpg"]
    assert "the model trained on them: 2." in str(evaluation)
    assert "Under 20 test boxes, so the figures are rough: cat (1)." in str(evaluation)


def test_with_no_picture_left_the_held_back_figures_are_quoted(tmp_path):
    trained_on = fingerprints(load_dataset(make_set(tmp_path / "set")))
    evaluation = edge_export.evaluate(always_finds(("cat",), CAT, trained_on=trained_on), tmp_path / "set")
    assert (evaluation.to_dict()["mean_ap"], evaluation.to_dict()["held_back"]) == (None, HELD_BACK)
    for text in (str(evaluation), write_report(evaluation, tmp_path).read_text("utf-8")):
        assert "9 pictures held back" in text
        assert "0.625" in text


def test_figures_from_training_pictures_are_never_quoted_as_held_back(tmp_path):
    trained_on = fingerprints(load_dataset(make_set(tmp_path)))
    detector = always_finds(("cat",), CAT, trained_on=trained_on, held_back=HELD_BACK | {"is_fair": False})
    with pytest.raises(EdgeError, match="trained on every one"):
        edge_export.evaluate(detector, tmp_path)


def test_new_pictures_on_the_same_plain_background_are_a_fair_test():
    rng = np.random.default_rng(0)
    pictures = np.full((120, 60, 80, 3), 90, np.uint8)
    for index, (picture, (y, x)) in enumerate(zip(pictures, rng.integers(10, 40, (120, 2)), strict=True)):
        picture[y : y + 16, x : x + 16] = 135 + index
    prints = fingerprints(from_arrays(list(pictures), [[(0, 0, 9, 9)]] * 120))
    assert seen_before(prints, prints[:60]).tolist() == [True] * 60 + [False] * 60


def test_class_names_stay_text_in_the_report(tmp_path):
    names = ('<b>"x"</b>', "=1+1", "a/#", "../x", "$\\frac$", "{{ 7*7 }}", "고양이")
    truth = {"<i>.jpg": [(name, 10 * k, 0, 10 * k + 9, 9) for k, name in enumerate(names)]}
    detector = always_finds(names, *((name, 50, 50, 70, 70) for name in names))
    evaluation = edge_export.evaluate(detector, make_set(tmp_path / "set", files.coco, truth))
    page = lxml.html.parse(write_report(evaluation, tmp_path / "report", "<script>"))
    assert [path.name for path in (tmp_path / "report").iterdir()] == ["index.html"]
    assert not page.xpath("//b | //i | //script")
    assert page.xpath("//table[@class='scores']/tbody//th/text()") == [*names, "(mean)"]
    assert page.xpath("//figcaption/strong/text()") == [*names, *names]
    assert all(source.startswith("data:") for source in page.xpath("//@src | //@href"))
    curves = etree.fromstring(base64.b64decode(page.xpath("//img/@src")[0].partition(",")[2]))
    assert {f"{name}: AP 0.000" for name in names} <= set(curves.itertext())


def test_a_model_is_scored_on_arrays(shapes_model):
    assert edge_export.evaluate(shapes_model, make_dataset(8, seed=1234)).mean_ap > 0.8


def test_the_command_scores_the_test_split_and_writes_a_report(signs, tmp_path, capsys):
    result = figures(capsys, *signs, "--report", str(tmp_path / "report"))
    assert (result["images"], result["split"]) == (8, "test")
    assert result["mean_ap"] > 0.8
    headings = lxml.html.parse(tmp_path / "report/index.html").xpath("//h2/text()")
    assert {"Calibration", "Confusion matrix", "Accuracy by object size", "Worst misses"} <= set(headings)
    assert figures(capsys, *signs, "--split", "train", "--stages", "all", "--effort", "fast")["images"] == 1


def test_an_onnx_export_scores_the_same_and_knows_its_training_pictures(signs, shapes_model, tmp_path, capsys):
    trained_on = fingerprints(load_dataset(signs[1], "test"))[:2]
    NativeDetector(replace(shapes_model, trained_on=trained_on)).save(signs[0])
    edge_export.export(signs[0], tmp_path / "m.onnx")
    native, exported = figures(capsys, *signs), figures(capsys, str(tmp_path / "m.onnx"), signs[1])
    assert exported["left_out"] == native["left_out"] == 2
    assert exported["mean_ap"] == pytest.approx(native["mean_ap"], abs=1e-3)


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [("--split", "val", "it has test, train"), ("--stages", "boots", "unknown stage"), ("--threshold", "50", "0 to 1")],
)
def test_a_wrong_option_gives_one_message(signs, capsys, option, value, cause):
    assert main(["eval", *signs, option, value]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]
