from dataclasses import replace

import numpy as np
import pytest
from context.scenes import in_a_row

from edge_export.augmentation import Symmetry
from edge_export.context.calibration import Examined
from edge_export.context.tables import SMOOTHING, Tables, log_ratios
from edge_export.context.training import fit_context, train_context
from edge_export.data import Dataset, from_arrays
from edge_export.run import start_run
from edge_export.synthetic import make_dataset
from edge_runtime.context.evidence import box_shapes, class_probabilities
from edge_runtime.context.labelling import CollectiveClassifier
from edge_runtime.detector import NativeDetector
from edge_runtime.model.context import CUES
from edge_runtime.model.file import load_model, save_model
from edge_runtime.stages import Candidates

CLASSES = ("a", "b", "c", "d")
BLANK = np.zeros((10, 400, 3), np.uint8)
SPOTS = in_a_row(*range(10, 400, 20))


def pictures(labels, boxes=None):
    return from_arrays([BLANK] * len(labels), boxes or [SPOTS[: len(each)] for each in labels], labels, CLASSES)


def test_the_table_is_the_smoothed_fraction_of_each_partner():
    tables = Tables.count(pictures([[0, 1]] * 30 + [[0, 2]] * 10 + [[3], []]).samples, 4)
    prior = np.array([40.5, 30.5, 10.5, 0.5]) / 82
    np.testing.assert_allclose(tables.prior(), prior)
    np.testing.assert_allclose(tables.cooccurrence()[0], ([0, 30, 10, 0] + SMOOTHING * prior) / (40 + SMOOTHING))
    np.testing.assert_allclose(tables.cooccurrence()[3], prior)  # never seen with another, so it says nothing
    np.testing.assert_allclose(log_ratios(tables.places, False)[3], 0, atol=1e-12)


def test_a_set_that_does_not_label_a_class_says_nothing_of_it():
    first, second = pictures([[0, 1]] * 50).samples, pictures([[2, 3]] * 50).samples
    merged = [replace(s, labelled=frozenset(s.class_id.tolist())) for s in first + second]
    apart, unknown = Tables.count(first + second, 4), Tables.count(merged, 4)
    assert apart.cooccurrence()[0, 2] < 0.2 * apart.prior()[2]
    assert unknown.cooccurrence()[0, 2] > 0.6 * unknown.prior()[2]


def test_classes_that_share_a_spot_in_training_are_no_rivals():
    riders = pictures([[0, 1, 2]] * 5, [in_a_row(10, 11, 50)] * 5)
    assert Tables.count(riders.samples, 4).rivals()[0].tolist() == [0, 0, 1, 1]


def test_a_crowd_is_counted_from_a_sample_of_its_pairs():
    crowd = pictures([np.arange(2000) % 7 % 2], [np.tile(SPOTS, (100, 1)) + np.arange(2000)[:, None] * [0, 0, 1e-3, 0]])
    np.testing.assert_allclose(Tables.count(crowd.samples, 4).cooccurrence()[0, :2], [4 / 7, 3 / 7], atol=0.02)


def simulate(rng, count, related):
    """Pictures of four objects, and honest but unsure scores. If `related`, a and b never meet c and d."""
    labels = rng.integers(2, size=(count, 4)) + 2 * rng.integers(2, size=(count, 1 if related else 4))
    dataset, examined, proposed = pictures(labels.tolist()), [], []
    for row in labels:
        truth = np.vstack([np.eye(4)[row], np.zeros((4, 4))])
        evidence = 2 * rng.normal(2 * truth) - 2  # the log-likelihood ratio
        cues = np.dstack([evidence[:4], rng.normal(size=(4, 4, CUES - 1))])
        examined.append(Examined(SPOTS[:4], row, cues, box_shapes(SPOTS[:4], 400, 10)))
        others = np.exp(evidence).sum(axis=1, keepdims=True) - np.exp(evidence)
        proposed.append(Candidates(SPOTS[:8], (evidence - np.log(4 + others)).astype(np.float32)))
    return dataset, examined, proposed


@pytest.mark.parametrize("related", [True, False])
def test_context_is_used_only_where_classes_are_related(related):
    rng = np.random.default_rng(0)
    context, benefit = fit_context(simulate(rng, 200, related)[0], *simulate(rng, 120, related), 0.4)
    assert benefit.is_reliable == related

    classifier, right, confidence = CollectiveClassifier(context), {"none": [], "ranked": []}, []
    for picture in simulate(rng, 300, related)[1]:
        alone = class_probabilities(picture.cues, picture.shapes, context.calibration)
        confidence += alone.max(axis=1).tolist()
        for method, hits in right.items():
            labels = classifier.label(alone, picture.xyxy, method).probabilities.argmax(axis=1)
            hits += (labels == picture.class_id).tolist()
    assert np.mean(confidence) == pytest.approx(np.mean(right["none"]), abs=0.04)
    assert np.mean(right["ranked"]) - np.mean(right["none"]) > (0.03 if related else -0.01)


def test_the_tables_learn_nothing_from_held_back_pictures():
    rng = np.random.default_rng(1)
    fit = simulate(rng, 50, True)[0]
    context, _ = fit_context(fit, *simulate(rng, 30, False), 0.4)
    np.testing.assert_allclose(context.cooccurrence, Tables.count(fit.samples, 4).cooccurrence(), rtol=1e-6)


def trained(model, fit, held_back, threads=1, flip=True, rotate=False):
    with start_run(0, threads, False) as run:
        return train_context(
            replace(model, stages=("boost",), context=None), fit, held_back, Symmetry(flip, rotate), run
        )


def test_without_mirroring_no_box_is_judged_by_its_mirror_image(shapes_model):
    model = trained(shapes_model, make_dataset(8, seed=3), make_dataset(6, seed=4), flip=False)
    assert not model.context.calibration.weights[CUES // 2 : CUES].any()


def test_objects_that_may_be_turned_teach_no_above_and_below(shapes_model):
    stacked = [[[100, 20, 140, 60], [100, 70, 140, 110]]] * 40
    fit = from_arrays([np.zeros((200, 200, 3), np.uint8)] * 40, stacked, [[0, 1]] * 40, shapes_model.classes)
    for rotate in (False, True):
        table = trained(shapes_model, fit, make_dataset(3, seed=4), rotate=rotate).context.layout[0, :, 1]
        assert (table == table[[4, 3, 2, 1, 0, 9, 8, 7, 6, 5, 14, 13, 12, 11, 10, 15]]).all() == rotate


def test_training_gives_one_file_on_any_number_of_threads(shapes_model, tmp_path):
    fit, held_back = make_dataset(20, seed=3), make_dataset(10, seed=4)
    for threads in (1, 2):
        save_model(trained(shapes_model, fit, held_back, threads), tmp_path / f"{threads}.edge")
    assert (tmp_path / "1.edge").read_bytes() == (tmp_path / "2.edge").read_bytes()
    model = load_model(tmp_path / "1.edge")
    assert model.stages == ("boost",) and model.trained_stages == ("boost", "context")  # these signs are unrelated


@pytest.mark.parametrize("case", ["one picture", "one class held back", "no candidates"])
def test_scant_data_still_gives_a_sound_classifier(shapes_model, case):
    scenes = make_dataset(16, seed=5)
    fit = held_back = scenes.subset([0])
    if case == "one class held back":
        rings = [replace(s, difficult=s.class_id != 0) for s in scenes.samples]
        fit, held_back = scenes, Dataset(scenes.classes, tuple(rings[:4]))
    if case == "no candidates":
        tiny = np.zeros((6, 6, 3), np.uint8)
        fit, held_back = scenes, from_arrays([tiny] * 2, [[[0, 0, 5, 5]], []], [["ring"], []], scenes.classes)
    model = trained(shapes_model, fit, held_back)
    assert model.stages == ("boost",)
    for sample in make_dataset(5, seed=6).samples:
        np.testing.assert_array_equal(
            NativeDetector(model).classify(sample.read(), sample.xyxy).class_id, sample.class_id
        )


def test_geometry_does_not_overrule_clear_looks_in_a_frame_of_another_size(shapes_model):
    def by_size(sample):
        """Leave the small rings and the large crosses, so that size alone seems to tell them apart."""
        sides = sample.xyxy[:, 2] - sample.xyxy[:, 0]
        return replace(sample, difficult=sample.class_id != np.where(sides < 55, 0, 2))

    scenes = Dataset(shapes_model.classes, tuple(map(by_size, make_dataset(150, seed=7).samples)))
    detector = NativeDetector(trained(shapes_model, scenes.subset(range(120)), scenes.subset(range(120, 150))))
    for sample in make_dataset(5, seed=8).samples:
        labelled = detector.classify(np.tile(sample.read(), (3, 3, 1)), sample.xyxy)
        np.testing.assert_array_equal(labelled.class_id, sample.class_id)
