"""`edge-runtime inspect`: describe a model, or hand a labelled set to the workstation side."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np

from ..detector import BUNDLED
from ..errors import EdgeError
from ..model import Model
from ..model.boost import CELL
from ..model.file import load_model
from ..model.manifest import encode
from ..stages import EFFORTS

# Entry points of the workstation side: "data" describes a labelled set, and one named after a stage draws it.
_INSPECTORS = entry_points(group="edge_runtime.inspectors")


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument(
        "paths", metavar="DATA|MODEL", nargs="+", help="labelled folders or annotation files, or a model"
    )
    parser.add_argument("--split", metavar="NAME", help="only this split of DATA")
    parser.add_argument("--all", action="store_true", help="list every skipped or repaired item, not the first ten")
    parser.add_argument(
        "--draw", type=Path, metavar="DIR", help="write plots and crops, or a model's parts and context"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    """Describe and print."""
    path = _model_file(args.paths[0]) if len(args.paths) == 1 else None
    if path is None:
        _INSPECTORS["data"].load()(args)
        return
    model = load_model(path)
    facts = {"file": str(path), "bytes": path.stat().st_size, **describe_model(model)}
    print(json.dumps(facts) if args.json else "\n".join(_outline(facts)))
    if args.draw:
        _draw(model, args.draw)


def _model_file(name: str) -> Path | None:
    """Return the model that a name stands for, or None for data. A folder goes before a bundled name."""
    path = Path(name)
    if path.suffix.lower() == ".onnx":
        raise EdgeError(f"{name}: inspect the .edge file that it was exported from")
    if path.suffix.lower() == ".edge" and not path.is_dir():
        return path
    bundled = BUNDLED / f"{path.name}.edge"
    if not path.exists() and not bundled.is_file():
        raise EdgeError(f"{name}: no such folder, file or bundled model")
    return bundled if name == path.name and not path.exists() else None


def describe_model(model: Model) -> dict[str, Any]:
    """Return what a model holds, ready for JSON."""
    stages: dict[str, dict[str, Any]] = {}
    for name in model.trained_stages:
        arrays: dict[str, np.ndarray] = {}
        encode(getattr(model, name), name, arrays)
        stages[name] = {"bytes_unpacked": sum(array.nbytes for array in arrays.values())}
    if model.boost is not None:
        windows: dict[str, list[str]] = {}
        for cascade in model.boost.cascades:
            window = f"{cascade.columns * CELL}x{cascade.rows * CELL} px with {len(cascade.cells)} trees"
            windows.setdefault(" / ".join(model.classes[k] for k in cascade.classes), []).append(window)
        stages["boost"]["windows"] = windows
    if (network := model.network) is not None:
        stages["network"] |= {
            "layers": len(network.layers) - 1,
            "strides": [network.strides[index] for index in network.outputs],
            "input_size": dict(zip(EFFORTS, network.input_sizes, strict=True)),
        }
    return {
        "classes": list(model.classes),
        "stages": list(model.stages),
        "threshold": model.threshold,
        "needs_colour": model.needs_colour,
        "training_images": model.provenance.get("images", len(model.trained_on)),
        "trained_stages": stages,
        "provenance": model.provenance,
    }


def _outline(facts: Mapping[str, Any], depth: int = 0) -> Iterator[str]:
    for key, value in facts.items():
        if value == {}:
            continue
        if isinstance(value, Mapping) and depth < 8:
            yield f"{'  ' * depth}{key}:"
            yield from _outline(value, depth + 1)
        else:
            items = value if isinstance(value, list) else [value]
            text = ", ".join(f"{round(item, 3):g}" if isinstance(item, float) else str(item) for item in items)
            yield f"{'  ' * depth}{key}: {text}"


def _draw(model: Model, folder: Path) -> None:
    drawers = dict.fromkeys(point.load() for point in _INSPECTORS if point.name in model.trained_stages)
    if not drawers:
        raise EdgeError("there is nothing to draw: this model has no parts, scene or context stage")
    folder.mkdir(parents=True, exist_ok=True)
    for draw in drawers:
        for path in draw(model, folder) or ():
            print(f"Wrote {path}", file=sys.stderr)
