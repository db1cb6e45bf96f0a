"""Sets in memory, and the held-back split."""

import numpy as np
import pytest
from label_files import make_set, noise

from edge_export.data import from_arrays, load_dataset
from edge_export.data.holdback import split_held_back
from edge_runtime import EdgeError

BOX = (10, 20, 50, 60)


def test_grey_and_bgra_pictures_with_names_or_indices():
    pictures = [noise(0)[..., 0], np.dstack([noise(1), noise(2)[..., 0]]), noise(3)]
    dataset = from_arrays(pictures, [[BOX], [(90, 70, 120, 90)], []], [["dog"], np.array([0]), []], ["cat", "dog"])
    assert [sample.read().shape for sample in dataset.samples] == [(80, 100, 3)] * 3
    assert [sample.class_id.tolist() for sample in dataset.samples] == [[1], [0], []]
    assert dataset.samples[1].xyxy.tolist() == [[90, 70, 100, 80]]


@pytest.mark.parametrize(
    ("picture", "boxes", "labels", "cause"),
    [
        (noise(0).astype(np.float32), [BOX], ["cat"], "picture 0: .*uint8"),
        (noise(0), [(1, 2, 3)], ["cat"], r"shape \(n, 4\)"),
        (noise(0), [(0, 0, 9, np.nan)], ["cat"], "finite"),
        (noise(0), [BOX], [], "1 boxes but 0 labels"),
        (noise(0), [BOX], [1], "past the 1 classes"),
        (noise(0), [BOX], ["dog"], "neither a class name"),
        (noise(0), [], [], "no usable box"),
        (noise(0), [(0.1, 0.2, 0.5, 0.6)], ["cat"], "in pixels"),
    ],
)
def test_wrong_arrays_are_refused(picture, boxes, labels, cause):
    with pytest.raises(EdgeError, match=cause):
        from_arrays([picture], [boxes], [labels], ["cat"])


@pytest.mark.parametrize("seed", range(3))
def test_near_duplicates_are_held_back_together_and_a_rare_class_is_on_both_sides(seed):
    scenes = np.random.default_rng(seed).permutation(np.repeat(np.arange(30), 3)).tolist()
    pictures = [np.roll(noise(scene), index % 2, axis=1) // 2 + index for index, scene in enumerate(scenes)]
    dataset = from_arrays(pictures, [[BOX]] * 90, [["rare" if scene < 3 else "common"] for scene in scenes])
    fit, held_back = split_held_back(dataset, seed)
    on_fit, on_held_back = ({scenes[dataset.samples.index(s)] for s in side.samples} for side in (fit, held_back))
    assert on_fit.isdisjoint(on_held_back)
    assert len(fit.samples) + len(held_back.samples) == 90
    assert 9 <= len(held_back.samples) <= 18
    assert fit.box_counts().all() and held_back.box_counts().all()
    assert split_held_back(dataset, seed)[1].samples == held_back.samples


def test_roboflows_copies_of_one_photo_are_held_back_together(tmp_path):
    truth = {f"{photo}_jpg.rf.{copy}.jpg": [("cat", *BOX)] for photo in range(14) for copy in "abc"}
    sides = split_held_back(load_dataset(make_set(tmp_path, truth=truth)))
    fit, held_back = ({sample.source.name.partition("_")[0] for sample in side.samples} for side in sides)
    assert held_back and fit.isdisjoint(held_back)


def test_a_fixed_cameras_frames_are_still_split():
    frames = [noise("yard") // 2 + index for index in range(40)]
    assert 3 <= len(split_held_back(from_arrays(frames, [[BOX]] * 40))[1].samples) <= 12


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("camera", ["fixed", "panning"])
def test_no_held_back_frame_of_a_video_has_a_neighbour_that_is_learned_from(camera, seed):
    yard = np.hstack([noise(place) for place in range(12)])
    frames = [yard[:, 4 * index * (camera == "panning") :][:, :100].copy() for index in range(200)]
    for index, frame in enumerate(frames):
        frame[30:50, index % 80 :][:, :20] = 255
    dataset = from_arrays(frames, [[BOX]] * 200)
    fit, held_back = ([dataset.samples.index(s) for s in side.samples] for side in split_held_back(dataset, seed))
    assert np.abs(np.subtract.outer(fit, held_back)).min() > 3
    assert 20 <= len(held_back) <= 45 and len(fit) >= 145
