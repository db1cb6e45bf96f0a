"""From a name or a path to the detector for that kind of file."""

from __future__ import annotations

import os
from pathlib import Path

from ..errors import ModelError
from ..model.file import load_model
from .native import NativeDetector
from .protocol import Detector

BUNDLED = Path(__file__).parents[1] / "models"


def find_model(name_or_path: str | os.PathLike[str]) -> Path:
    """Return the file that a path or a bundled name stands for. A file of that name wins; a folder does not."""
    path = Path(name_or_path)
    if path.is_file():
        return path
    bundled = {file.stem: file for file in BUNDLED.glob("*.edge")}
    if os.fspath(name_or_path) not in bundled:
        raise ModelError(f"{name_or_path}: no such model file; the bundled models are: {', '.join(sorted(bundled))}")
    return bundled[os.fspath(name_or_path)]


def model_files(name_or_path: str | os.PathLike[str]) -> list[Path]:
    """Return the files that `load` may read for this name, for the output guard."""
    return [Path(name_or_path), BUNDLED / f"{Path(name_or_path).name}.edge"]


def load(name_or_path: str | os.PathLike[str], threads: int = 1) -> Detector:
    """Open a bundled model by name, a .edge file, or an .onnx file: an export, or a YOLO in Ultralytics' layouts."""
    path = find_model(name_or_path)
    if path.suffix.lower() != ".onnx":
        return NativeDetector(load_model(path), threads)
    from .exported import ExportedDetector, is_export

    if is_export(path):
        return ExportedDetector(path, threads)
    from .yolo import YoloDetector

    return YoloDetector(path, threads)
