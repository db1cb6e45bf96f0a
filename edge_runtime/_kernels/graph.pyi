from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Plan:
    memory_bytes: int
    def view(self, memory: NDArray[np.uint8], index: int) -> NDArray[Any]: ...
    def run(self, memory: NDArray[np.uint8]) -> None: ...

class Graph:
    def __init__(self, specs: Sequence[object], kept: Container[int] = ()) -> None: ...
    def plan(self, columns: int, rows: int) -> Plan: ...

class Module:
    Graph: type[Graph]
