"""Runs the cascades as scan.pxd does: a few trees on every window, then more and more on the fewer that are left."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edge_runtime.model.boost import DEPTH, GROUP, BoostModel, Cascade

from .graph import Tensor
from .pyramid import Pyramid

_CHUNK = 65536  # windows at a time
_LONGEST_STAGE = 8  # groups of trees between two gatherings of the live windows


@dataclass(frozen=True)
class Hits:
    """The windows that passed, best first, with ties by cascade, level, row and column."""

    boxes: Tensor  # (n, 4) int64, in BOX_UNITs, unclipped
    margins: Tensor  # (n,) int64, above the last rejection threshold
    cascades: Tensor  # (n,) int64


def scan(pyramid: Pyramid, model: BoostModel, effort: int) -> Hits:
    """Score every window of every cascade."""
    graph = pyramid.graph
    found = [
        _run_cascade(pyramid, cascade, effort, pyramid.windows(index)) for index, cascade in enumerate(model.cascades)
    ]
    windows, margins = (graph.concatenate(pieces) for pieces in zip(*found, strict=True))
    cascades = graph.concatenate([graph.zeros(np.int64, own.size) + index for index, (own, _) in enumerate(found)])
    margins = margins.clip(0, np.iinfo(np.int16).max).astype(np.int64)
    order = margins.falling_order()
    return Hits(pyramid.boxes(windows[order], cascades[order]), margins[order], cascades[order])


def _run_cascade(pyramid: Pyramid, cascade: Cascade, effort: int, windows: Tensor) -> list[Tensor]:
    """Return the windows that pass, and their margins. Arrays have a row per test or tree and a column per window."""
    graph, rejection = pyramid.graph, cascade.rejection[effort]
    groups = len(rejection)
    steps = graph.vector(pyramid.stride, 1, pyramid.plane).astype(np.int32)
    offsets = (graph.tensor(cascade.cells.reshape(groups, -1, 2, 3)).astype(np.int32) * steps).reduce("Sum", 3)
    firsts, seconds = offsets[:, :, 0], offsets[:, :, 1]
    thresholds = graph.tensor(cascade.thresholds.reshape(groups, -1)).astype(np.float32)
    leaves = graph.tensor(cascade.leaves.reshape(groups, -1)).astype(np.float32)
    bounds = _stage_bounds(groups)

    # A window carries its margin over the latest threshold, so each group takes off the rise since the one before.
    rises = graph.tensor(np.diff(rejection.astype(np.float32), prepend=np.float32(0))[:, None])

    def run_stage(stage: Tensor, windows: Tensor, margins: Tensor) -> tuple[Tensor, Tensor]:
        start, stop = graph.tensor(bounds[:-1])[stage], graph.tensor(bounds[1:])[stage]
        count = stop - start
        first, second = (pyramid.cells.take(cells[start:stop].reshape(-1, 1) + windows) for cells in (firsts, seconds))
        bits = (first - second - thresholds[start:stop].reshape(-1, 1)).clip(0, 1).reshape(count * GROUP, DEPTH, -1)
        chosen = (2.0 ** np.arange(DEPTH)[None, ::-1] @ bits).astype(np.int32)
        chosen = chosen + (graph.arange(count * GROUP) * 2**DEPTH).astype(np.int32)[:, None, None]
        added = leaves[start:stop].reshape(-1).take(chosen).reshape(count * GROUP, -1)
        so_far = graph.tensor(np.tri(_LONGEST_STAGE), np.float32)[:count, :count]
        trees_so_far = graph.tensor(np.tri(_LONGEST_STAGE).repeat(GROUP, 1), np.float32)[:count, : count * GROUP]
        running = trees_so_far @ added - so_far @ rises[start:stop] + margins
        alive = running.reduce("Min", 0) > 0
        return windows.keep(alive), running[-1].keep(alive)

    def run_stages(some: Tensor) -> list[Tensor]:
        return graph.loop(len(bounds) - 1, run_stage, some, graph.zeros(np.float32, some.size))

    return graph.in_chunks(windows, _CHUNK, run_stages, graph.zeros(np.int32, 0), graph.zeros(np.float32, 0))


def _stage_bounds(groups: int) -> list[int]:
    """Cut the groups into stages that grow by a half. Each group still rejects; the stages only save work."""
    bounds = [0]
    while bounds[-1] < groups:
        bounds.append(min(bounds[-1] + int(np.clip(bounds[-1] // 2, 1, _LONGEST_STAGE)), groups))
    return bounds
