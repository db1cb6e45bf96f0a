"""From a teacher's scores to labels."""

import numpy as np
import pytest

from edge_export.teacher.cuts import FixedCuts, RelativeCuts, select, steady
from edge_runtime import Detections


def boxes(*rows):
    """Rows of (left edge, score) or (left edge, score, class), each 20 pixels square."""
    xyxy = np.array([(row[0], 0, row[0] + 20, 20) for row in rows], np.float32).reshape(-1, 4)
    ids = np.array([row[2] if len(row) > 2 else 0 for row in rows], np.int64)
    return Detections(xyxy, np.array([row[1] for row in rows], np.float32), ids)


def kinds(found):
    return {
        round(x): "object" if score >= 1 else "doubtful"
        for x, score in zip(found.xyxy[:, 0], found.confidence, strict=True)
    }


def test_each_name_gets_a_cut_from_its_own_scores():
    picture = boxes((0, 0.8), (30, 0.2), (60, 0.05), (90, 0.2, 1), (120, 0.05, 1), (150, 0.04, 2))
    cuts = RelativeCuts.of([picture] * 5, 3, floor=0.15)
    assert kinds(select(picture, cuts)) == {0: "object", 30: "doubtful", 90: "object", 120: "doubtful"}
    assert cuts.scores[2] == np.inf


def test_pictures_without_the_object_do_not_lower_its_cut():
    empty = boxes((0, 0.1))
    cuts = RelativeCuts.of([boxes((0, 0.6))] * 4 + [empty] * 60, 1, floor=0.15)
    assert kinds(select(empty, cuts)) == {0: "doubtful"}


def test_one_fluke_among_many_pictures_is_no_find():
    assert RelativeCuts.of([boxes((0, 0.6))] + [boxes((0, 0.05))] * 40, 1, floor=0.15).scores[0] == np.inf


def test_an_object_gets_one_box_and_a_box_inside_it_is_doubtful():
    found = boxes((0, 0.9), (2, 0.8), (1, 0.7, 1), (5, 0.6))
    found.xyxy[3] = 5, 5, 12, 12
    assert kinds(select(found, FixedCuts(np.float32([0.5, 0.5])))) == {0: "object", 5: "doubtful"}


@pytest.mark.parametrize(
    ("before", "own", "after", "expected"),
    [
        ([], [(0, 2)], [], {}),
        ([(0, 2)], [], [(8, 2)], {4: "object"}),
        ([(0, 2)], [(4, 0.5)], [(8, 2)], {4: "object"}),
        ([(0, 0.5)], [(4, 2)], [], {4: "doubtful"}),
        ([], [(4, 2)], [(16, 2)], {4: "object"}),
        ([(0, 2)], [], [(90, 2)], {}),
    ],
    ids=["flicker", "gap", "dip", "peak", "arrival", "two others"],
)
def test_neighbouring_frames_drop_flickers_and_fill_gaps(before, own, after, expected):
    assert kinds(steady(boxes(*before), boxes(*own), boxes(*after))) == expected
