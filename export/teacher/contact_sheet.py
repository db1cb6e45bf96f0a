"""One picture of all the labelled ones, to see at a glance which need correcting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from edge_export.data import Sample
from edge_export.data.figures import figure, render, short

_TILE_WIDTH, _COLUMNS, _CAPTION, _GUTTER = 280, 6, 20, 6  # pixels, but for the columns
_LEGEND_INCHES = 0.4
_MOST_TILES = 300
_COLOURS = ("#00e676", "#ff4081", "#00b0ff", "#ffea00", "#ff9100", "#e040fb", "#18ffff", "#ff1744")


def contact_sheet(samples: Sequence[Sample], classes: Sequence[str]) -> bytes:
    """Return a JPEG. Objects have solid boxes and doubtful places dotted ones."""
    shown, columns = samples[:_MOST_TILES], min(_COLUMNS, max(len(samples), 3))
    height = round(_TILE_WIDTH * np.clip(np.median([sample.height / sample.width for sample in shown]), 0.4, 1.4))
    step = np.array([_TILE_WIDTH + _GUTTER, height + _CAPTION])
    sheet = np.full((math.ceil(len(shown) / columns) * step[1], columns * step[0], 3), 255, np.uint8)
    with figure(sheet.shape[1] / 110, sheet.shape[0] / 110 + _LEGEND_INCHES) as drawing:
        drawing.set_layout_engine("none")
        axes = drawing.add_axes((0, 0, 1, 1 - _LEGEND_INCHES / drawing.get_figheight()))
        for index, sample in enumerate(shown):
            scale = min(_TILE_WIDTH / sample.width, height / sample.height)
            across, down = max(round(scale * sample.width), 1), max(round(scale * sample.height), 1)
            x, y = corner = step * divmod(index, columns)[::-1]
            tile = cv2.resize(sample.read(_TILE_WIDTH), (across, down), interpolation=cv2.INTER_AREA)
            sheet[y : y + down, x : x + across] = tile[..., ::-1]
            name = sample.source.stem if isinstance(sample.source, Path) else ""
            axes.text(x, y + down + 2, name if len(name) <= 36 else "…" + name[-35:], va="top", fontsize=7.5)
            for box, class_id, doubtful in zip(sample.xyxy * scale, sample.class_id, sample.difficult, strict=True):
                colour, style = _COLOURS[class_id % len(_COLOURS)], ":" if doubtful else "-"
                place = tuple(corner + box[:2])
                axes.add_patch(
                    Rectangle(place, *(box[2:] - box[:2]), fill=False, color=colour, linestyle=style, linewidth=1.4)
                )
        axes.imshow(sheet, interpolation="none")
        axes.set_axis_off()
        keys = [Line2D([], [], color=_COLOURS[index % len(_COLOURS)], linewidth=3) for index in range(len(classes))]
        names = [*map(short, classes), "doubtful: neither object nor background"]
        title = f"the first {len(shown)} of {len(samples)} pictures" if len(shown) < len(samples) else None
        drawing.legend(
            [*keys, Line2D([], [], color="grey", linestyle=":")],
            names,
            loc="upper left",
            ncols=9,
            frameon=False,
            title=title,
        )
        return render(drawing, "jpeg")
