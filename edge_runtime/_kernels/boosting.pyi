from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Bytes: TypeAlias = NDArray[np.uint8]

class Module:
    def gather_columns(self, rows: _Bytes, chosen: NDArray[np.int64]) -> _Bytes: ...
    def rate_tests(
        self, columns: _Bytes, weights: _Floats, slots: _Bytes, nodes: int, pairs: NDArray[np.int32]
    ) -> tuple[_Floats, NDArray[np.int32]]: ...
    def unfold(self, maps: _Floats, high: int, wide: int, stride: int) -> _Floats: ...
    def fold(self, patches: _Floats, maps: _Floats, high: int, stride: int) -> _Floats: ...
