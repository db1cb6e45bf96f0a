import numpy as np
import pytest
from loop.support import detections, kinds

from edge_runtime import EdgeError
from edge_runtime.loop import Line, Settings, Zone
from edge_runtime.loop.counting import Counter
from edge_runtime.loop.source import CapturedFrame

GATE = Line.parse("gate=0.5,0,0.5,1")


def follow(frames, times=None, saved=None, **settings):
    """Feed lists of centres of 40-pixel objects at 30 fps; return the counter, events and ids."""
    counter = Counter(("thing",), Settings(**settings), saved)
    counter.resume(CapturedFrame(None, 0, 0.0, 0.0), (640, 480))
    events, ids = [], []
    for index, centres in enumerate(frames):
        frame = CapturedFrame(None, index, (index if times is None else times[index]) / 30, 0.0)
        found, new = counter.update(frame, detections([(x - 20, y - 20, x + 20, y + 20) for x, y in centres]))
        events += new
        ids.append(found.tracker_id.tolist())
    return counter, events, ids


def test_a_flash_is_no_event_and_a_blink_is_no_leave():
    here = [(100, 100)]
    _, events, ids = follow([[(400, 400)]] * 2 + [here] * 5 + [[]] * 10 + [here] * 5 + [[]] * 40)
    assert [(event.type, event.track_id) for event in events] == [("enter", 1), ("leave", 1)]
    assert ids[2:5] == [[-1], [-1], [1]]


def test_objects_that_pass_each_other_keep_their_ids():
    counter, _, ids = follow([[(100 + 8 * n, 200), (540 - 8 * n, 210)] for n in range(55)], lines=(GATE,))
    assert all(pair == [1, 2] for pair in ids[2:])
    assert counter.counts["lines"]["gate"] == {"forward": 1, "backward": 1}


def test_trembling_on_a_line_counts_once():
    path = [*range(280, 320, 5), *[317, 323] * 30, *range(320, 360, 5)]
    _, events, _ = follow([[(x, 100)] for x in path], lines=(GATE,))
    assert kinds(events) == ["enter", "cross"]


def test_passing_beside_a_line_does_not_count():
    _, events, _ = follow([[(x, 400)] for x in range(200, 440, 8)], lines=(Line.parse("0.5,0,0.5,0.5"),))
    assert kinds(events) == ["enter"]


def test_zone_events_are_confirmed():
    path = [300] * 4 + [325, 325] + [300] * 3 + [330] * 5 + [300] * 5
    counter, events, _ = follow([[(x, 100)] for x in path], zones=(Zone.parse("right=0.5,0,1,0,1,1,0.5,1"),))
    assert [(e.type, e.zone, e.frame) for e in events] == [
        ("enter", None, 2),
        ("enter", "right", 11),
        ("leave", "right", 16),
    ]
    assert (counter.counts["zones"], counter.counts["occupancy"]) == ({"right": 1}, {"right": 0})


def test_a_restart_does_not_count_what_stands_in_a_zone_again():
    frames = [[(100, 100)]] * 10 + [[(100, 100), (400, 300)]] * 10
    counter, _, _ = follow(frames, saved={"zones": {"zone": 7}, "lines": {}}, zones=(Zone.parse("0,0,1,1"),))
    assert (counter.counts["zones"], counter.counts["occupancy"]) == ({"zone": 8}, {"zone": 2})


@pytest.mark.parametrize(
    ("spacing", "speed", "dropping"),
    [
        ((70, 70), 16, "none"),
        ((70, 70), 16, "alternate"),
        ((70, 70), 7, "random"),
        ((55, 130), 10, "random"),
        ((55, 130), 7, "random, untimed"),
    ],
)
def test_500_objects_on_a_belt_that_stops_and_starts(spacing, speed, dropping):
    random = np.random.default_rng(1)
    places = -np.cumsum(random.uniform(*spacing, 500))
    speeds = np.concatenate([[speed] * random.integers(20, 120) + [0] * random.integers(5, 50) for _ in range(200)])
    travel = np.cumsum(speeds)
    travel = travel[travel < 700 - places[-1]]
    steps = np.arange(len(travel))
    steps = {"none": steps, "alternate": steps[::2]}.get(dropping, steps[random.random(len(steps)) < 0.5])
    frames = []
    for step in steps:
        xs = places + travel[step]
        seen = [x for x in xs[(xs > 10) & (xs < 630)] if random.random() > 0.03]
        frames.append(np.c_[seen, np.full(len(seen), 240)] + random.normal(0, 1.5, (len(seen), 2)))
    counter, _, _ = follow(frames, None if "untimed" in dropping else steps, lines=(GATE,))
    totals = counter.counts["lines"]["gate"]
    assert abs(totals["forward"] - 500) <= 5
    assert totals["backward"] <= 1


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (Line, "10,0,10,480", "fractions"),
        (Line, "0.5,0,0.5", "without its y"),
        (Line, "0.5,0.5,0.5,0.5", "two different points"),
        (Zone, "door=a,b", "expected numbers"),
        (Zone, "0,0,0.5,0.5,1,1", "encloses nothing"),
        (Zone, "nan,0,1,1", "fractions"),
    ],
)
def test_bad_shapes_are_refused(kind, text, message):
    with pytest.raises(EdgeError, match=message):
        kind.parse(text)
