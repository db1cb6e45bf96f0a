"""Pictures of the stars, after the paper's figure 1: templates at their means, springs as 2-sigma ellipses."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Rectangle
from numpy.typing import NDArray

from edge_runtime.files import safe_name
from edge_runtime.guard import write_own
from edge_runtime.model import Model
from edge_runtime.model.parts import LABEL_CELL, LABELS, OBJECT_SIZE, SCENE_ZOOM, Plane, Star, StarPair

PALETTES = {
    Plane.COLOURS: "000000 808080 ffffff d62728 7b4a21 ff8c1a f2d91f 2ca02c 2b6fd6 9448c9",
    Plane.SURFACES: "b39b72 6e7480 9fd4ff",
}
PLANE_NAMES = {
    Plane.FINE_EDGES: "edges",
    Plane.CANNY_EDGES: "edges",
    Plane.COLOURS: "colours",
    Plane.SURFACES: "surfaces",
}
EDGE_LABELS = {Plane.FINE_EDGES: slice(7, 15), Plane.CANNY_EDGES: slice(1, 5)}  # whose directions are drawn
PANEL_INCHES = 3.4
MOST_PANELS = 10  # viewpoints of a class


def draw_model(model: Model, folder: Path | str) -> list[Path]:
    """Write a picture of each class's viewpoints and one of its scene; return their paths."""
    folder = Path(folder)
    written = []
    for class_id, name in enumerate(model.classes):
        figures = {}
        if model.parts and (views := [view for view in model.parts.views if view.class_id == class_id][:MOST_PANELS]):
            panels = [(view.name, view, None, (view.width, view.height)) for view in views]
            figures["parts"] = _figure(f"{name}: object models", panels)
        for pair in model.scene.stars if model.scene else ():
            if pair.class_id == class_id:
                planes = sorted(set(pair.generative.planes.tolist()))
                box = (OBJECT_SIZE / SCENE_ZOOM,) * 2
                figures["scene"] = _figure(
                    f"{name}: scene", [(PLANE_NAMES[plane], pair, plane, box) for plane in planes]
                )
        for kind, figure in figures.items():
            written.append(folder / f"{class_id}-{safe_name(name)}-{kind}.png")
            content = io.BytesIO()
            figure.savefig(content, format="png", dpi=100)
            write_own(written[-1], content.getvalue())
    return written


def _figure(title: str, panels: Sequence[tuple[str, StarPair, int | None, tuple[float, ...]]]) -> Figure:
    """Lay out (name, stars, plane to show or None for all, box size) as columns."""
    figure = Figure((PANEL_INCHES * max(len(panels), 2), PANEL_INCHES * 3 + 0.6), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize=14)
    figure.supxlabel(
        "Templates show the labels that they favour. Thick outline: root. Dashed: box. Ellipses: 2 sigma.", fontsize=9
    )
    grid = figure.subplots(3, len(panels), squeeze=False, sharex=True, sharey=True)
    for column, (name, pair, plane, box) in zip(grid.T, panels, strict=True):
        shown = np.flatnonzero(pair.generative.planes == plane if plane is not None else pair.generative.planes >= 0)
        rows = {"generative": pair.generative, "parts and springs": pair.generative, "refitted": pair.refitted}
        for axes, (kind, star) in zip(column, rows.items(), strict=True):
            axes.set_title(f"{name}: {kind}", parse_math=False, fontsize=10)
            axes.set(facecolor="#15171a", aspect="equal", xticks=[], yticks=[])
            axes.use_sticky_edges = False
            _draw_patchwork(axes, star, shown)
        _draw_springs(column[1], pair.generative, shown, box)
    grid[0, 0].autoscale()
    grid[0, 0].yaxis.set_inverted(True)
    return figure


def _draw_patchwork(axes: Axes, star: Star, shown: NDArray[np.int64]) -> None:
    """Draw templates of one plane at their means, averaged where they overlap."""
    corners = np.rint(star.means[shown] * star.stride).astype(int)
    first, last = corners.min(axis=0), (corners + star.shapes[shown]).max(axis=0)
    sums, counts = np.zeros((*(last - first), LABELS)), np.zeros((*(last - first), 1))
    for part, (top, left) in zip(shown, corners - first, strict=True):
        covered = np.s_[top : top + star.shapes[part, 0], left : left + star.shapes[part, 1]]
        sums[covered] += star.templates[part]
        counts[covered] += 1
    table, plane = sums / np.maximum(counts, 1), Plane(star.planes[shown[0]])
    (top, left), (bottom, right) = first * LABEL_CELL, last * LABEL_CELL
    if plane in EDGE_LABELS:
        _draw_edges(axes, table[..., EDGE_LABELS[plane]], left, top)
        return
    palette = np.array([list(bytes.fromhex(colour)) for colour in PALETTES[plane].split()]) / 255
    votes = table[..., : len(palette)]
    opacity = np.clip(votes.max(axis=2) / max(np.quantile(votes, 0.99), 1), 0.15, 1) * (counts[..., 0] > 0)
    axes.imshow(
        np.dstack([palette[votes.argmax(axis=2)], opacity]), extent=(left, right, bottom, top), interpolation="nearest"
    )


def _draw_edges(axes: Axes, votes: NDArray[np.float64], left: float, top: float) -> None:
    """Draw a stroke in each cell of (rows, columns, directions), along the favoured edge and as bright as it is."""
    strength = votes.max(axis=2)
    y, x = np.nonzero(strength > 0)
    angle = votes.argmax(axis=2)[y, x] * np.pi / votes.shape[2] + np.pi / 2  # across the gradient
    middle = np.column_stack([left + (x + 0.5) * LABEL_CELL, top + (y + 0.5) * LABEL_CELL])
    half = np.column_stack([np.cos(angle), np.sin(angle)]) * 0.7 * LABEL_CELL
    colours = np.ones((len(y), 4))
    colours[:, 3] = np.minimum(strength[y, x] / max(np.quantile(strength, 0.96), 1), 1) ** 2
    axes.add_collection(LineCollection(list(np.stack([middle - half, middle + half], axis=1)), colors=colours, lw=1.6))


def _draw_springs(axes: Axes, star: Star, shown: NDArray[np.int64], box: tuple[float, ...]) -> None:
    pitch = LABEL_CELL * star.stride
    for part in shown.tolist():
        (top, left), (height, width) = star.means[part] * pitch, star.shapes[part] * LABEL_CELL
        axes.add_patch(Rectangle((left, top), width, height, fill=False, color="#37c871", lw=0.7 if part else 2.5))
        variances, directions = np.linalg.eigh(star.covariances[part])
        angle, centre = np.degrees(np.arctan2(*directions[:, 0])), (left + width / 2, top + height / 2)
        minor, major = 4 * np.sqrt(variances) * pitch
        axes.add_patch(Ellipse(centre, minor, major, angle=angle, fill=False, color="#ff6b5e", lw=0.8))
    axes.add_patch(Rectangle((-box[0] / 2, -box[1] / 2), box[0], box[1], fill=False, color="#ffd84d", ls="--", lw=1))
