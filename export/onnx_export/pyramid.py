"""Plans a frame's levels as pyramid.pxd does, and stacks their channels into one picture."""

from __future__ import annotations

import numpy as np

from edge_runtime.frames import LONGEST_SIDE
from edge_runtime.model.boost import CELL, CHANNELS, WINDOW_MARGIN, BoostModel
from edge_runtime.network.verifier import boost_engine

from .channels import BOX_UNIT, Channels
from .graph import Tensor
from .sampling import UNIT, Grids


class Pyramid:
    """All levels, finest on top, padded to one width. A window is the flat index of its top left cell in a channel."""

    def __init__(self, channels: Channels, model: BoostModel, effort: int, min_size: float) -> None:
        graph = self.graph = channels.graph
        width, height = channels.octaves.width, channels.octaves.height
        # The largest frame and the smallest objects show every level there is, and how far each box may hang out.
        every = np.array(boost_engine(model).levels(LONGEST_SIDE, LONGEST_SIDE, effort, 1))
        steps = np.unique(every[:, 1])
        self._overhangs = -every[np.unique(every[:, 2], return_index=True)[1], 3:5]  # (cascades, 2), x first
        self._boxes = np.array([(cascade.columns, cascade.rows) for cascade in model.cascades])
        self._reach = self._overhangs.max(axis=0)

        frame_cells = (graph.vector(width, height) * UNIT + CELL * steps[:, None] // 2) / (CELL * steps[:, None])
        fits = (frame_cells[:, None] >= self._boxes - self._overhangs).astype(np.int32).reduce("Min", 2) > 0
        scanned = fits & _coarse_enough(model, effort, min_size, steps, width * height)  # (levels, cascades)
        levels = (scanned.astype(np.int32).reduce("Max", 1) > 0).nonzero()
        self._scanned, self._frame_cells, self._steps = (
            scanned[levels],
            frame_cells[levels],
            graph.tensor(steps)[levels],
        )
        sides = self._frame_cells + 2 * (self._reach + WINDOW_MARGIN)
        self.stride = graph.concatenate([sides[:, 0], graph.vector(1)]).reduce("Max", 0)  # a tiny frame has no level
        step = self._steps[:, None]
        of_level = channels.of_levels(Grids(step * (-CELL * (self._reach + WINDOW_MARGIN)), step * [1, 1]), sides)
        paddings = (self.stride - sides[:, :1]) * [0, 0, 0, 0, 0, 1]

        def add_level(turn: Tensor, cells: Tensor, row_levels: Tensor) -> tuple[Tensor, Tensor]:
            level = levels.size - 1 - turn  # coarsest first, so that little is copied again
            new, rows = graph.add("Pad", of_level(level), paddings[level]), graph.add("Expand", level, sides[level][1:])
            return graph.concatenate([new, cells], 1), graph.concatenate([rows, row_levels])

        nothing = graph.zeros(np.uint8, CHANNELS, 0, self.stride), graph.zeros(np.int64, 0)
        cells, self._row_levels = graph.loop(levels.size, add_level, *nothing)
        self.cells = cells.reshape(-1).astype(np.float32)  # by channel, row and column
        self.plane = self._row_levels.size * self.stride
        tops = graph.add("CumSum", sides[:, 1], 0, exclusive=1)
        # Where the box of a window on each row starts, in its level's cells.
        self._box_rows = graph.arange(self._row_levels.size) - tops[self._row_levels] - self._reach[1]

    def windows(self, cascade: int) -> Tensor:
        """Return a cascade's int32 windows, by level, row and column."""
        overhang = self._overhangs[cascade]
        last = (self._frame_cells + (overhang - self._boxes[cascade]))[self._row_levels]
        rows = self._scanned[:, cascade][self._row_levels] & (self._box_rows >= -overhang[1])
        last_column = self.graph.where(rows & (self._box_rows <= last[:, 1]), last[:, 0], -LONGEST_SIDE)
        columns = (self.graph.arange(self.stride) - self._reach[0]).astype(np.int32)
        inside = (columns <= last_column.astype(np.int32)[:, None]) & (columns >= -overhang[0])
        return self.graph.arange(self.plane).astype(np.int32).keep(inside.reshape(-1))

    def boxes(self, windows: Tensor, cascades: Tensor) -> Tensor:
        """Return the (n, 4) unclipped boxes of windows, in BOX_UNITs."""
        windows = windows.astype(np.int64)[:, None]
        rows = windows / self.stride
        first = self.graph.concatenate([windows % self.stride - self._reach[0], self._box_rows[rows]], 1)
        cells = self.graph.concatenate([first, first + self.graph.tensor(self._boxes)[cascades]], 1)
        return (cells * self._steps[self._row_levels[rows]] * CELL).floor_divide(UNIT // BOX_UNIT)


def _coarse_enough(model: BoostModel, effort: int, min_size: float, steps: np.ndarray, area: Tensor) -> Tensor:
    """Return (levels, cascades): whether a level is the one nearest the smallest size wanted, or a coarser one."""
    sizes = np.array([cascade.size for cascade in model.cascades])
    sixths = np.rint(6 * np.log2(steps / UNIT)) + model.efforts[effort].level_stride / 2
    half_way_up = 2 ** (sixths[:, None] / 6) * sizes
    if min_size:
        return area.graph.tensor(min_size < half_way_up)
    usual = np.array([cascade.smallest[effort] for cascade in model.cascades], np.float64)
    fraction = (area.astype(np.float64).apply("Sqrt") / model.picture_size).minimum(1)
    return (fraction * usual).maximum(np.minimum(usual, sizes / model.most_zoom)) < half_way_up
