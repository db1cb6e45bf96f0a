"""From each older format of the .edge file to the next. A migrated model must find what it always did."""

from __future__ import annotations

from typing import Any

import numpy as np


def _to_format_2(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    manifest.update(class_thresholds={}, duplicate_limits=None, network=None)
    if manifest["boost"] is not None:
        manifest["boost"]["most_zoom"] = 2.0
    parts, scene = manifest["parts"] or {}, manifest["scene"] or {}
    for pair in parts.get("views", []) + scene.get("stars", []):
        for tables in ("generative", "refitted"):
            pair[tables].update(slopes=None, background=None)
    for fusion in parts.get("fusions", []) + scene.get("fusions", []):
        fusion["box_fraction"] = fusion.pop("box_share")


# Entry n takes format n + 1 to the next, by changing the manifest and the arrays in place. Nothing is checked yet.
MIGRATIONS = (_to_format_2,)
FORMAT_VERSION = len(MIGRATIONS) + 1
