from enum import IntEnum
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .graph import Plan

_Floats: TypeAlias = NDArray[np.float32]
_Bytes: TypeAlias = NDArray[np.uint8]
_Ints: TypeAlias = NDArray[np.int32]
_Longs: TypeAlias = NDArray[np.int64]
_Grid: TypeAlias = tuple[int, int, int, int]

class _Frame(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

class Step(IntEnum):
    SCAN = 0
    PROPOSE = 1
    VERIFY = 2
    SUPPRESS = 3

class Image:
    width: int
    height: int
    def __init__(self, frame: _Frame | None = None) -> None: ...
    def load(self, frame: _Frame) -> None: ...
    def plane(self, plane: int, octave: int) -> _Bytes: ...
    def sample(self, plane: int, grid: _Grid, width: int, height: int) -> _Bytes: ...
    def is_grey(self) -> bool: ...

_Image: TypeAlias = Image

class Engine:
    model: Any
    def __init__(self, model: object, plan: Plan) -> None: ...
    def levels(self, width: int, height: int, effort: int, min_size: float = 0) -> list[tuple[int, ...]]: ...
    def verify(self, image: Image, xyxy: ArrayLike) -> _Ints: ...

class Workspace:
    image: Image
    is_full: bool
    def __init__(self, engine: Engine, threads: int) -> None: ...
    def run(
        self,
        frame: _Frame,
        effort: int,
        min_size: float = 0,
        regions: _Floats | None = None,
        until: Step = ...,
        threshold: float = 0,
        overlap: float = 1,
        duplicate_limits: _Floats | None = None,
        timed: bool = False,
    ) -> tuple[_Floats, _Floats, _Longs] | None: ...
    def hits(self) -> tuple[_Floats, _Ints, _Ints]: ...
    def proposals(self) -> _Floats: ...
    def candidates(self) -> tuple[_Floats, _Floats]: ...
    def evidence(self) -> _Floats: ...
    def measurements(self) -> tuple[list[float], tuple[int, ...], list[tuple[float, int, int, float, float]]]: ...

class Scorer:
    image: Image
    memory: _Bytes
    seconds: tuple[float, float]
    def __init__(self, threads: int) -> None: ...
    def run(
        self,
        frame: _Frame | None,
        plan: Plan,
        grid: _Grid,
        scales: _Floats,
        strides: _Ints,
        floor: float,
        core: tuple[float, float, float, float],
    ) -> tuple[_Floats, _Floats]: ...

class Module:
    CONSTANTS: dict[str, Any]
    Engine: type[Engine]
    Image: type[Image]
    Scorer: type[Scorer]
    Step: type[Step]
    Workspace: type[Workspace]
    def crops(self, image: _Image, xyxy: ArrayLike, columns: int, rows: int, margin: int) -> _Bytes: ...
    def running_scores(self, cascade: object, windows: _Bytes) -> NDArray[np.int16]: ...
    def select(
        self,
        xyxy: _Floats,
        logits: _Floats,
        threshold: float,
        overlap: float,
        width: int,
        height: int,
        duplicate_limits: _Floats | None = None,
    ) -> tuple[_Floats, _Floats, _Longs, _Longs]: ...
