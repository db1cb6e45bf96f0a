"""`evaluate`, the `eval` command and its report."""

import base64
import json
from dataclasses import replace

import label_files as files
import lxml.html
import numpy as np
import pytest
from label_files import make_set
from lxml import etree
from PIL import Image
from scripted import Scripted

import edge_export
from edge_export.data import fingerprints, from_arrays, load_dataset, training_record
from edge_export.data.identity import seen_before
from edge_export.evaluation.certainty import interval_text
from edge_export.evaluation.report import write_report
from edge_export.synthetic import make_dataset, write_dataset
from edge_runtime import EdgeError, NativeDetector
from edge_runtime.cli import main

CAT = ("cat", 10, 20, 50, 60)
HELD_BACK = {"mean_ap": 0.625, "ap": {"cat": 0.625}, "images": 9}


def always_finds(classes, *rows, trained_on=(), held_back=HELD_BACK):
    """A detector that gives every picture these (class, x0, y0, x1, y1) at confidence 0.9."""
    return Scripted(classes, lambda _: [(*row, 0.9) for row in rows], trained_on, {"held_back": held_back})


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
    assert "the model trained on them: 2. They are x.jpg, y.jpg." in str(evaluation)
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
    dataset = from_arrays(list(pictures), [[(0, 0, 9, 9)]] * 120)
    assert seen_before(dataset, training_record(dataset.subset(range(60)))).tolist() == [True] * 60 + [False] * 60


def test_another_board_of_the_same_layout_is_no_copy_but_a_resized_one_is():
    def board(layout, defect=None, scale=1):
        pixels = files.noise(layout, (400 * scale, 320 * scale))
        boxes = [] if defect is None else [np.array([defect, 40, defect + 4, 44]) * scale]
        for x0, y0, x1, y1 in boxes:
            pixels[y0:y1, x0:x1] = 0
        return pixels, boxes

    trained = from_arrays(*zip(*(board(layout, 50) for layout in range(3)), strict=True))
    tested = from_arrays(*zip(board(0, 50, scale=2), board(1, 300), board(2), strict=True))
    assert seen_before(tested, training_record(trained)).tolist() == [True, False, False]


def test_detections_of_a_class_that_the_set_does_not_label_are_counted(tmp_path):
    evaluation = edge_export.evaluate(always_finds(("cat", "fox"), CAT, ("fox", 0, 0, 9, 9)), make_set(tmp_path))
    assert evaluation.to_dict()["ignored_detections"] == {"fox": 3}
    assert "does not label, not scored: fox (3)" in str(evaluation)


@pytest.mark.parametrize("writer", [lambda _: {}, files.voc, files.yolo], ids=["no labels", "VOC", "YOLO"])
def test_good_pictures_alone_give_a_false_alarm_rate(tmp_path, writer):
    make_set(tmp_path / "good", writer, {f"{index}.jpg": [] for index in range(4)})
    detector = Scripted(("cat",), lambda index: [(*CAT, 0.9 if index == 0 else 0.25)])
    evaluation = edge_export.evaluate(detector, tmp_path / "good")
    assert (evaluation.to_dict()["false_alarm_rate"], evaluation.to_dict()["mean_ap"]) == (0.25, None)
    assert "1 of 4 good pictures are flagged" in str(evaluation)
    assert "False alarms: 1" in write_report(evaluation, tmp_path).read_text("utf-8")


def test_pictures_whose_labels_are_next_door_or_unknown_are_not_taken_as_good(tmp_path):
    for name in ("yolo/images/a.jpg", "other/a.jpg"):
        files.picture(tmp_path / name)
    files.write(tmp_path / "yolo/labels/a.txt", "0 .5 .5 .2 .2")
    files.write(tmp_path / "other/boxes.mat", "MATLAB")
    for folder in ("yolo/images", "other"):
        with pytest.raises(EdgeError, match="no usable box labels"):
            load_dataset(tmp_path / folder, purpose="eval")


def test_the_table_by_threshold_and_the_threshold_for_a_wanted_recall(tmp_path):
    dog = ("dog", *CAT[1:])
    make_set(tmp_path / "bad", truth={"a.jpg": [CAT], "b.jpg": [CAT], "c.jpg": [dog], "d.jpg": [dog]})
    make_set(tmp_path / "good", lambda _: {}, {"e.jpg": [], "f.jpg": []})
    script = [[(*CAT, 0.95)], [(*CAT, 0.6544)], [(*dog, 0.35)], [], [(*CAT, 0.45)], []]
    detector = Scripted(("cat", "dog"), lambda index: script[index % 6])
    result = edge_export.evaluate(detector, [tmp_path / "bad", tmp_path / "good"], recall=0.5)
    rows = {row.pop("threshold"): list(row.values()) for row in result.to_dict()["by_threshold"]}
    assert rows[0.3] == [0.75, 0.75, 1, 0.75, 0.5] and rows[0.5] == rows[0.654] == [1, 0.5, 0, 0.5, 0]
    assert "--threshold 0.654" in str(result) and "--threshold cat=0.949,dog=0.349" in str(result)
    by_class = edge_export.evaluate(detector, [tmp_path / "bad", tmp_path / "good"], threshold={"dog": 0.3})
    assert (by_class.scores["dog"].recall, by_class.to_dict()["false_alarm_rate"]) == (0.5, 0)
    assert "No threshold finds 90% of the boxes: at most 75.0%" in str(by_class)


def test_two_perfect_results_give_a_wide_interval():
    assert (interval_text(1, 2), interval_text(0.5, 100), interval_text(0, 0)) == (
        "0.34 to 1.00",
        "0.40 to 0.60",
        "0.00 to 1.00",
    )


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
    for name, source in zip(names, page.xpath("//div[@class='curves']/img/@src"), strict=True):
        assert f"{name}: AP 0.000" in etree.fromstring(base64.b64decode(source.partition(",")[2])).itertext()


def test_a_model_is_scored_on_arrays(shapes_model):
    assert edge_export.evaluate(shapes_model, make_dataset(8, seed=1234)).mean_ap > 0.8


def test_the_command_scores_the_test_split_and_writes_a_report(signs, tmp_path, capsys):
    result = figures(capsys, *signs, "--report", str(tmp_path / "report"))
    assert (result["images"], result["split"]) == (8, "test")
    assert result["mean_ap"] > 0.8
    headings = lxml.html.parse(tmp_path / "report/index.html").xpath("//h2/text()")
    assert {"Calibration", "Confusion matrix", "Accuracy by object size", "Choose a threshold"} <= set(headings)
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
