"""The pictures of `inspect DATA --draw`: sizes and shapes, and a contact sheet of crops."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from edge_export.data.box_table import BoxTable
from edge_export.data.dataset import Dataset
from edge_export.data.figures import crop, figure, render, short
from edge_runtime.guard import check_replaceable, write_own

_PLOTTED_CLASSES = 10  # as many as have colours of their own
_SHEET_CLASSES = 20  # on one sheet
_CROPS_PER_ROW = 12
_CROP_SIDE = 96
_FEWEST_ROWS = 6
_OUTLINE = (60, 255, 60)


def draw_dataset(dataset: Dataset, folder: Path) -> list[Path]:
    """Write shapes.png and crops.png (then crops-2.png and so on, for many classes), and return their paths."""
    boxes = BoxTable.of(dataset.samples)
    present = np.unique(boxes.class_id).tolist()
    if not present:
        return []
    drawings = {"shapes.png": _shapes(dataset, boxes)}
    for page, start in enumerate(range(0, len(present), _SHEET_CLASSES), 1):
        name = "crops.png" if page == 1 else f"crops-{page}.png"
        drawings[name] = _contact_sheet(dataset, boxes, present[start : start + _SHEET_CLASSES])
    check_replaceable(folder / name for name in drawings)
    for name, content in drawings.items():
        write_own(folder / name, content)
    return [folder / name for name in drawings]


def _shapes(dataset: Dataset, boxes: BoxTable) -> bytes:
    counts = np.bincount(boxes.class_id)
    shown = np.argsort(-counts, kind="stable")[: min(_PLOTTED_CLASSES, np.count_nonzero(counts))]
    picture_sides = np.array([(sample.width, sample.height) for sample in dataset.samples])
    centres = (boxes.xyxy[:, :2] + boxes.xyxy[:, 2:]) / 2 / picture_sides[boxes.image_index]
    with figure(12, 3.6) as drawing:
        size_axes, aspect_axes, place_axes = drawing.subplots(1, 3, width_ratios=(4, 4, 3))
        for axes, values, title in (
            (size_axes, boxes.size, "size: square root of the area (px)"),
            (aspect_axes, boxes.aspect, "shape: width / height"),
        ):
            edges = np.geomspace(values.min() / 1.1, values.max() * 1.1, 36)
            steps = [
                axes.stairs(np.histogram(values[boxes.class_id == k], edges)[0] / counts[k], edges, linewidth=1.5)
                for k in shown
            ]
            axes.set(xscale="log", xlabel=title, ylabel="fraction of the class's boxes")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7) if edges[-1] < 50 * edges[0] else (1, 3)))
            axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        drawing.legend(
            steps,
            [f" {short(dataset.classes[k])} ({counts[k]})" for k in shown],
            loc="outside left upper",
            frameon=False,
        )
        place_axes.hist2d(*centres.T, bins=16, range=((0, 1), (0, 1)), cmap="Blues")
        place_axes.set(xlabel="where box centres lie in the picture", ylim=(1, 0), xticks=(), yticks=())
        place_axes.spines[:].set_visible(True)
        return render(drawing, "png")


def _contact_sheet(dataset: Dataset, boxes: BoxTable, class_ids: list[int]) -> bytes:
    """Show each class from its smallest box to its largest, since wrong labels gather at the ends."""
    rows_per_class = max(_FEWEST_ROWS // len(class_ids), 1)
    rows = []
    for class_id in class_ids:
        own = np.flatnonzero(boxes.class_id == class_id)
        own = own[np.argsort(boxes.size[own], kind="stable")]
        own = own[np.unique(np.linspace(0, len(own) - 1, rows_per_class * _CROPS_PER_ROW).round().astype(int))]
        rows += [(class_id, own[start : start + _CROPS_PER_ROW]) for start in range(0, len(own), _CROPS_PER_ROW)]
    step = _CROP_SIDE + 4
    sheet = np.full((len(rows) * step, _CROPS_PER_ROW * step, 3), 255, np.uint8)
    for row, (_, indices) in enumerate(rows):
        for column, index in enumerate(indices):
            box = boxes.xyxy[index]
            tile = crop(dataset.samples[boxes.image_index[index]], box, _CROP_SIDE, [(box, _OUTLINE)])
            sheet[row * step :, column * step :][:_CROP_SIDE, :_CROP_SIDE] = tile
    with figure(12.5, len(rows) * step / 110 + 0.4) as drawing:
        axes = drawing.subplots()
        axes.imshow(sheet[..., ::-1])
        axes.set_yticks((np.arange(len(rows)) + 0.5) * step, [short(dataset.classes[k]) for k, _ in rows])
        axes.set(xticks=(), title="each class from its smallest box to its largest", frame_on=False)
        axes.tick_params(length=0)
        return render(drawing, "png")
