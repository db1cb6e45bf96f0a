"""Training sets as users bring them. Each test trains for real."""

import tracemalloc

import cv2
import numpy as np
import pytest

from edge_export import from_arrays, synthetic, train
from edge_export.boost.scales import working_pictures, working_scale
from edge_export.data import load_dataset
from edge_export.evaluation.metrics import class_aps, mean_ap
from edge_export.run import start_run
from edge_runtime import EdgeError, GreyFrameWarning
from edge_runtime.images import write_image


def found_in(detector, dataset):
    return [detector.detect(sample.read(), 0.0) for sample in dataset.samples]


def discs(count, seed, scale=1):
    """A red and a green disc of one brightness on a flat background."""
    rng, images, boxes = np.random.default_rng(seed), [], []
    for _ in range(count):
        image = np.full((120 * scale, 160 * scale, 3), rng.integers(170, 240), np.uint8)
        centres = scale * (rng.permutation([[40, 60], [120, 60]]) + rng.integers(-15, 16, (2, 2)))
        radius = int(scale * rng.integers(14, 24))
        for centre, colour in zip(centres, [(30, 30, 230), (30, 132, 30)], strict=True):
            cv2.circle(image, centre.tolist(), radius, colour, cv2.FILLED)
        images.append(image)
        boxes.append(np.hstack([centres - radius, centres + radius]))
    return from_arrays(images, boxes, [["red", "green"]] * count)


def test_twenty_large_easy_scenes_give_a_model_for_small_frames_that_says_it_needs_colour():
    detector, test = train(discs(20, 0, scale=12), verbose=False), discs(20, 1, scale=2)
    assert detector.model.network is None
    assert mean_ap(found_in(detector, test), test) > 0.95
    assert [len(detector.detect(sample.read())) for sample in test.samples] == [2] * 20
    assert detector.model.provenance["held_back"]["grey_mean_ap"] <= detector.model.provenance["held_back"]["mean_ap"]
    for light in ((0.9, 1, 1.1), (1.1, 1, 0.9), (0.5, 0.5, 0.5)):
        found = [detector.detect(cv2.transform(sample.read(), np.diag(light))) for sample in test.samples]
        assert mean_ap(found, test) > 0.93
    with pytest.warns(GreyFrameWarning):
        detector.detect(cv2.cvtColor(test.samples[0].read(), cv2.COLOR_BGR2GRAY))


def odd_shapes(count, seed):
    """Bars of 12:1, rings of 1:3 and 3:1, and three crosses."""
    rng, images, boxes, names = np.random.default_rng(seed), [], [], []
    for index in range(count):
        image, unit = synthetic.background(rng, (256, 192)), rng.uniform(22, 30)
        sides = [(unit * 6, unit / 2), rng.permutation([unit, 3 * unit]), (40, 40)]
        corners = rng.uniform([(0, 0), (0, 60), (180, 60)], [(70, 35), (80, 100), (210, 140)])
        own = np.hstack([corners, corners + sides])[: 2 + (index < 3)]
        cv2.rectangle(image, own[0, :2].astype(int), own[0, 2:].astype(int), (0, 220, 250), cv2.FILLED)
        cv2.rectangle(image, own[0, :2].astype(int), own[0, 2:].astype(int), (0, 0, 0), 2)
        for name, box in zip(["ring", "cross"], own[1:], strict=False):
            synthetic.draw_sign(image, name, box, [120, 20, 20])
        images.append(image)
        boxes.append(np.vstack([own, [(250, 2, 254, 6)]]) if index == 5 else own)
        names.append(["bar", "ring", "cross" if index < 3 else "ring"][: len(boxes[-1])])
    return from_arrays(images, boxes, names, ["bar", "ring", "cross", "unused"])


def test_windows_suit_odd_shapes_and_neither_a_speck_nor_a_tiny_class_does_harm(capsys):
    detector, test = train(odd_shapes(50, 0), stages="boost"), odd_shapes(30, 1)
    said = capsys.readouterr().err
    assert "picture 5: ring 4x4, too small" in said
    assert "cross (3)" in said and "no boxes: unused" in said
    assert detector.classes == ("bar", "ring", "cross")
    assert (class_aps(found_in(detector, test), test)[:2] > 0.9).all()


def test_tight_crops_alone_are_refused():
    crops = [synthetic.background(np.random.default_rng(seed), (48, 48)) for seed in range(30)]
    with pytest.raises(EdgeError, match=r"tight crop.*--backgrounds"):
        train(from_arrays(crops, [[(0, 0, 48, 48)]] * 30), verbose=False)


def test_large_photos_are_held_one_at_a_time_and_kept_small(tmp_path):
    write_image(tmp_path / "0.jpg", np.full((3000, 4000, 3), 90, np.uint8))
    for index in range(40):
        (tmp_path / f"{index}.jpg").write_bytes((tmp_path / "0.jpg").read_bytes() + bytes(index))
        (tmp_path / f"{index}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    dataset = load_dataset(tmp_path)
    tracemalloc.start()
    with start_run(0, 2, False) as run:
        pictures = working_pictures(dataset, working_scale(dataset), run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [picture.pixels().shape for picture in pictures] == [(480, 640, 3)] * 40
    assert peak < 2 * 3000 * 4000 * 3
