"""The stages from end to end, on generated scenes."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import edge_runtime
from edge_export.augmentation import Symmetry
from edge_export.data import from_arrays
from edge_export.evaluation.metrics import mean_ap
from edge_export.parts.training import train_parts
from edge_export.run import start_run
from edge_export.synthetic import background, draw_sign, make_dataset
from edge_runtime import EdgeError, NativeDetector
from edge_runtime.boxes import iou
from edge_runtime.cli import main
from edge_runtime.errors import ModelError
from edge_runtime.native import back_ends
from edge_runtime.parts.search import PAPER, Search

CHOICES = ["parts", "parts,scene", "boost,parts", "boost,scene", "boost,parts,scene"]


@pytest.fixture(scope="module")
def detector(shapes_model):
    with start_run(0, 1, False) as run:
        return NativeDetector(
            train_parts(
                shapes_model, make_dataset(30, 1), make_dataset(12, 2), ("parts", "scene"), Symmetry(flip=True), run
            )
        )


@pytest.fixture(scope="module")
def unseen():
    return make_dataset(10, 3)


def test_the_paper_s_stars_and_their_refits_are_learned_for_every_class(detector):
    model = detector.model
    assert {view.class_id for view in model.parts.views} == {pair.class_id for pair in model.scene.stars} == {0, 1, 2}
    assert all((view.generative.shapes == 12).all() for view in model.parts.views)
    assert all(set(pair.generative.planes) == {1, 2, 3} for pair in model.scene.stars)


@pytest.mark.parametrize("stages", CHOICES)
def test_every_choice_of_stages_finds_the_objects(detector, unseen, stages):
    found = [detector.detect(sample.read(), 0, stages=stages) for sample in unseen.samples]
    assert mean_ap(found, unseen) > 0.9
    confident = sum((each.confidence > 0.5).sum() for each in found)
    assert confident == pytest.approx(unseen.box_counts().sum(), rel=0.2)


@pytest.mark.parametrize(
    ("search", "pictures", "least_ap"),
    [(Search(tables="generative"), 10, 0.85), (replace(PAPER, samples=1000), 3, 0.85)],
    ids=["tables", "search"],
)
def test_the_paper_s_tables_and_search_find_the_objects(detector, unseen, search, pictures, least_ap):
    some = unseen.subset(range(pictures))
    found = [detector.detect(sample.read(), 0, stages="parts,scene", search=search) for sample in some.samples]
    assert mean_ap(found, some) > least_ap


def test_a_strong_and_a_weak_object_are_both_found(detector):
    plain = background(np.random.default_rng(4))
    pixels, boxes = plain.copy(), np.array([(20.0, 30, 100, 110), (200, 130, 260, 190)])
    for box in boxes:
        draw_sign(pixels, "triangle", box, [20, 20, 120])
    pixels[:, 160:] = cv2.addWeighted(pixels[:, 160:], 0.35, plain[:, 160:], 0.65, 0)
    pixels[170:, 235:] = plain[170:, 235:]  # faint, and without a corner
    for search in (Search(), replace(PAPER, samples=2000)):
        found = detector.detect(pixels, 0, stages="parts", search=search)
        found = found[found.class_id == detector.classes.index("triangle")]
        assert iou(found.xyxy[:2], boxes).diagonal().min() > 0.6
        assert found.confidence[0] > found.confidence[1]


@pytest.mark.parametrize("stages", ["parts,scene", "boost,parts,scene"])
def test_results_repeat_on_every_back_end_and_after_saving(detector, unseen, stages, tmp_path):
    pixels = unseen.samples[0].read()
    expected = detector.detect(pixels, 0, 60, stages=stages)
    detector.save(tmp_path / "all.edge")
    for back_end in back_ends():
        found = NativeDetector(edge_runtime.load(tmp_path / "all.edge").model, 2, back_end).detect(
            pixels, 0, 60, stages=stages
        )
        assert len(found)
        assert found == expected
        np.testing.assert_array_equal(found.data["parts"], expected.data["parts"])


@pytest.mark.parametrize("stages", ["parts", "boost,parts"])
def test_detections_carry_part_boxes_that_lie_on_the_object(detector, unseen, stages):
    found = detector.detect(unseen.samples[0].read(), 0.5, stages=stages)
    assert len(found)
    for record in found.to_records(detector.classes):
        box, parts = np.array(record["xyxy"]), np.array(record["parts"])
        side = np.sqrt(np.prod(box[2:] - box[:2]))
        assert len(parts) >= 5
        assert parts[:, 2:] - parts[:, :2] == pytest.approx(side / 3, rel=0.25)
        assert (iou(parts, box[None]) > 0).all()


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 500, 3), (90, 70), (120, 160, 4)])
def test_odd_and_blank_frames_hold_nothing(detector, shape):
    for stages in CHOICES:
        assert not len(detector.detect(np.full(shape, 128, np.uint8), 0.5, stages=stages))


def test_a_search_that_would_need_a_huge_image_is_refused(detector):
    with pytest.raises(EdgeError, match="raise min_size"):
        detector.detect(np.zeros((3000, 4000), np.uint8), min_size=5, stages="parts")


@pytest.mark.parametrize("settings", [{"scales": 0}, {"samples": 2.5}, {"keep": 0}, {"tables": "other"}])
def test_bad_search_settings_are_named(settings):
    with pytest.raises(EdgeError, match=next(iter(settings))):
        Search(**settings)


def test_stars_that_a_kernel_could_not_run_are_refused(detector):
    model, star = detector.model, detector.model.parts.views[0].refitted
    for change in ({"reach": 9}, {"tables": star.tables[1:]}, {"planes": star.planes + 4}, {"temperature": 1e-9}):
        with pytest.raises(ModelError):
            replace(star, **change)
    with pytest.raises(ModelError, match="two scene stars"):
        replace(model.scene, stars=model.scene.stars * 2)


def test_the_commands_draw_the_stars_and_the_parts_found(detector, unseen, tmp_path, capsys):
    model, picture = tmp_path / "all.edge", tmp_path / "scene.png"
    parts, scene = detector.model.parts, detector.model.scene
    few = {"parts": replace(parts, views=parts.views[:1]), "scene": replace(scene, stars=scene.stars[:1])}
    NativeDetector(replace(detector.model, **few)).save(model)
    assert main(["inspect", str(model), "--draw", str(tmp_path / "stars")]) == 0
    drawings = [cv2.imread(str(tmp_path / f"stars/0-ring-{kind}.png")) for kind in ("parts", "scene")]
    assert all(drawing.std() > 30 for drawing in drawings)

    pixels = next(sample.read() for sample in unseen.samples if 0 in sample.class_id)
    cv2.imwrite(str(picture), pixels)
    capsys.readouterr()
    assert (
        main(["detect", str(model), str(picture), "--stages", "parts", "--json", "--draw", str(tmp_path / "out")]) == 0
    )
    drawn = cv2.imread(str(next((tmp_path / "out").iterdir())))
    corners = np.rint(json.loads(capsys.readouterr().out)["detections"][0]["parts"]).astype(int)[:, :2].clip(0)
    assert (drawn[corners[:, 1], corners[:, 0]] == 255).all(axis=1).mean() > 0.5


def test_a_model_without_boost_is_the_same_for_any_number_of_threads(monkeypatch, tmp_path):
    monkeypatch.setattr("edge_export.parts.objects.FITTING_STEPS", (6,) * 7)
    monkeypatch.setattr("edge_export.parts.scenes.FITTING_STEPS", 6)
    rng, box = np.random.default_rng(5), np.array([[30.0, 20, 90, 80]])
    pictures = [background(rng, (128, 96)) for _ in range(4)]
    for pixels in pictures:
        draw_sign(pixels, "cross", box[0], [10, 10, 10])
    data = from_arrays(pictures, [box] * 4, [["cross"]] * 4, ("absent", "cross"))
    for threads in (1, 3):
        with start_run(0, threads, False) as run:
            model = train_parts(None, data, data.subset([]), ("parts", "scene"), Symmetry(flip=True), run)
        NativeDetector(model).save(tmp_path / f"{threads}.edge")
    assert (tmp_path / "1.edge").read_bytes() == (tmp_path / "3.edge").read_bytes()
    assert model.stages == ("parts", "scene")
    assert iou(NativeDetector(model).detect(pictures[0], 0).xyxy[:1], box) > 0.6
