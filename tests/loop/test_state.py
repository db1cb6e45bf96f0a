import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from loop.support import RED, Replay, passing_disc, run_loop, scene

from edge_runtime import EdgeError
from edge_runtime.loop import Line, PictureOptions, Settings, Zone
from edge_runtime.loop.shapes import Shapes
from edge_runtime.loop.state import StateFile, camera_key

GATE, OTHER = Line.parse("gate=0.5,0,0.5,1"), Line.parse("spare=0.4,0,0.4,1")
MOVED = Line("gate", OTHER.points)
# Written by release 0.1.0: three entries of zone `left`; two crossings forward and one back, of `gate` and of `spare`.
FORMAT_1 = Path(__file__).parents[1] / "format_1" / "totals.json"


def camera(images):
    source = Replay(images)
    source.live = True
    return source


def forward(*lines, source=camera, meanwhile=lambda: None, **settings):
    """Let one disc pass, and return each line's total."""

    def images():
        meanwhile()
        yield from passing_disc()

    summary, _ = run_loop(source(images()), lines=lines, **settings)
    return [totals["forward"] for totals in summary.totals["lines"].values()]


def test_a_camera_s_totals_survive_a_restart_and_a_video_s_do_not():
    assert [forward(GATE), forward(GATE), forward(GATE, source=Replay), forward(GATE)] == [[1], [2], [1], [3]]


def test_totals_belong_to_a_shape_where_it_is():
    cropped = PictureOptions(roi=(0, 0, 0.9, 1))
    assert [forward(GATE), forward(MOVED), forward(GATE, picture=cropped), forward(GATE)] == [[1], [1], [1], [2]]


def test_two_loops_on_one_camera_keep_each_other_s_totals():
    forward(GATE, meanwhile=lambda: forward(OTHER))
    assert forward(GATE, OTHER) == [2, 2]


def test_two_loops_on_one_camera_and_line_count_an_object_once():
    forward(GATE, meanwhile=lambda: forward(GATE))
    assert forward(GATE) == [2]


def test_videos_that_run_at_once_add_up_in_a_named_file(tmp_path):
    options = {"source": Replay, "state": tmp_path / "a.json"}
    forward(GATE, meanwhile=lambda: forward(GATE, **options), **options)
    assert forward(GATE, **options) == [3]


def test_what_stands_in_a_zone_is_counted_once_over_restarts_in_the_dark():
    parked, zones = scene((99, 99, RED)), (Zone.parse("all=0,0,1,1"),)
    for images in ([parked] * 30 + [parked * 0] * 400, [parked * 0] * 200, [parked // 9] * 50 + [parked] * 5):
        summary, results = run_loop(camera(images), zones=zones)
        assert summary.totals["zones"] == {"all": 1}
    assert results[-1].counts["occupancy"] == {"all": 1}


def test_totals_of_format_1_carry_over(tmp_path):
    state = Path(shutil.copy(FORMAT_1, tmp_path))
    summary, _ = run_loop(Replay(passing_disc()), state=state, lines=(GATE,), zones=(Zone.parse("left=0.2,0,0.4,1"),))
    assert summary.totals == {"zones": {"left": 4}, "lines": {"gate": {"forward": 3, "backward": 1}}}
    assert summary.by_class["red"] == {"zones": {"left": 1}, "lines": {"gate": {"forward": 1, "backward": 0}}}
    assert [forward(GATE, OTHER, state=state), forward(MOVED, state=state)] == [[4, 3], [1]]


def test_a_camera_s_file_has_the_name_that_it_had_in_format_1():
    source, url = SimpleNamespace(live=True), "rtsp://me:pw@127.0.0.1:9/cam"
    assert camera_key(url, source, ("face",), Settings(name="door")) == "1e65c1d5"


@pytest.mark.parametrize("content", [[1], {"format": 3}, {"zones": {"a": "b"}, "lines": {}}])
def test_a_foreign_file_is_refused_and_left_alone(tmp_path, content):
    (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(EdgeError, match="not a file of totals"):
        forward(GATE, state=tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text()) == content


def test_an_edit_holds_until_the_options_change_that_shape():
    def start(*lines):
        return StateFile(Settings(lines=lines), "camera", live=False)

    mask, newer = Zone.parse("poster=0,0,0.2,0.2"), Line.parse("gate=0,0,1,1")
    start(GATE, OTHER).edit(Shapes(lines=(MOVED,), masks=(mask,)))
    assert start(GATE, OTHER).shapes == Shapes(lines=(MOVED,), masks=(mask,))
    assert start(newer, OTHER).shapes == Shapes(lines=(newer,), masks=(mask,))
