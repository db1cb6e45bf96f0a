import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge_export.context.drawing import draw_model
from edge_export.context.given_boxes import Labelling, label_given_boxes
from edge_export.data import Dataset
from edge_export.synthetic import make_dataset, write_dataset
from edge_runtime.cli import main
from edge_runtime.context.labelling import METHODS
from edge_runtime.detector import NativeDetector
from edge_runtime.errors import EdgeError
from edge_runtime.model.file import save_model


def test_the_tables_of_a_case_worked_on_paper():
    truth = np.array([0, 0, 0, 1, 1, 2])
    none, ranked = np.array([0, 0, 1, 1, 3, 0]), np.array([0, 0, 0, 1, 3, 2])
    by_method, cause = {"none": none, "ranked": ranked, "joint": ranked}, np.array([-1, -1, 0, -1, -1, 1])
    figures = Labelling(("a", "b", "c", "absent"), truth, by_method, {"all": ranked}, {}, cause).to_dict()
    assert figures["methods"]["ranked"]["classes"]["b"] == pytest.approx({"precision": 1, "recall": 0.5, "f1": 2 / 3})
    assert figures["macro_f1"]["none"] == pytest.approx((2 / 3 + 1 / 2 + 0) / 3)
    # The differences in F1 are 1/3, 1/6 and 1, so t * t = 27/7. For three classes, p = 1 - t / sqrt(2 + t * t).
    assert figures["p_values"] == {"none": pytest.approx(1 - (27 / 41) ** 0.5), "joint": None}
    assert figures["changes"][0] == {"from": "b", "to": "a", "because_of": "a", "boxes": 1, "right": 1}


def test_eval_prints_the_tables_and_writes_the_plots(shapes_model, tmp_path, capsys):
    write_dataset(tmp_path / "set", 1, 6, seed=21)
    save_model(shapes_model, tmp_path / "signs.edge")
    command = ["eval", str(tmp_path / "signs.edge"), str(tmp_path / "set"), "--given-boxes"]
    assert main([*command, "--report", str(tmp_path / "report")]) == 0
    text = capsys.readouterr().out
    assert all(word in text for word in ("Precision", "Recall", "F1", "t-test", "layout", "triangle", *METHODS))
    assert (tmp_path / "report" / "given-boxes.txt").read_text() == text
    assert cv2.imread(str(tmp_path / "report" / "neighbourhoods.png")).std() > 10

    assert main([*command, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["macro_f1"] == dict.fromkeys(METHODS, 1.0) and list(figures["neighbors"]) == ["1", "2", "3", "all"]


def test_difficult_boxes_are_not_scored(shapes_model):
    scenes, detector = make_dataset(6, seed=22), NativeDetector(shapes_model)
    marked = tuple(replace(sample, difficult=sample.class_id != 1) for sample in scenes.samples)
    assert set(label_given_boxes(detector, Dataset(scenes.classes, marked)).truth.tolist()) == {1}
    with pytest.raises(EdgeError, match="no boxes"):
        label_given_boxes(detector, Dataset(scenes.classes, ()))


def test_the_heat_map_takes_any_class_names(shapes_model, tmp_path):
    (path,) = draw_model(replace(shapes_model, classes=("$\\frac$", "../猫", "x" * 300)), tmp_path)
    assert path == tmp_path / "cooccurrence.png" and cv2.imread(str(path)).std() > 10
