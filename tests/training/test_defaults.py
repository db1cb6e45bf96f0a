"""The threshold, the limit on enlarging small frames, and what a time budget does to the verifier."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import edge_export
from edge_export import synthetic
from edge_export.boost import design, verifier
from edge_export.defaults import choose_threshold
from edge_export.pictures import load_pictures
from edge_export.run import start_run
from edge_export.small_frames import limit_enlargement
from edge_runtime import NativeDetector


@pytest.mark.parametrize(
    ("pictures", "alarm", "expected"),
    [(200, 0.795, 0.8), (200, 0.97, 0.48), (200, 0.1, 0.48), (50, 0.795, 0.48)],
    ids=["cheap", "costs too much F1", "quiet already", "too few pictures"],
)
def test_the_threshold_rises_above_false_alarms_where_that_is_cheap(pictures, alarm, expected):
    confidence, f1 = np.float32([0.99, 0.9, 0.6, 0.1]), np.array([0.5, 0.94, 0.96, 0.7])
    assert choose_threshold(confidence, f1, np.resize([alarm, 0, 0, 0], pictures)) == expected


def signs(side, count=40):
    rng, images, names = np.random.default_rng(0), [], np.resize(synthetic.CLASSES, count)
    for name in names:
        images.append(synthetic.background(rng)[:240, :320].copy())
        synthetic.draw_sign(images[-1], name, np.array([100, 60, 100 + side, 60 + side]), [20, 20, 160])
    boxes = [[[100, 60, 100 + side, 60 + side]]] * count
    return edge_export.from_arrays(images, boxes, names[:, None].tolist(), synthetic.CLASSES)


@pytest.mark.parametrize(("side", "is_enlarged"), [(28, True), (90, False)])
def test_small_frames_are_enlarged_only_for_objects_that_need_it(shapes_model, side, is_enlarged):
    cascades = tuple(replace(each, smallest=np.full(3, 26, np.float32)) for each in shapes_model.boost.cascades)
    model = replace(shapes_model, boost=replace(shapes_model.boost, cascades=cascades, picture_size=277.0))
    data = signs(side)
    with start_run(0, 1, False) as run:
        limited = limit_enlargement(model, data, run)
    assert (limited.boost.most_zoom > 1) == is_enlarged
    assert (NativeDetector(limited).size_range(80, 60)[0] < 22) == is_enlarged


def test_grey_pictures_are_kept_in_one_channel_and_come_back_whole(tmp_path):
    colour = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    images = [colour, colour[:, :, [0, 0, 0]].copy()]
    samples = edge_export.from_arrays(images, [[[1, 1, 30, 30]]] * 2, [["a"]] * 2).samples
    for index, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"{index}.png"), image)
    samples = [replace(sample, source=tmp_path / f"{index}.png") for index, sample in enumerate(samples)]
    with start_run(0, 1, False) as run:
        pictures = load_pictures(samples, [1, 1], run, raw_bytes=4 * 40 * 50)
    assert [picture.stored.nbytes for picture in pictures] == [6000, 2000]
    np.testing.assert_array_equal([picture.pixels() for picture in pictures], images)


@pytest.fixture
def rounds(monkeypatch):
    """The verifier's finished rounds, made short. One past `stop_after` is interrupted."""

    class Rounds(list):
        stop_after = None

    seen, real = Rounds(), verifier._rounds

    def watched(*arguments):
        for result in real(*arguments):
            if len(seen) == seen.stop_after:
                raise KeyboardInterrupt
            seen.append(result)
            yield result

    for name, value in {"_rounds": watched, "ROUND_EXAMPLES": 600, "MOST_VIEWS": 100, "FEW_ERRORS": -1}.items():
        monkeypatch.setattr(verifier, name, value)
    return seen


def test_a_spent_budget_cuts_the_verifier_short_and_leaves_the_network_out(rounds):
    detector = edge_export.train(signs(60, 12), minutes=1e-4, flip=True, rotate=False, verbose=False)
    assert len(rounds) == 3 < design.LEAST_ROUNDS
    assert detector.model.network is None


def test_a_long_budget_lengthens_the_verifier_and_ctrl_c_keeps_it(rounds):
    rounds.stop_after = design.LEAST_ROUNDS + 1
    detector = edge_export.train(signs(60, 12), minutes=1000, flip=True, rotate=False, verbose=False)
    assert detector.model.boost.verifier is rounds[-1][0] and rounds[-1][1] < 0.5
    assert detector.model.network is None
