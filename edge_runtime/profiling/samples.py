"""Per-frame times and counters, and their statistics."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from ..timing import FrameProfile
from .schema import FrameFigures, Level, Times, Work

MOST_FRAMES = 4096  # more gives a steadier p99, for 8 bytes a frame and figure


def spread(seconds: Sequence[float]) -> Times:
    """Return the mean, the median, p95 and p99, in milliseconds."""
    milliseconds = 1e3 * np.asarray(seconds, np.float64)
    p50, p95, p99 = np.percentile(milliseconds, (50, 95, 99)).tolist()
    return {"mean_ms": float(milliseconds.mean()), "p50_ms": p50, "p95_ms": p95, "p99_ms": p99}


class Samples:
    """Keeps a uniform random sample of a run's frames, so a long run takes no more memory than a short one."""

    def __init__(self) -> None:
        self.frames = 0
        self._columns: dict[Hashable, array[float]] = {}  # a frame that lacks a key has 0 there
        self._stages: dict[str, None] = {}
        self._steps: set[float] = set()
        self._random = np.random.default_rng(0)

    def add(self, profile: FrameProfile, capture: float, detect: float, latency: float, detections: int) -> None:
        """Take one frame. Times are in seconds."""
        slot = self.frames if self.frames < MOST_FRAMES else int(self._random.integers(self.frames + 1))
        self.frames += 1
        if slot >= MOST_FRAMES:
            return
        row: dict[Hashable, float] = defaultdict(float)
        row.update(frame=capture + detect, detect=detect, latency=latency)
        row.update(hits=profile.hits, proposals=profile.proposals, detections=detections)
        stages = {"capture": capture, **profile.stages}
        # The call checks its arguments before the profile starts, and wraps its result after the last lap.
        stages["python"] = stages.pop("python", 0.0) + max(detect - sum(profile.stages.values()), 0.0)
        for name, seconds in stages.items():
            row["stage", name] = seconds
            self._stages[name] = None
        for tile in profile.tiles:
            self._steps.add(tile.step)
            row["channels", tile.step] += tile.channel_seconds
            row["scan", tile.step] += tile.scan_seconds
            for scope in (tile.step, None):
                row["windows", scope] += tile.windows
                row["trees", scope] += tile.trees
        for key in row.keys() - self._columns.keys():
            self._columns[key] = array("d", bytes(8 * MOST_FRAMES))
        for key, column in self._columns.items():
            column[slot] = row[key]

    def summary(self) -> FrameFigures:
        """Return the figures of the report that come from single frames."""
        return {
            "frames": self.frames,
            "frame": spread(self._column("frame")),
            "detect": spread(self._column("detect")),
            "latency": spread(self._column("latency")),
            "stages": {name: spread(self._column(("stage", name))) for name in self._stages},
            "levels": [self._level(step) for step in sorted(self._steps)],
            "per_frame": {name: self._mean(name) for name in ("hits", "proposals", "detections")},
            **self._work(None),
        }

    def _level(self, step: float) -> Level:
        return {
            "scale": 1 / step,
            **spread(np.add(self._column(("channels", step)), self._column(("scan", step))).tolist()),
            "channels_ms": 1e3 * self._mean(("channels", step)),
            "scan_ms": 1e3 * self._mean(("scan", step)),
            **self._work(step),
        }

    def _work(self, step: float | None) -> Work:
        windows = self._mean(("windows", step))
        return {"windows": windows, "trees_per_window": self._mean(("trees", step)) / windows if windows else None}

    def _column(self, key: Hashable) -> Sequence[float]:
        return self._columns[key][: self.frames] if key in self._columns else [0.0]

    def _mean(self, key: Hashable) -> float:
        return float(np.mean(self._column(key)))
