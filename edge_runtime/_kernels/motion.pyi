from collections.abc import Sequence
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

class _Boxes(Protocol):
    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]

class _Change(IntEnum):
    NOWHERE = 0
    IN_REGIONS = 1
    EVERYWHERE = 2

class _ChangeMap:
    cell: int
    ignored: NDArray[np.uint8]
    def __init__(self, width: int, height: int, smallest: float) -> None: ...
    def sample(self, image: NDArray[np.uint8]) -> None: ...
    def sample_yuv(
        self, y: NDArray[np.uint8], u: NDArray[np.uint8], v: NDArray[np.uint8], full_range: bool
    ) -> None: ...
    def remember(self, boxes: NDArray[np.float32], strong: int) -> None: ...
    def accept_all(self) -> None: ...
    def compare(self, again: Sequence[int]) -> int: ...
    def regions(self) -> NDArray[np.float32]: ...
    def untouched(self) -> list[int]: ...

class Module:
    Change: type[_Change]
    ChangeMap: type[_ChangeMap]
    def combine(
        self, old: _Boxes, kept: list[int], new: _Boxes, overlap: float
    ) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64], list[int], bool]: ...
