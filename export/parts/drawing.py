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
from edge_runtime.model.parts import LABEL_CELL, OBJECT_SIZE, SCENE_ZOOM, Plane, Star, StarPair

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
STROKE_CELLS = 2
PANEL_INCHES = 3.4


def draw_model(model: Model, folder: Path | str) -> list[Path]:
    """Write a picture of each class's viewpoints and one of its scene; return their paths."""
    folder = Path(folder)
    written = []
    for class_id, name in enumerate(model.classes):
        figures = {}
        if model.parts and (views := [view for view in model.parts.views if view.class_id == class_id]):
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
    """Lay out (name, stars, plane to show or None for all, box size) as columns: generative above, refitted below."""
    figure = Figure((PANEL_INCHES * max(len(panels), 2), PANEL_INCHES * 2 + 0.6), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize=14)
    figure.supxlabel(
        "Templates show the labels that they favour. Thick outline: root. Dashed: box. Ellipses: 2 sigma.", fontsize=9
    )
    grid = figure.subplots(2, len(panels), squeeze=False, sharex=True, sharey=True)
    for column, (name, pair, plane, box) in zip(grid.T, panels, strict=True):
        shown = np.flatnonzero(pair.generative.planes == plane if plane is not None else pair.generative.planes >= 0)
        for axes, star, kind in zip(column, (pair.generative, pair.refitted), ("generative", "refitted"), strict=True):
            axes.set_title(f"{name}, {kind}", parse_math=False, fontsize=10)
            _draw_star(axes, star, shown, box)
    grid[0, 0].autoscale()
    grid[0, 0].yaxis.set_inverted(True)
    return figure


def _draw_star(axes: Axes, star: Star, shown: NDArray[np.int64], box: tuple[float, ...]) -> None:
    axes.set(facecolor="#15171a", aspect="equal", xticks=[], yticks=[])
    axes.use_sticky_edges = False
    pitch, templates = LABEL_CELL * star.stride, star.templates
    for part in shown.tolist():
        (top, left), (height, width) = star.means[part] * pitch, star.shapes[part] * LABEL_CELL
        table, plane = templates[part].astype(np.float64), Plane(star.planes[part])
        if plane in EDGE_LABELS:
            _draw_edges(axes, table[..., EDGE_LABELS[plane]], left, top)
        else:
            palette = np.array([list(bytes.fromhex(colour)) for colour in PALETTES[plane].split()]) / 255
            votes = table[..., : len(palette)]
            opacity = np.clip(votes.max(axis=2) / max(votes.max(), 1), 0.15, 1)
            pixels = np.dstack([palette[votes.argmax(axis=2)], opacity])
            axes.imshow(pixels, extent=(left, left + width, top + height, top), interpolation="nearest")
        axes.add_patch(Rectangle((left, top), width, height, fill=False, color="#37c871", lw=0.7 if part else 2.5))
        variances, directions = np.linalg.eigh(star.covariances[part])
        angle, centre = np.degrees(np.arctan2(*directions[:, 0])), (left + width / 2, top + height / 2)
        minor, major = 4 * np.sqrt(variances) * pitch
        axes.add_patch(Ellipse(centre, minor, major, angle=angle, fill=False, color="#ff6b5e", lw=0.8))
    axes.add_patch(Rectangle((-box[0] / 2, -box[1] / 2), box[0], box[1], fill=False, color="#ffd84d", ls="--", lw=1))


def _draw_edges(axes: Axes, votes: NDArray[np.float64], left: float, top: float) -> None:
    """Draw a stroke along each edge direction of (rows, columns, directions), as bright as it is favoured."""
    rows, columns = np.array(votes.shape[:2]) // STROKE_CELLS
    blocks = votes[: rows * STROKE_CELLS, : columns * STROKE_CELLS].reshape(
        rows, STROKE_CELLS, columns, STROKE_CELLS, -1
    )
    pooled = blocks.mean(axis=(1, 3))
    y, x, direction = np.nonzero(pooled > 0)
    side, angle = STROKE_CELLS * LABEL_CELL, direction * np.pi / votes.shape[2] + np.pi / 2  # across the gradient
    middle = np.column_stack([left + (x + 0.5) * side, top + (y + 0.5) * side])
    half = np.column_stack([np.cos(angle), np.sin(angle)]) * side / 2
    colours = np.ones((len(y), 4))
    colours[:, 3] = np.minimum(pooled[y, x, direction] / max(np.quantile(pooled, 0.98), 1), 1) ** 2
    axes.add_collection(LineCollection(list(np.stack([middle - half, middle + half], axis=1)), colors=colours, lw=1.2))
