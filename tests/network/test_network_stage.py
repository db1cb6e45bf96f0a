"""The stage `network` in a detector, on a random graph."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from native.random_models import random_model
from random_network import random_network

from edge_runtime import FrameProfile, ModelError, NativeDetector, load
from edge_runtime.boxes import intersection
from edge_runtime.model import Model
from edge_runtime.model.network import edge_distances
from edge_runtime.native import back_ends, kernels
from edge_runtime.network.lowering import lower_network
from edge_runtime.network.stage import NetworkStage, pair_up
from edge_runtime.network.windows import LARGEST_TILE, choose_zooms, cut_windows
from edge_runtime.stages import Candidates

NETWORK = random_network()
MODEL = Model(("a", "b"), ("network",), network=NETWORK)


def noise(width, height):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)


def test_cells_are_read_off_the_output_maps():
    frame, stage = noise(192, 108), NetworkStage(NETWORK)
    with stage.scorer() as scorer:
        cells = stage.score_cells(scorer, frame, 1, floor=-np.inf)
    ((columns, rows, grid, _),) = cut_windows(192, 108, choose_zooms(NETWORK, 192, 108, 1, None)[0])
    assert (columns, rows) == (128, 64)
    plan, image = (
        kernels("graph").Graph(lower_network(NETWORK.layers)).plan(columns, rows),
        kernels("detect").Image(frame),
    )
    memory = np.zeros(plan.memory_bytes, np.uint8)
    for plane in range(3):
        plan.view(memory, 0)[..., plane] = np.minimum(
            (image.sample(plane, grid, columns, rows) + np.int16(1)) // 2, 127
        )
    plan.run(memory)
    boxes, logits = [], []
    for index in NETWORK.outputs:
        raw, cell = (
            plan.view(memory, index) * NETWORK.layers[index].scale,
            NETWORK.strides[index] * np.array([1.5, 108 / 64]),
        )
        centres, reach = np.indices(raw.shape[:2]).T.swapaxes(0, 1)[..., ::-1] + 0.5, edge_distances(raw[..., 2:])
        boxes += [np.dstack([(centres - reach[..., :2]) * cell, (centres + reach[..., 2:]) * cell]).reshape(-1, 4)]
        logits += [raw[..., :2].reshape(-1, 2)]
    np.testing.assert_allclose(cells.xyxy, np.vstack(boxes), atol=1e-3)
    np.testing.assert_allclose(cells.logits, np.vstack(logits), atol=1e-5)


def test_back_ends_and_thread_counts_agree():
    frame = noise(301, 203)
    first, *rest = (NativeDetector(MODEL, threads, name).detect(frame, 0) for name in back_ends() for threads in (1, 3))
    assert len(first) > 10
    assert all(found == first for found in rest)


def test_threads_share_a_detector_with_mixed_frame_sizes():
    detector, frames = NativeDetector(MODEL), [noise(40 + 37 * index, 200 - 11 * index) for index in range(12)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(detector.detect, frames)) == [detector.detect(frame) for frame in frames]


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.6, 1.0])
def test_a_threshold_only_cuts_the_list(threshold):
    detector, frame = NativeDetector(MODEL), noise(150, 120)
    every = detector.detect(frame, 0)
    assert detector.detect(frame, threshold) == every[every.confidence >= threshold]


@pytest.mark.parametrize(("width", "height"), [(1, 1), (1, 3000), (3000, 2), (17, 15)])
def test_odd_frames_give_boxes_inside_them(width, height):
    found = NativeDetector(MODEL).detect(noise(width, height), 0)
    assert len(found)
    assert (found.xyxy >= 0).all() and (found.xyxy <= [width, height] * 2).all()
    assert (found.xyxy[:, 2:] > found.xyxy[:, :2]).all()


@pytest.mark.parametrize(
    ("width", "height", "zoom"), [(640, 480, 0.5), (1921, 777, 1.0), (4000, 3000, 0.61), (900, 20, 4.0)]
)
def test_tiles_answer_for_every_point_once(width, height, zoom):
    windows = cut_windows(width, height, zoom)
    cores = np.array([window.core for window in windows]).clip(0, [width, height] * 2)
    seen = np.array(
        [(x, y, x + each.columns * dx, y + each.rows * dy) for each in windows for x, y, dx, dy in [each.grid]]
    )
    assert intersection(cores, cores).sum() == pytest.approx(width * height)
    assert (seen[:, :2] / 65536 <= cores[:, :2]).all() and (seen[:, 2:] / 65536 >= cores[:, 2:] - 0.1).all()
    assert max(max(window.columns, window.rows) for window in windows) <= LARGEST_TILE


def test_a_large_frame_is_searched_from_the_training_scale_to_the_whole():
    assert choose_zooms(NETWORK, 800, 800, 1, None) == [0.12]
    assert choose_zooms(replace(NETWORK, fits_frame=False), 800, 800, 1, None) == pytest.approx([0.48, 0.24, 0.12])
    assert choose_zooms(NETWORK, 800, 800, 1, 50) == pytest.approx([0.24, 0.12])
    assert choose_zooms(NETWORK, 800, 800, 1, 200) == [0.12]
    assert choose_zooms(NETWORK, 800, 800, 1, 800) == [0.06]
    assert NativeDetector(MODEL).size_range(800, 800) == pytest.approx((100, 800))


def test_a_small_frame_is_enlarged_within_a_limit_and_also_searched_as_a_crop():
    small_objects = replace(NETWORK, fits_frame=False, most_zoom=1.0)
    assert choose_zooms(small_objects, 180, 180, 1, None) == pytest.approx([96 / 180])
    assert choose_zooms(small_objects, 100, 100, 1, None) == pytest.approx([0.96, 0.48])
    assert choose_zooms(small_objects, 20, 20, 1, None) == pytest.approx([1, 0.48])
    assert choose_zooms(NETWORK, 20, 20, 1, None) == [2]


def test_the_size_range_is_that_of_the_stages_asked_for():
    alone = random_model()
    both = NativeDetector(replace(alone, stages=("network",), network=random_network(3)))
    of_boost = NativeDetector(alone).size_range(800, 800)
    assert both.size_range(800, 800, stages="boost") == of_boost != both.size_range(800, 800)


def test_regions_keep_only_boxes_that_touch_them():
    region = np.float32([[0, 0, 20, 20]])
    found = NativeDetector(MODEL).detect(noise(300, 300), 0, regions=region)
    assert len(found) and intersection(found.xyxy, region).all()


def test_a_given_box_is_scored_by_the_cells_that_found_it():
    detector, frame = NativeDetector(MODEL), noise(150, 120)
    with detector._network.scorer() as scorer:
        cells = detector._network.score_cells(scorer, frame, 1)
    row = cells.logits[:, 1].argmax()
    logits, sums = detector.score_boxes(frame, cells.xyxy[row])
    assert logits[0, 1] == pytest.approx(cells.logits[row, 1], abs=1e-4)
    assert sums.shape == (1, 0)


def test_candidates_of_both_stages_pair_up_by_overlap():
    boost = Candidates(np.float32([[0, 0, 10, 10], [50, 50, 60, 60]]), np.float32([[2], [1]]))
    network = Candidates(np.float32([[0, 0, 10, 12], [20, 20, 30, 30]]), np.float32([[3], [-1]]))
    xyxy, logits = pair_up(boost, network)
    assert xyxy.tolist() == [[0, 0, 10, 11], [20, 20, 30, 30], [50, 50, 60, 60]]
    assert logits[:, 0].tolist() == [[2, 3], [-6, -1], [1, -6]]


def test_the_profile_names_the_stage():
    profile = FrameProfile()
    NativeDetector(MODEL).detect(noise(150, 120), 0, profile=profile)
    assert profile.stages["network"] > 0 and profile.stages["convert"] > 0 and profile.candidates


def test_a_saved_network_finds_the_same(tmp_path):
    detector, frame = NativeDetector(MODEL), noise(150, 120)
    detector.save(tmp_path / "n.edge")
    assert load(tmp_path / "n.edge").detect(frame, 0) == detector.detect(frame, 0)


@pytest.mark.parametrize(
    ("index", "change"),
    [(3, {"source": 3}), (3, {"other": 0}), (4, {"source": 0}), (9, {"other": 5}), (14, {"other": 13}),
     (14, {"source": 13}), (14, {"other": 4}), (2, {"stride": 2}), (5, {"other": 4}),
     (2, {"operation": "spin"}), (6, {"kernel": 3})],
)  # fmt: skip
def test_a_graph_that_does_not_fit_together_is_refused(index, change):
    layers = list(NETWORK.layers)
    with pytest.raises(ModelError):
        layers[index] = replace(layers[index], node=replace(layers[index].node, **change))
        replace(NETWORK, layers=tuple(layers))
