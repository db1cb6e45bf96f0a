"""From each older format of the .edge file to the next. A migrated model must find what it always did."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

# Entry n takes format n + 1 to the next, by changing the manifest and the arrays in place. Nothing is checked yet.
MIGRATIONS: tuple[Callable[[dict[str, Any], dict[str, np.ndarray]], None], ...] = ()
FORMAT_VERSION = len(MIGRATIONS) + 1
