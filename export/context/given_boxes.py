"""`eval --given-boxes`: the paper's experiment, in which every true box is given and only its label is sought."""

from __future__ import annotations

import json
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import ttest_rel
from tqdm import tqdm

from edge_export.data.dataset import Dataset
from edge_export.data.figures import figure, render, short
from edge_export.data.text import table
from edge_runtime.context.evidence import Doubles
from edge_runtime.context.labelling import METHODS
from edge_runtime.context.stage import ContextStage, GivenBoxes
from edge_runtime.detector import Detector, NativeDetector
from edge_runtime.errors import EdgeError
from edge_runtime.guard import write_own
from edge_runtime.model import Model

MEASURES = ("precision", "recall", "f1")
NEIGHBORS = {"1": 1, "2": 2, "3": 3, "all": None}
EVIDENCE = {"co-occurrence": (1, 0), "layout": (0, 1)}  # which of the two strengths of "ranked" is kept
_TITLES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
_LISTED_CHANGES = 8


@dataclass(frozen=True, eq=False)
class Labelling:
    """The label that each method gave to each true box of a set."""

    classes: tuple[str, ...]
    truth: NDArray[np.int64]  # (n,)
    by_method: dict[str, NDArray[np.int64]]
    by_neighbors: dict[str, NDArray[np.int64]]  # "ranked" alone
    by_evidence: dict[str, NDArray[np.int64]]  # "ranked", with one kind of EVIDENCE
    cause: NDArray[np.int64]  # (n,): the fixed label that did most to change a box's under "ranked", or -1

    @property
    def present(self) -> NDArray[np.int64]:
        """The classes that have boxes. Only they are scored."""
        return np.unique(self.truth)

    def scores(self, labels: NDArray[np.int64]) -> dict[str, Doubles]:
        """Return each of MEASURES for each present class."""
        hits, given, true = (
            np.bincount(each, minlength=len(self.classes))[self.present]
            for each in (labels[labels == self.truth], labels, self.truth)
        )
        return dict(zip(MEASURES, (hits / np.maximum(given, 1), hits / true, 2 * hits / (given + true)), strict=True))

    def p_values(self) -> dict[str, float | None]:
        """Return paired, two-tailed t-tests of "ranked" against each other method, over the classes' F1."""
        f1 = {method: self.scores(labels)["f1"] for method, labels in self.by_method.items()}
        ranked = f1.pop("ranked")
        return {
            method: float(ttest_rel(ranked, other).pvalue) if np.ptp(ranked - other) > 1e-9 else None
            for method, other in f1.items()
        }

    def changes(self) -> list[dict[str, Any]]:
        """Return each kind of change that "ranked" made to "none", commonest first."""
        rows = np.column_stack([self.by_method["none"], self.by_method["ranked"], self.cause])
        changed = self.cause >= 0
        right = Counter(map(tuple, rows[changed & (rows[:, 1] == self.truth)].tolist()))
        return [
            dict(zip(("from", "to", "because_of"), (self.classes[each] for each in kind), strict=True))
            | {"boxes": count, "right": right[kind]}
            for kind, count in Counter(map(tuple, rows[changed].tolist())).most_common()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return every figure, ready for JSON. A p-value is None where the classes' differences do not vary."""
        return {
            "boxes": len(self.truth),
            "macro_f1": {method: float(self.scores(labels)["f1"].mean()) for method, labels in self.by_method.items()},
            "methods": {method: self._figures(labels) for method, labels in self.by_method.items()},
            "neighbors": {name: self._figures(labels) for name, labels in self.by_neighbors.items()},
            "evidence": {name: self._figures(labels) for name, labels in self.by_evidence.items()},
            "p_values": self.p_values(),
            "changes": self.changes(),
        }

    def _figures(self, labels: NDArray[np.int64]) -> dict[str, Any]:
        scores = self.scores(labels)
        classes = {
            self.classes[class_id]: {measure: float(scores[measure][index]) for measure in MEASURES}
            for index, class_id in enumerate(self.present)
        }
        means = {measure: float(values.mean()) for measure, values in scores.items()}
        return {**means, "accuracy": float((labels == self.truth).mean()), "classes": classes}

    def __str__(self) -> str:
        by_method = [self.scores(labels) for labels in self.by_method.values()]
        names = [*(self.classes[class_id] for class_id in self.present), "(mean)"]
        boxes = [*np.bincount(self.truth)[self.present].tolist(), len(self.truth)]
        parts = []
        for measure in MEASURES:
            values = np.column_stack([np.append(scores[measure], scores[measure].mean()) for scores in by_method])
            rows = [[name, str(count), *_cells(row)] for name, count, row in zip(names, boxes, values, strict=True)]
            parts.append(table([[_TITLES[measure], "boxes", *self.by_method], *rows]))
        tests = [f"{method} {'-' if p is None else f'p = {p:.2g}'}" for method, p in self.p_values().items()]
        parts.append(f"Paired t-test of the classes' F1, ranked against: {'; '.join(tests)}")
        for title, variants in (("Evidence", self.by_evidence), ("Neighbours", self.by_neighbors)):
            means = np.array([[each.mean() for each in self.scores(labels).values()] for labels in variants.values()])
            rows = [[name, *_cells(row)] for name, row in zip(variants, means, strict=True)]
            parts.append(table([[f"{title}, in ranked", *_TITLES.values()], *rows]))
        if changes := self.changes()[:_LISTED_CHANGES]:
            rows = [[f"{c['from']} -> {c['to']}", c["because_of"], str(c["boxes"]), str(c["right"])] for c in changes]
            parts.append(table([["Commonest changes", "because of", "boxes", "right"], *rows]))
        return "\n\n".join(parts)


def label_given_boxes(detector: Detector, dataset: Dataset) -> Labelling:
    """Label the boxes that are not marked difficult, by every method. `dataset` has the detector's classes."""
    detector = NativeDetector(detector.require_model("labelling given boxes"))
    if not dataset.box_counts().any():
        raise EdgeError("these pictures have no boxes of the model's classes to label")
    stage, columns = ContextStage(detector.model), []
    settings: list[tuple[ContextStage, str, int | None]] = [(stage, method, None) for method in METHODS]
    settings += [(stage, "ranked", count) for count in NEIGHBORS.values()]
    settings += [(_stage_with(detector.model, kept), "ranked", None) for kept in EVIDENCE.values()]
    for sample in tqdm(dataset.samples, "labelling", unit=" pictures", leave=False, disable=None):
        if sample.difficult.all():
            continue
        given = GivenBoxes.of(sample.xyxy[~sample.difficult], sample.width, sample.height)
        alone = stage.examine(detector, sample.read(), given)
        results = [each.label(given, alone, method, neighbors) for each, method, neighbors in settings]
        ranked = results[METHODS.index("ranked")]
        cause = np.append(ranked.class_id, -1)[ranked.data["changed_by"][:, 0]]
        columns.append([sample.class_id[~sample.difficult], cause, *(result.class_id for result in results)])
    truth, cause, *labels = np.hstack(columns)
    rows = iter(labels)
    by_method, by_neighbors, by_evidence = (
        dict(zip(names, rows, strict=False)) for names in (METHODS, NEIGHBORS, EVIDENCE)
    )
    return Labelling(dataset.classes, truth, by_method, by_neighbors, by_evidence, cause)


def _stage_with(model: Model, kept: tuple[int, int]) -> ContextStage:
    context = model.context and replace(model.context, strengths=model.context.strengths * np.array(kept, np.float32))
    return ContextStage(replace(model, context=context))


def draw_neighbourhoods(labelling: Labelling) -> bytes:
    """Return the paper's figures 3 and 4 as one PNG: precision and recall by class and size of neighbourhood."""
    names = [*(short(labelling.classes[class_id]) for class_id in labelling.present), "(mean)"]
    width = 0.8 / len(NEIGHBORS)
    with figure(min(max(0.7 * len(names), 6), 40), 6.5) as drawing:
        for axes, measure in zip(drawing.subplots(2, 1), MEASURES[:2], strict=True):
            for index, (name, labels) in enumerate(labelling.by_neighbors.items()):
                values, places = labelling.scores(labels)[measure], np.arange(len(names)) - 0.4 + index * width
                axes.bar(places, np.append(values, values.mean()), width, align="edge", label=f"k = {name}")
            axes.set(ylabel=measure, ylim=(0, 1))
            axes.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
        title = "Ranked: each fixed label goes to its k nearest boxes"
        drawing.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, title=title)
        return render(drawing, "png")


def report(detector: Detector, dataset: Dataset, folder: Path | None, as_json: bool) -> None:
    """Print the paper's tables 1 to 3. With a folder, write them there too, beside its figures 3 and 4."""
    labelling = label_given_boxes(detector, dataset)
    if detector.require_model("labelling given boxes").context is None:
        print("The model has no stage context, so every method gives the detector's own labels.", file=sys.stderr)
    print(json.dumps(labelling.to_dict()) if as_json else labelling)
    if folder is None:
        print("Add --report DIR for the plots of neighbourhood size.", file=sys.stderr)
        return
    files = {"given-boxes.txt": f"{labelling}\n".encode(), "neighbourhoods.png": draw_neighbourhoods(labelling)}
    for name, content in files.items():
        write_own(folder / name, content)
        print(f"Wrote {folder / name}", file=sys.stderr)


def _cells(values: Doubles) -> list[str]:
    return [f"{value:.3f}" for value in values]
