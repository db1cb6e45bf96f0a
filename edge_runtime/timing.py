"""Where one frame's time went."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple


class TileProfile(NamedTuple):
    """One tile of one pyramid level. Its seconds are those of the thread that took it."""

    step: float  # frame pixels per pixel of the level
    windows: int  # summed over the cascades
    trees: int  # trees run, times the lanes of the blocks that ran them
    channel_seconds: float
    scan_seconds: float


class FrameProfile:
    """Pass one to `detect`, which fills it anew. Without one, no clock is read."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        """Forget the last frame."""
        self.stages: dict[str, float] = {}  # wall seconds, in running order
        self.hits = self.proposals = self.candidates = 0
        self._tiles: Sequence[tuple[float, int, int, float, float]] = ()
        self._mark = perf_counter()

    @property
    def tiles(self) -> list[TileProfile]:
        """The frame's tiles, finest level first."""
        return [TileProfile(*tile) for tile in self._tiles]

    def lap(self, stage: str) -> None:
        """Give `stage` the time since the last one ended."""
        now = perf_counter()
        self.stages[stage] = self.stages.pop(stage, 0.0) + now - self._mark
        self._mark = now

    def add_spans(self, **seconds: float) -> None:
        """Give stages the times that a kernel measured, and take those out of the current lap."""
        for stage, span in seconds.items():
            self.stages[stage] = self.stages.get(stage, 0.0) + span
            self._mark += span

    def add_native(
        self, spans: Sequence[float], counts: Sequence[int], tiles: Sequence[tuple[float, int, int, float, float]]
    ) -> None:
        """Take `Workspace.measurements()`. Tiles interleave channels and scan, so their wall time is shared out."""
        convert, search, propose, verify, suppress = spans
        self.hits, self.proposals, self.candidates = counts
        self._tiles = tiles
        channels, scan = sum(tile[3] for tile in tiles), sum(tile[4] for tile in tiles)
        fraction = channels / (channels + scan) if channels else 0.0
        self.add_spans(
            convert=convert,
            channels=search * fraction,
            scan=search * (1 - fraction),
            propose=propose,
            verify=verify,
            suppress=suppress,
        )
        self.lap("python")
