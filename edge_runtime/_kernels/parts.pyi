from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .detect import Image

_Bytes: TypeAlias = NDArray[np.uint8]
_Tables: TypeAlias = NDArray[np.int8]
_Shorts: TypeAlias = NDArray[np.int16]
_Ints: TypeAlias = NDArray[np.int32]
_Keys: TypeAlias = NDArray[np.uint64]
_Doubles: TypeAlias = NDArray[np.float64]

class LabelGrid:
    rows: int
    columns: int
    def __init__(self, labels: _Bytes, stride: int) -> None: ...
    def likelihood_map(self, table: _Tables, plane: int) -> _Shorts: ...

class StarKernel:
    margins: tuple[int, int, int, int]
    def __init__(
        self, star: object, costs: _Shorts, reaches: _Ints, skews: _Ints, ratios: NDArray[np.int64]
    ) -> None: ...
    def root_posterior(self, grid: LabelGrid) -> _Ints: ...
    def local_gains(self, grid: LabelGrid, positions: _Ints) -> _Doubles: ...
    def sample_configurations(
        self, grid: LabelGrid, keys: _Keys, samples: int
    ) -> tuple[_Shorts, _Doubles, _Doubles]: ...
    def patchwork_score(self, grid: LabelGrid, placements: _Shorts) -> _Doubles: ...
    def pool_labels(self, grid: LabelGrid, placements: _Shorts, basis: NDArray[np.float32]) -> NDArray[np.float32]: ...

class StarSet:
    parts: int
    def __init__(self, kernels: tuple[StarKernel, ...]) -> None: ...
    def match(
        self,
        image: Image,
        surfaces: _Bytes,
        tried: _Bytes,
        centres: _Doubles,
        steps: _Doubles,
        keys: _Keys,
        slack: int,
        samples: int,
        priors: _Ints | None,
    ) -> tuple[_Ints, _Shorts, _Doubles, _Doubles]: ...

class Module:
    LabelGrid: type[LabelGrid]
    StarKernel: type[StarKernel]
    StarSet: type[StarSet]
    def edge_labels(self, luma: _Bytes, canny: bool) -> _Bytes: ...
    def label_windows(
        self,
        image: Image,
        corners: _Doubles,
        steps: _Doubles,
        rows: int,
        columns: int,
        planes: tuple[int, ...],
        surfaces: _Bytes,
    ) -> _Bytes: ...
    def stretched_planes(self, image: Image) -> tuple[_Bytes, _Bytes, _Bytes]: ...
    def surface_features(self, luma: _Bytes, cb: _Bytes, cr: _Bytes) -> _Shorts: ...
    def classify_surfaces(self, features: _Shorts, hidden: _Tables, output: _Tables) -> _Bytes: ...
    def find_peaks(self, posterior: _Ints, lowest: int) -> _Ints: ...
