"""VOC matching and AP against a plain version of the devkit's, and COCO AP against pycocotools."""

from dataclasses import replace

import numpy as np
import pytest

from edge_export.data import from_arrays
from edge_export.evaluation import analysis
from edge_export.evaluation.coco_ap import coco_ap
from edge_export.evaluation.metrics import Matches, average_precision, class_aps, judge
from edge_runtime import Detections
from edge_runtime.boxes import iou

CLASSES = ("cat", "dog", "fox")
BLANK = np.zeros((200, 200, 3), np.uint8)


def detections(*rows):
    """Each row is x0, y0, x1, y1, confidence, class."""
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))


def one_picture(boxes, ids, **flags):
    (sample,) = from_arrays([BLANK], [boxes], [ids], CLASSES).samples
    return [replace(sample, **{name: np.array(values, bool) for name, values in flags.items()})]


def random_case(seed, crowds):
    """Crowded pictures with near misses, repeats, and tied confidences and overlaps."""
    rng = np.random.default_rng(seed)
    corners = [rng.integers(0, 12, (rng.integers(0, 9), 2)) * 5 for _ in range(25)]
    boxes = [np.hstack([own, own + rng.integers(4, 14, own.shape) * 5]) for own in corners]
    dataset = from_arrays([BLANK] * 25, boxes, [rng.integers(3, size=len(own)) for own in boxes], CLASSES)
    samples, found = [], []
    for index, sample in enumerate(dataset.samples):
        marked = rng.random(len(sample.xyxy)) < 0.15
        samples.append(replace(sample, difficult=marked, crowd=marked & crowds))
        rows = rng.integers(len(marked), size=12 if index else 400) if len(marked) else []
        near = sample.xyxy[rows] + rng.integers(-2, 3, (len(rows), 4)) * rng.choice([1, 4], (len(rows), 1))
        ids = np.where(rng.random(len(rows)) < 0.8, sample.class_id[rows], 0)
        found.append(detections(*np.column_stack([near, rng.random(len(rows)).round(2), ids]), (0, 0, 9, 9, 0.5, 1)))
    return found, replace(dataset, samples=tuple(samples))


def devkit_aps(found, samples, class_id):
    ranked = [(i, row) for i, own in enumerate(found) for row in np.flatnonzero(own.class_id == class_id)]
    ranked.sort(key=lambda at: -found[at[0]].confidence[at[1]])
    taken, outcomes = set(), []
    for index, row in ranked:
        sample = samples[index]
        overlaps = iou(found[index].xyxy[[row]].astype(float), sample.xyxy.astype(float))[0]
        overlaps = np.append(overlaps * (sample.class_id == class_id), 0)
        best = overlaps.argmax()
        if overlaps[best] < 0.5:
            outcomes.append(False)
        elif not sample.difficult[best]:
            outcomes.append((index, best) not in taken)
            taken.add((index, best))
    hits = np.cumsum(outcomes)
    recall = hits / sum(((s.class_id == class_id) & ~s.difficult).sum() for s in samples)
    precision = hits / np.arange(1, len(hits) + 1)
    area = sum(step * precision[at:].max() for at, step in enumerate(np.diff(recall, prepend=0)))
    return area, np.mean([precision[recall >= tenth / 10].max(initial=0) for tenth in range(11)])


@pytest.mark.parametrize("seed", range(5))
def test_voc_aps_equal_the_devkits(seed):
    found, dataset = random_case(seed, crowds=False)
    ours = np.column_stack([class_aps(found, dataset), class_aps(found, dataset, eleven_point=True)])
    assert ours == pytest.approx(np.array([devkit_aps(found, dataset.samples, k) for k in range(3)]), abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_coco_ap_equals_pycocotools(seed):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    found, dataset = random_case(seed, crowds=True)

    def records(pictures, field, attribute):
        return [
            {"image_id": index, "category_id": int(k), "bbox": [x0, y0, x1 - x0, y1 - y0], "area": 1, field: value}
            for index, own in enumerate(pictures)
            for k, (x0, y0, x1, y1), value in zip(
                own.class_id, own.xyxy.tolist(), getattr(own, attribute).tolist(), strict=True
            )
        ]

    truth = coco.COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(found))],
        "categories": [{"id": index} for index in range(3)],
        "annotations": [box | {"id": n} for n, box in enumerate(records(dataset.samples, "iscrowd", "crowd"), 1)],
    }
    truth.createIndex()
    peer = cocoeval.COCOeval(truth, truth.loadRes(records(found, "score", "confidence")), "bbox")
    peer.evaluate()
    peer.accumulate()
    assert coco_ap(found, dataset) == pytest.approx(peer.eval["precision"][..., 0, -1].mean(axis=1).T, abs=1e-9)


def test_a_recall_of_exactly_three_tenths_reaches_its_point():
    matches = Matches(np.ones(3, np.float32), np.ones(3, bool), np.zeros(3, np.int64), 10)
    assert average_precision(matches) == pytest.approx(0.3)
    assert average_precision(matches, eleven_point=True) == pytest.approx(4 / 11)


def test_detections_in_a_crowd_or_on_a_difficult_box_count_neither_way():
    boxes = [(0, 0, 100, 100), (120, 0, 160, 40), (120, 100, 160, 140)]
    samples = one_picture(boxes, [0, 0, 0], crowd=[1, 0, 0], difficult=[1, 1, 0])
    in_crowd = [(x, 10, x + 15, 25, 0.9, 0) for x in range(0, 100, 20)]
    found = detections(
        *in_crowd, (*boxes[1], 0.8, 0), (*boxes[1], 0.7, 0), (*boxes[2], 0.6, 0), (0, 150, 9, 159, 0.5, 0)
    )
    matches = judge([found], samples).matches(0)
    assert (matches.is_true.tolist(), matches.n_truth) == ([True, False], 1)


def test_a_class_that_a_picture_does_not_label_has_no_false_alarms_there():
    samples = [replace(one_picture([(0, 0, 50, 50)], [0])[0], labelled=frozenset({0}))]
    verdicts = judge([detections((90, 90, 99, 99, 0.9, 1), (90, 90, 99, 99, 0.8, 0))], samples)
    assert verdicts.counts.tolist() == [False, True]


def test_each_kind_of_error_lands_in_its_place_in_the_report():
    boxes = [(0, 0, 20, 20), (50, 0, 90, 40), (100, 100, 180, 180)]
    found = detections((*boxes[0], 0.95, 0), (*boxes[1], 0.85, 1), (0, 150, 20, 170, 0.65, 2), (*boxes[2], 0.25, 1))
    verdicts = judge([found], one_picture(boxes, [0, 0, 1]))
    thresholds = np.full(3, 0.5, np.float32)
    assert analysis.confusion_matrix(verdicts, thresholds, 3).tolist() == [
        [1, 1, 0, 0],
        [0, 0, 0, 1],
        [0] * 4,
        [0, 0, 1, 0],
    ]
    assert [m.cause.name for m in analysis.false_detections(verdicts, thresholds)] == ["WRONG_CLASS", "FALSE_ALARM"]
    assert [(m.class_id, m.confidence) for m in analysis.misses(verdicts, thresholds)] == [(0, 0), (1, 0.25)]
    assert [(band.boxes, band.recall) for band in analysis.by_size(verdicts, thresholds)] == [(1, 1), (1, 0), (1, 0)]
    assert analysis.calibration(verdicts)[1].tolist() == [1, 0, 0, 1]
