import numpy as np
import pytest
from loop.support import BLUE, RED, DiscDetector, detections, kinds, scene

from edge_runtime import EdgeError
from edge_runtime.loop import Line, ObjectCounter, Settings, Zone
from edge_runtime.loop.shapes import Shapes
from edge_runtime.loop.totals import ENTRIES, Tally, key_of

GATE = Line.parse("gate=0.5,0,0.5,1")
RIGHT, ALL = Zone.parse("right=0.5,0,1,1"), Zone.parse("all=0,0,1,1")
BLANK = np.full((480, 640), 128, np.uint8)


class Scripted(DiscDetector):
    """Reports 40-pixel boxes at (x, y[, confidence[, class]]), as far as half of each is in view."""

    def find(self, frame, request):
        rows = np.array([(*row, *(0.9, 0)[len(row) - 2 :]) for row in self.rows]).reshape(-1, 4)
        rows = rows[(rows[:, 0] >= 0) & (rows[:, 0] <= 640) & (rows[:, 2] >= request.threshold)]
        found = detections(np.c_[rows[:, :2] - 20, rows[:, :2] + 20].clip(0, 640), rows[:, 3])
        found.confidence[:] = rows[:, 2]
        return found


def follow(frames, times=None, tallies=None, image=BLANK, **settings):
    """Feed each frame's rows at 30 fps; return the counter, events and ids."""
    detector = Scripted()
    counter = ObjectCounter(detector, Settings(full_scan=True, **settings), tallies=tallies)
    events, ids = [], []
    for index, detector.rows in enumerate(frames):
        found, new = counter.update(image, (index if times is None else times[index]) / 30)
        events += new
        ids.append(found.tracker_id.tolist())
    return counter, events, ids


def along(xs, y=100):
    """One object's frames, between empty ones."""
    return [[]] * 5 + [[(x, y)] for x in xs] + [[]] * 40


def watch(images, tallies=None, **settings):
    """Feed pictures of discs at 10 fps; return the counter and the types of the zone events."""
    counter = ObjectCounter(DiscDetector(), Settings(zones=(ALL,), **settings), tallies=tallies)
    events = [event for index, image in enumerate(images) for event in counter.update(image, index / 10)[1]]
    return counter, kinds(event for event in events if event.zone)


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


@pytest.mark.parametrize("sway", [1, 4, 9])
def test_swaying_on_a_zone_s_border_is_one_entry(sway):
    path = [*range(260, 320, 4), *(320 + sway * np.sin(np.arange(300) / 4))]
    counter, events, _ = follow([[(x, 100)] for x in path], zones=(RIGHT,))
    assert (kinds(events), counter.counts["zones"]) == (["enter", "enter"], {"right": 1})


def test_an_object_that_has_long_stood_beside_a_zone_enters_only_by_moving():
    _, events, _ = follow([[(x, 100)] for x in [318] * 400 + [322] * 50 + [330] * 5], zones=(RIGHT,))
    assert [event.frame for event in events if event.zone] == [452]


def test_a_track_starts_over_the_threshold_and_goes_on_under_it():
    scores = [0.3] * 10 + [0.6] * 3 + [0.3] * 300 + [0.6]
    _, events, ids = follow([[(100, 100, score), (400, 400, 0.45)] for score in scores])
    assert [(event.type, event.frame) for event in events] == [("enter", 12)]
    assert ids[-2:] == [[], [1]]


def test_a_line_that_was_crossed_before_the_track_was_confirmed_counts():
    counter, _, _ = follow([[(x, 100, 0.3 if x < 400 else 0.9)] for x in range(200, 500, 8)], lines=(GATE,))
    assert counter.counts["lines"]["gate"] == {"forward": 1, "backward": 0}


@pytest.mark.parametrize(("scores", "objects"), [([0.3] * 20 + [0.6] * 20, 0), ([0.6] * 70, 1)])
def test_only_a_steady_score_starts_a_track_where_the_picture_is_unchanged(scores, objects):
    frames = [[]] * 700 + [[(100, 100, score)] for score in scores * 3]
    assert follow(frames, image=np.tile(scene((100, 100, RED)), (2, 2, 1)))[0].objects == objects


def test_a_parked_object_that_looks_the_same_outlasts_the_detector_s_lapse():
    frames = [[(100, 100)]] * 90 + [[]] * 900 + [[(100, 100)]]
    assert kinds(follow(frames, image=np.tile(scene((100, 100, RED)), (2, 2, 1)))[1]) == ["enter"]


def test_boxes_that_flicker_side_by_side_in_a_still_picture_are_no_movement():
    frames = [[(100, 100)]] * 700 + [[(135, 100)], [(160, 100)], [(185, 100)], [(185, 100)]]
    image = np.tile(scene((100, 100, RED)), (2, 2, 1))
    assert kinds(follow(frames, image=image, lines=(Line.parse("0.2,0,0.2,1"),))[1]) == ["enter"]


def test_a_box_that_wanders_over_a_still_object_does_not_move_its_track():
    frames = [[(100, 100)]] * 70 + [[(x, 100)] for x in np.repeat([116, 84] * 10, 5)]
    image = np.tile(scene((100, 100, RED)), (2, 2, 1))
    assert kinds(follow(frames, image=image, zones=(Zone.parse("0.16,0,1,1"),))[1]) == ["enter"]


def test_an_object_that_changes_class_is_one_track_of_its_usual_class():
    frames = [[(x, 100, 0.9, x < 140 or x % 40 == 0)] for x in range(100, 500, 8)]
    counter, _, _ = follow(frames, lines=(GATE,))
    crossings = {label: totals["lines"]["gate"]["forward"] for label, totals in counter.counts["by_class"].items()}
    assert (counter.objects, crossings) == (1, {"red": 1, "blue": 0})
    assert counter.counts["present"] == {"red": 1, "blue": 0}


@pytest.mark.parametrize(("limits", "objects"), [(None, 1), (np.ones((2, 2), np.float32), 2)])
def test_boxes_of_two_classes_in_one_place_are_one_object_unless_the_model_knows_better(monkeypatch, limits, objects):
    monkeypatch.setattr(Scripted, "duplicate_limits", limits)
    frames = [[(x, 100, 0.9, x % 3 == 0), (x + 2, 101, 0.8, x % 3 != 0)] for x in range(100, 500, 8)]
    assert follow(frames, lines=(GATE,))[0].counts["lines"]["gate"] == {"forward": objects, "backward": 0}


def test_loose_second_boxes_on_one_object_start_no_track():
    frames = [[(x, 100), (x + 9, 104, 0.85 if x % 64 < 40 else 0.55)] for x in range(100, 500, 8)]
    counter, _, _ = follow(frames, lines=(GATE,))
    assert (counter.objects, counter.counts["lines"]["gate"]["forward"]) == (1, 1)


def test_objects_that_truly_overlap_are_both_counted():
    abreast = [[(x, 100), (x + 9, 104, 0.85)] for x in range(250, 400, 8)]
    passing = [[(x, 100), (640 - x, 104, 0.6)] for x in range(200, 440, 4)]
    assert follow(abreast, lines=(GATE,))[0].counts["lines"]["gate"] == {"forward": 2, "backward": 0}
    counter, _, _ = follow(passing, lines=(GATE,))
    assert (counter.objects, counter.counts["lines"]["gate"]) == (2, {"forward": 1, "backward": 1})


PARKED, EMPTY = scene((99, 99, RED)), scene()


@pytest.mark.parametrize(
    "between", [[EMPTY] * 20, [PARKED * 0] * 5, [PARKED // 8] * 200], ids=["hidden", "blink", "dim"]
)
def test_a_parked_object_enters_once(between):
    assert watch(([PARKED] * 30 + between) * 2 + [PARKED] * 10)[1] == ["enter"]


@pytest.mark.parametrize("between", [[EMPTY] * 150, [PARKED * 0] * 1000], ids=["hidden", "night"])
def test_a_parked_object_that_has_been_given_up_is_not_counted_again(between):
    counter, events = watch([PARKED] * 100 + between + [PARKED] * 10)
    assert (events, counter.counts["zones"]) == (["enter", "leave", "enter"], {"all": 1})


def test_objects_that_appear_in_one_place_at_a_steady_beat_all_count():
    assert watch(([PARKED] * 5 + [EMPTY] * 15) * 30)[0].counts["zones"] == {"all": 30}


def test_an_object_that_drives_into_the_place_of_another_is_counted():
    arrival = [scene((x, 99, RED)) for x in range(9, 100, 10)]
    counter, _ = watch([PARKED] * 100 + [EMPTY] * 60 + arrival + [PARKED] * 10)
    assert counter.counts["zones"] == {"all": 2}


@pytest.mark.parametrize("inside", [1, None])
@pytest.mark.parametrize("dark_frames", [0, 200])
def test_a_restart_does_not_count_what_stands_in_a_zone_again(inside, dark_frames):
    images = [PARKED // 10] * dark_frames + [PARKED] * 40 + [scene((99, 99, RED), (200, 200, BLUE))] * 5
    counter, _ = watch(images, {key_of(ALL): Tally({("red", ENTRIES): 7}, inside)})
    assert (counter.counts["zones"], counter.counts["occupancy"]) == ({"all": 8}, {"all": 2})


def test_a_new_zone_counts_what_stands_in_it():
    counter, _ = watch([PARKED] * 5, {key_of(RIGHT): Tally({("red", ENTRIES): 7}, 1)})
    assert (counter.counts["zones"], counter.counts["occupancy"]) == ({"all": 1}, {"all": 1})


@pytest.mark.parametrize("step", [50, 80, 120, 180])
def test_fast_objects_are_counted(step):
    frames = [frame for start in range(0, step, step // 5) for frame in along(range(start, 640, step))]
    counter, _, _ = follow(frames, lines=(GATE,), zones=(Zone.parse("thin=0.45,0,0.47,1"),))
    assert counter.counts["lines"]["gate"] == {"forward": 5, "backward": 0}
    assert (counter.objects, counter.counts["zones"], counter.warnings) == (5, {"thin": 5}, ())


def test_a_fast_object_is_not_taken_for_the_one_that_has_just_left():
    frames = [[(x, 100)] for x in (200, 385, 570, 999, 999, 999, 999, 230, 420, 572)]
    assert follow(frames, lines=(GATE,))[0].counts["lines"]["gate"] == {"forward": 2, "backward": 0}


def test_a_flash_beside_an_arrival_is_no_crossing():
    counter, _, _ = follow([[], [(260, 100)]] + [[(380, 100)]] * 10, lines=(GATE,))
    assert (counter.objects, counter.counts["lines"]["gate"]) == (1, {"forward": 0, "backward": 0})


def test_objects_too_fast_to_confirm_are_reported():
    counter, events, _ = follow(along([220, 410]), lines=(GATE,))
    assert not events
    assert "fewer than 3 frames" in counter.warnings[0]


def test_two_frames_deep_in_a_zone_count():
    counter, events, _ = follow(along([240, 270, 300, 335, 335, 300, 270]), zones=(RIGHT,))
    assert kinds(event for event in events if event.zone) == ["enter", "leave"]
    assert counter.counts["zones"] == {"right": 1}


def test_skirting_a_zone_s_corner_is_no_entry():
    path = [(x, 236) for x in range(420, 316, -4)] + [(316, y) for y in range(236, 340, 4)]
    assert follow([[place] for place in path], zones=(Zone.parse("0.5,0.5,1,1"),))[0].counts["zones"] == {"zone": 0}


@pytest.mark.parametrize("place", [0, 0.01, 0.03, 0.97, 0.99, 1])
@pytest.mark.parametrize("step", [1, 7, 45])
def test_a_line_at_the_picture_s_edge_counts(place, step):
    line = Line("edge", ((place, 0), (place, 1)))
    counter, _, _ = follow(along(range(0, 640, step)) + along(range(640, 0, -step)), lines=(line,))
    assert counter.counts["lines"]["edge"] == {"forward": 1, "backward": 1}


def test_a_strip_along_the_picture_s_edge_counts():
    strips = Zone.parse("in=0,0,0.01,1"), Zone.parse("out=0.99,0,1,1")
    assert follow(along(range(0, 640, 7)), zones=strips)[0].counts["zones"] == {"in": 1, "out": 1}


def test_an_object_that_flickers_as_it_leaves_crosses_once():
    frames = [[(x, 100)] * (not 612 < x < 622) for x in range(500, 660, 2)]
    counter, _, _ = follow(frames, lines=(Line.parse("edge=0.99,0,0.99,1"),))
    assert counter.counts["lines"]["edge"] == {"forward": 1, "backward": 0}


@pytest.mark.parametrize("step", [30, 45, 60, 70])
@pytest.mark.parametrize("phase", [0, 12, 25])
def test_an_evenly_spaced_row_gets_its_direction_from_its_head(step, phase):
    frames = [[(phase + step * n - 80 * k, 100) for k in range(30)] for n in range(-3, 3200 // step)]
    assert follow(frames, lines=(GATE,))[0].counts["lines"]["gate"] == {"forward": 30, "backward": 0}


@pytest.mark.parametrize(("step", "warnings"), [(8, 0), (20, 1), (60, 1), (75, 1)])
def test_an_evenly_spaced_row_that_may_be_aliased_is_reported(step, warnings):
    frames = [[(x, 100) for x in range(step * n % 80, 640, 80)] for n in range(60)]
    assert sum("evenly spaced" in text for text in follow(frames, lines=(GATE,))[0].warnings) == warnings


@pytest.mark.parametrize(("anchor", "entries"), [("centre", 0), ("foot", 1)])
@pytest.mark.parametrize("y", [425, 460])
def test_the_anchor_chooses_the_point_that_is_in_a_zone(anchor, entries, y):
    floor = Zone("floor", ((0, (y + 10) / 480), (1, 1)))
    assert follow([[(100, y)]] * 5, zones=(floor,), anchor=anchor)[0].counts["zones"] == {"floor": entries}


def test_shapes_can_change_between_frames():
    counter, _ = watch([PARKED] * 30)

    def counts_with(seconds, start, **shapes):
        counter.shapes = Shapes(**shapes)
        for index in range(10 * seconds):
            counter.update(PARKED, start + index / 10)
        return counter.counts["zones"], counter.counts["occupancy"]

    assert counts_with(1, 3, zones=(Zone("renamed", ALL.points),)) == ({"renamed": 1}, {"renamed": 1})
    assert counts_with(1, 4, zones=(Zone("renamed", RIGHT.points),)) == ({"renamed": 0}, {"renamed": 0})
    assert counts_with(1, 5, zones=(Zone("renamed", ALL.points),)) == ({"renamed": 1}, {"renamed": 1})
    assert counts_with(6, 6, zones=(ALL,), masks=(ALL,)) == ({"all": 1}, {"all": 0})


def test_the_caller_may_reuse_its_buffer_and_its_clock_may_step_back():
    counter, buffer = ObjectCounter(DiscDetector(), Settings(lines=(GATE,))), EMPTY.copy()
    for index in range(40):
        buffer[:] = scene((20 + 7 * index, 120, RED))
        found, _ = counter.update(buffer, index % 15 / 10)
    assert (found.tracker_id.tolist(), found.classes) == ([1], ("red", "blue"))
    assert counter.counts["lines"]["gate"] == {"forward": 1, "backward": 0}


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
