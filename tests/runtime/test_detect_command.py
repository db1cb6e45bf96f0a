import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.cli import main
from edge_runtime.images import read_image, write_image

MODEL = str(Path(__file__).parents[1] / "signs-format-1.edge")


def ring_picture(path):
    distance = np.hypot(*(np.mgrid[:120, :160] - np.array([60, 90])[:, None, None]))
    write_image(
        path,
        np.select([distance[..., None] < 16, distance[..., None] < 30], [235, [20, 30, 160]], 150).astype(np.uint8),
    )
    return str(path)


def test_json_has_a_line_per_picture_and_a_bad_one_stops_nothing(tmp_path, capsys):
    (tmp_path / "broken.jpg").write_bytes(b"no picture")
    first, last = ring_picture(tmp_path / "é.png"), ring_picture(tmp_path / "b.jpg")
    assert main(["detect", MODEL, first, str(tmp_path / "broken.jpg"), str(tmp_path / "gone.jpg"), last, "--json"]) == 1
    out, err = capsys.readouterr()
    lines = [json.loads(line) for line in out.splitlines()]
    assert [line["image"] for line in lines] == [first, last]
    assert [found["label"] for found in lines[0]["detections"]] == ["ring"]
    assert lines[0]["detections"][0]["xyxy"] == pytest.approx([60, 30, 120, 90], abs=5)
    assert "broken.jpg: not a picture" in err and "gone.jpg" in err


def test_drawings_replace_neither_the_pictures_nor_each_other(tmp_path):
    pictures = [ring_picture(tmp_path / "a.png"), ring_picture(tmp_path / "other" / "a.png")]
    before = read_image(pictures[0])
    assert main(["detect", MODEL, *pictures, "--draw", str(tmp_path)]) == 0
    np.testing.assert_array_equal(read_image(pictures[0]), before)
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["a-drawn.png", "a-drawn2.png", "a.png"]
    assert (read_image(tmp_path / "a-drawn.png") != before).any()


def test_detecting_imports_no_library_but_numpy():
    script = """if True:
        import sys, numpy
        before = set(sys.modules)
        import edge_runtime
        edge_runtime.load("faces").detect(numpy.zeros((64, 64, 3), numpy.uint8))
        print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {name for name in output.split() if "cython" not in name} <= {"edge_runtime", "numpy"}
