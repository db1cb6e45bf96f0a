import os

import numpy as np
import pytest
from loop.support import passing_disc, write_video

from edge_export import synthetic, train
from edge_runtime import EdgeError, NativeDetector, guard, load
from edge_runtime.cli import main
from edge_runtime.images import write_image
from edge_runtime.loop.outputs.storage import NumberedFiles, RollingFile


@pytest.fixture(params=["attribute", "hidden file"])
def folder(request, tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError("not on this file system")

    if request.param == "hidden file":
        monkeypatch.setattr(os, "setxattr", unsupported, raising=False)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_file_is_replaced_only_while_it_is_as_the_product_wrote_it(folder):
    path = folder / "index.html"
    guard.write_own(path, b"first")
    guard.write_own(path, b"again")
    assert not guard.is_own(path.rename(folder / "kept.html"))
    guard.write_own(path, b"third")
    path.write_bytes(b"mine!")
    with pytest.raises(EdgeError, match="would replace it"):
        guard.write_own(path, b"fourth")
    assert path.read_bytes() == b"mine!"


def test_rotation_deletes_only_what_the_loop_wrote(folder):
    for name in ("door.mkv", "door.00000002.mkv", "door.20261224.mkv", "door.20261225-gate.mkv"):
        (folder / name).write_bytes(b"mine" * 1000)
    for _ in range(20):
        rolling = RollingFile(folder / "door.mkv", 1000)
        rolling.roll()
        rolling.path.write_bytes(b"head")
        rolling.claim()
        with rolling.path.open("ab") as file:  # and then the loop is killed
            file.write(bytes(246))
    sizes = sorted(path.stat().st_size for path in folder.glob("*.mkv"))
    assert sizes == [250] * 3 + [4000] * 4


def test_a_snapshot_that_the_user_has_changed_is_kept(folder):
    files = NumberedFiles(folder, "event-", ".jpg", 10)
    for number in range(4):
        path = files.next_path()
        path.write_bytes(b"12345")
        files.add(path)
        if number == 0:
            path.write_bytes(b"notes")
    assert sorted(path.stem[-1] for path in folder.glob("*.jpg")) == ["1", "3", "4"]


@pytest.mark.parametrize(
    "options",
    [
        "--source a.avi --events m.edge",
        "--source a.avi --config a.toml --jsonl a.toml",
        "--source a.avi --record hard-link.avi",
        "--source a.avi --state ./pictures/../a.avi",
        "--source pictures --events pictures/a.png",
        "--source pictures --snapshots pictures",
        "--source out.00000001.avi --record out.avi",
    ],
)
def test_run_refuses_an_output_that_is_an_input(tmp_path, monkeypatch, capsys, options):
    monkeypatch.chdir(tmp_path)
    load("faces").save("m.edge")
    os.link(write_video(tmp_path / "a.avi", passing_disc(3)), "hard-link.avi")
    guard.mark_own(write_video(tmp_path / "out.00000001.avi", passing_disc(3)))
    write_image("pictures/a.png", passing_disc(1)[0])
    (tmp_path / "a.toml").write_text("confirm = 2")
    before = contents(tmp_path)
    assert main(["run", "m.edge", *options.split()]) == 1
    assert "is an input" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "name"), [("eval m.edge data --report", "index.html"), ("inspect data --draw", "crops.png")]
)
def test_a_report_replaces_its_own_files_and_never_the_user_s(tmp_path, monkeypatch, shapes_model, command, name):
    monkeypatch.chdir(tmp_path)
    NativeDetector(shapes_model).save("m.edge")
    synthetic.write_dataset(tmp_path / "data", train=2, test=2)
    arguments = [*command.split(), "out"]
    assert main(arguments) == main(arguments) == 0
    (tmp_path / "out" / name).write_text("mine")
    assert main(arguments) == 1
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_training_does_not_write_over_its_labels(tmp_path):
    synthetic.write_dataset(tmp_path, train=2, test=0)
    with pytest.raises(EdgeError, match="is an input"):
        train(tmp_path, tmp_path / "data.yaml")


def test_a_drawing_goes_round_a_picture_of_the_user_s(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((40, 40, 3), np.uint8))
    (tmp_path / "a-drawn.png").write_text("mine")
    for _ in range(2):
        assert main(["detect", "faces", str(tmp_path / "a.png"), "--draw", str(tmp_path)]) == 0
    assert (tmp_path / "a-drawn.png").read_text() == "mine"
    assert {path.name for path in tmp_path.glob("*.png")} == {"a.png", "a-drawn.png", "a-drawn2.png"}
