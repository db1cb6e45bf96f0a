from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Doubles: TypeAlias = NDArray[np.float64]
_Longs: TypeAlias = NDArray[np.int64]

class Rescorer:
    def __init__(self, rescoring: object) -> None: ...
    def rescore(self, xyxy: _Floats, given: _Floats) -> tuple[_Floats, _Floats]: ...

class Module:
    Rescorer: type[Rescorer]
    def propagation_limits(self) -> tuple[int, float]: ...
    def relation_limits(self) -> tuple[float, Sequence[float], Sequence[float], Sequence[float]]: ...
    def relate(self, anchors: _Floats, xyxy: _Floats) -> NDArray[np.uint8]: ...
    def propagate_labels(
        self, probabilities: _Doubles, xyxy: _Floats, factors: _Doubles, neighbors: int, is_weighted: bool
    ) -> _Longs: ...
    def trace_changes(
        self,
        alone: _Longs,
        labels: _Longs,
        fixed_at: _Longs,
        trust: _Doubles,
        xyxy: _Floats,
        factors: _Doubles,
        neighbors: int,
    ) -> _Longs: ...
    def classify_jointly(self, priors: _Doubles, xyxy: _Floats, cooccurrence: _Doubles, neighbors: int) -> _Doubles: ...
