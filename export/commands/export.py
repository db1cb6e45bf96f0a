"""`edge-runtime export`: a model as an ONNX file, from pixels to boxes."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from edge_export.onnx_export import export
from edge_export.onnx_export.exporting import FORMATS
from edge_runtime.arguments import parse_threshold
from edge_runtime.stages import EFFORTS


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .edge file or a bundled name")
    add("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")
    add("--format", choices=FORMATS, default="boxes", help="yolo: the network alone, in the layout of YOLOv8")
    add(
        "--size",
        metavar="WxH",
        help="declare this input size (default: any size; for yolo, a square that suits the model)",
    )
    add("--threshold", type=parse_threshold, help="lowest confidence, or a=0.3,b=0.5 by class (default: the model's)")
    add("--min-size", type=float, metavar="PIXELS", help="smallest object to look for")
    add("--effort", choices=EFFORTS, default="balanced", help="speed against accuracy (default: balanced)")
    add("--stages", metavar="A,B", help="any of boost, network, context (default: as the model runs)")
    add(
        "--check",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="IMAGE",
        help="also compare with native on these pictures",
    )


def run(args: argparse.Namespace) -> None:
    """Export and print."""
    options = {name: getattr(args, name) for name in ("format", "threshold", "min_size", "effort", "stages", "check")}
    exported = export(args.model, args.output, args.size, **options)
    if exported.stages:
        likeness = "within tolerance of" if "network" in exported.stages else "same as"
        compared = f"{exported.compared} {'cells' if args.format == 'yolo' else 'detections'}"
        checked = f"{likeness} native on the test pictures, {compared}"
        print(f"Wrote {_with_size(exported.path)}: {'+'.join(exported.stages)}; {checked}")
    if exported.parts_path:
        print(f"Wrote {_with_size(exported.parts_path)}: root posterior maps; same as native on test labels")
    for note in exported.notes:
        print(note, file=sys.stderr)


def _with_size(path: Path) -> str:
    return f"{path} ({path.stat().st_size / 1000:,.0f} kB)"
