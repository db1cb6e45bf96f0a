from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

class Polygon:
    def __init__(self, corners: NDArray[np.float64]) -> None: ...
    def depth(self, x: float, y: float) -> float: ...
    def meets(self, x0: float, y0: float, x1: float, y1: float) -> bool: ...

class Track:
    id: int
    class_id: int
    hits: int
    misses: int
    strong_hits: int
    strong_run: int
    x: float
    y: float
    width: float
    height: float
    size: float
    step: float
    path: list[tuple[float, float, float, float]]
    box: tuple[float, float, float, float]
    heading: tuple[float, float]
    seen_at: float
    still_since: float
    parked_x: float
    parked_y: float
    parked_for: float
    has_moved: bool
    keyframe: Any
    state: Any
    is_pinned: bool
    def keep(self, keyframe: Any) -> None: ...
    def is_parked(self) -> bool: ...

class _Appearance(Protocol):
    def was_there(self, track: Track) -> bool: ...
    def is_still_there(self, track: Track) -> bool: ...
    def explains_absence(self, track: Track) -> bool: ...

class Tracker:
    tracks: list[Track]
    ended: list[Track]
    unsure: list[int]
    settled: bool
    confirmed: int
    def __init__(self, confirm: int, linger: float, merges_classes: bool, appearance: _Appearance) -> None: ...
    def resume(self, width: float, height: float, grace: float) -> None: ...
    def rest(self, now: float) -> None: ...
    def update(
        self,
        boxes: NDArray[np.float32],
        confidence: NDArray[np.float32],
        classes: NDArray[np.int64],
        strong: int,
        now: float,
    ) -> NDArray[np.int64]: ...

_Polygon: TypeAlias = Polygon
_Tracker: TypeAlias = Tracker

class Module:
    Polygon: type[_Polygon]
    Tracker: type[_Tracker]
    def compare_patches(
        self, a: NDArray[np.uint8], b: NDArray[np.uint8], left: float, top: float, right: float, bottom: float
    ) -> tuple[float, float, float]: ...
