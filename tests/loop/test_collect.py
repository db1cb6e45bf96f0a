from dataclasses import replace

import numpy as np
import pytest
from loop.support import BLUE, RED, DiscDetector, Replay, run_loop, scene

from edge_export.data import load_dataset
from edge_runtime import EdgeError
from edge_runtime.images import read_image


class UnsureOfBlue(DiscDetector):
    def detect(self, *arguments, **options):
        found = super().detect(*arguments, **options)
        return replace(found, confidence=np.where(found.class_id == 1, 0.55, 0.99).astype(np.float32))


def views(colours, row=60):
    """Two seconds of each disc, standing in a place of its own."""
    places = [(30 + 35 * (index % 8), row + 40 * (index // 8), colour) for index, colour in enumerate(colours)]
    return Replay(scene(place, noise=n) for place in places for n in range(20))


def classes_in(folder):
    return [path.with_suffix(".txt").read_text()[0] for path in sorted(folder.glob("*.jpg"))]


def test_each_view_is_kept_once_clean_and_labelled_with_the_doubtful_first(tmp_path):
    for _ in range(2):  # the second run sees nothing new
        run_loop(views([RED, RED, BLUE, RED]), UnsureOfBlue(), collect=tmp_path, full_scan=True)
        assert classes_in(tmp_path) == ["1", "0", "0", "0"]
    first = min(tmp_path.glob("*.jpg"))
    assert np.abs(read_image(first).astype(int) - scene((100, 60, BLUE))).mean() < 3.5
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, dataset.box_counts().tolist()) == (("red", "blue"), [3, 1])
    (sample,) = (sample for sample in dataset.samples if sample.source == first)
    np.testing.assert_allclose(sample.xyxy, [[86, 46, 115, 75]], atol=0.01)


def test_under_the_cap_sure_frames_give_way_to_doubtful_ones_but_corrected_ones_stay(tmp_path):
    def size():
        return sum(path.stat().st_size for path in tmp_path.glob("*.*") if path.is_file())

    run_loop(views([RED] * 8), UnsureOfBlue(), collect=tmp_path, max_megabytes=0.15, full_scan=True)
    assert 3 <= len(classes_in(tmp_path)) < 8 and size() <= 0.15e6
    corrected, relabelled = sorted(tmp_path.glob("*.jpg"))[:2]
    corrected.with_suffix(".txt").write_text("0 0.5 0.5 0.1 0.1\n")
    relabelled.with_suffix(".json").write_text("{}")
    run_loop(views([BLUE] * 8, row=180), UnsureOfBlue(), collect=tmp_path, max_megabytes=0.15, full_scan=True)
    assert corrected.exists() and relabelled.exists()
    assert classes_in(tmp_path).count("0") == 2 < classes_in(tmp_path).count("1")


def test_a_folder_of_another_model_s_classes_is_refused(tmp_path):
    (tmp_path / "classes.txt").write_text("cat\n")
    with pytest.raises(EdgeError, match="numbers the classes differently"):
        run_loop(views([RED]), collect=tmp_path)
