"""The co-occurrence table as a heat map."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from numpy.typing import NDArray

from edge_export.data.figures import figure, render, short
from edge_runtime.guard import write_own
from edge_runtime.model import Model

_MOST_NUMBERED = 20  # classes, past which the cells are too small for figures
_MOST_NAMED = 80


def draw_model(model: Model, folder: Path | str) -> list[Path]:
    """Write cooccurrence.png: the paper's table, and beside it the ratio that "ranked" uses. Return its path."""
    if model.context is None:
        return []
    table, names = model.context.cooccurrence, [short(name) for name in model.classes]
    side = float(np.clip(0.42 * len(names) + 1.5, 4, 12))
    with figure(2 * side + 1.5, side) as drawing:
        left, right = drawing.subplots(1, 2)
        _heat_map(left, table, names, "P(class | fixed label)", "Blues", Normalize(0, table.max()))
        lift = table / model.context.prior
        _heat_map(right, lift, names, "P(class | fixed label) / P(class)", "RdBu_r", LogNorm(1 / 10, 10))
        content = render(drawing, "png")
    path = Path(folder) / "cooccurrence.png"
    write_own(path, content)
    return [path]


def _heat_map(
    axes: Axes, values: NDArray[np.floating], names: list[str], title: str, colours: str, scale: Normalize
) -> None:
    image = axes.imshow(values, colours, scale)
    axes.figure.colorbar(image, shrink=0.7, format="%g")
    axes.set(title=title, xlabel="class of another box in the picture", ylabel="fixed label")
    if len(names) <= _MOST_NAMED:
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
    if len(names) <= _MOST_NUMBERED:
        is_dark = image.to_rgba(values)[:, :, :3].mean(axis=2) < 0.5
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if is_dark[row, column] else "black"
            axes.text(column, row, f"{value:.{2 if value < 10 else 0}f}", ha="center", va="center", size=7, color=ink)
