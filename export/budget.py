"""The time that `--minutes` gives a training."""

from __future__ import annotations

import time
from dataclasses import dataclass


@dataclass
class Budget:
    """While there is one, Ctrl-C ends the learning and keeps what has been learned."""

    deadline: float  # on the monotonic clock
    is_shared: bool  # between boost and the network
    is_stopped: bool = False  # by Ctrl-C

    def seconds_left(self) -> float:
        """It is negative once the budget is overrun."""
        return self.deadline - time.monotonic()
