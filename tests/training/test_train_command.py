import json
import subprocess
import sys

import numpy as np
import pytest

import edge_export
import edge_runtime
from edge_export import synthetic
from edge_runtime.cli import main
from edge_runtime.images import write_image


def test_the_demo_leaves_its_pictures_and_counts_every_sign(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    assert "10 left to right" in capsys.readouterr().out
    assert {"signs.jpg", "faces.jpg", "counted.mp4"} < {path.name for path in tmp_path.iterdir()}
    assert main(["eval", str(tmp_path / "signs.edge"), str(tmp_path / "data"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_ap"] > 0.97


def test_the_demo_replaces_nothing_of_the_users(tmp_path, capsys):
    (tmp_path / "data").mkdir()
    assert main(["demo", "--out", str(tmp_path)]) == 1
    assert "would replace it" in capsys.readouterr().err


def test_one_seed_gives_one_file_whatever_the_threads_and_the_interface(tmp_path):
    synthetic.write_dataset(tmp_path / "data", 12, 0)
    write_image(tmp_path / "empty" / "night" / "a.png", synthetic.background(np.random.default_rng(0)))
    options = [
        "--stages",
        "boost",
        "--seed",
        "3",
        "--classes",
        "cross",
        "--no-flip",
        "--rotate",
        "--backgrounds",
        tmp_path / "empty",
    ]
    command = [sys.executable, "-m", "edge_runtime", "train", tmp_path / "data", "-o", tmp_path / "a.edge", *options]
    printed = subprocess.run([*command, "--threads", "1"], capture_output=True, text=True, check=True).stdout
    same = {"seed": 3, "classes": ["cross"], "flip": False, "rotate": True, "backgrounds": tmp_path / "empty"}
    edge_export.train(tmp_path / "data", tmp_path / "b.edge", stages="boost", threads=3, verbose=False, **same)
    assert (tmp_path / "a.edge").read_bytes() == (tmp_path / "b.edge").read_bytes()
    provenance = edge_runtime.load(tmp_path / "a.edge").model.provenance
    assert (provenance["images"], provenance["flip"], provenance["rotate"]) == (13, False, True)
    assert "held-back pictures" in printed and "On grey copies" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "."], "is a folder"),
        (["-o", "m.onnx"], "export"),
        (["-o", "data/data.yaml/m.edge"], "cannot be written"),
        (["-o", "m.edge", "--stages", "parts,context"], "needs one of those"),
        (["-o", "m.edge", "--seed", "-1"], "seed"),
        (["-o", "m.edge", "--threads", "0"], "threads"),
        (["-o", "m.edge", "--classes", "cat"], "cat"),
        (["-o", "m.edge", "--backgrounds", "gone"], "no such folder"),
    ],
)
def test_mistakes_are_named_before_any_training(tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    synthetic.write_dataset(tmp_path / "data", 3, 1)
    assert main(["train", "data", *options]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
