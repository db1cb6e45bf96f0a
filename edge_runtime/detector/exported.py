"""Runs a file from `edge-runtime export` in onnxruntime."""

from __future__ import annotations

import base64
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..arguments import check_effort, check_min_size, check_threads, check_threshold
from ..detections import Detections
from ..errors import EdgeError, ModelError
from ..frames import Frame, as_bgr, frame_size
from ..model.checks import require
from ..model.file import LARGEST_MODEL
from ..model.onnx_file import (
    FORMAT_VERSION,
    OUTPUTS,
    PRODUCER,
    check_frame_size,
    check_seal,
    open_session,
    unrestricted,
)
from ..native import kernels
from ..stages import parse_stages
from .native import warn_if_grey
from .protocol import Detector, Request


class ExportedDetector(Detector):
    """Takes frames of any size, at any threshold. Its `effort`, `min_size` and `stages` were fixed at export."""

    back_end = "onnxruntime"

    def __init__(self, source: str | os.PathLike[str] | bytes, threads: int = 1) -> None:
        """Open a file, or its content."""
        self.threads = check_threads(threads)
        try:
            self._content = source if isinstance(source, bytes) else _read(Path(source))
            check_seal(self._content)
            self._open()
        except ModelError as error:
            raise ModelError(f"{'the export' if isinstance(source, bytes) else source}: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return ExportedDetector, (self._content, self.threads), self.__getstate__()

    def choose_stages(self, names: str | Iterable[str]) -> tuple[str, ...]:
        chosen = parse_stages(names, self.stages)
        if tuple(name for name in chosen if name != "context" or len(self.classes) > 1) != self.stages:
            raise _fixed("stages", ",".join(self.stages))
        return self.stages

    def find(self, frame: Frame, request: Request) -> Detections:
        self._check_fixed(request.effort, request.min_size)
        check_frame_size(*frame_size(frame), self._finest_step)
        if self._needs_colour:
            warn_if_grey(kernels("detect").Image(frame))
        found = Detections(*self._session.run(OUTPUTS, {"image": as_bgr(frame)}))
        request.lap("onnxruntime")
        return found[found.confidence >= np.float32(request.threshold)]

    def searched_sizes(self, width: int, height: int, request: Request) -> tuple[float, float]:
        """A frame smaller than the training pictures is also searched for somewhat smaller objects."""
        self._check_fixed(request.effort, request.min_size)
        largest = math.sqrt(width * height)
        return min(self._smallest_object, largest), largest

    def _open(self) -> None:
        self._session = open_session(unrestricted(self._content), self.threads)
        texts = self._session.get_modelmeta().custom_metadata_map
        try:
            self._take_settings({name: json.loads(text) for name, text in texts.items() if name != "sha256"})
        except ModelError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"its metadata is damaged ({error!r})") from error

    def _take_settings(self, settings: dict[str, Any]) -> None:
        version = settings["format_version"]
        require(version <= FORMAT_VERSION, f"format version {version} is newer than this release reads: upgrade it")
        require(settings["kind"] == "detector", "it holds root posterior maps; the detector is the file without .parts")
        if version == 1:
            settings |= {"class_thresholds": {}, "duplicate_limits": None}
        self.classes = tuple(settings["classes"])
        self.threshold = check_threshold(settings["threshold"])
        self.class_thresholds = dict(settings["class_thresholds"])
        limits = settings["duplicate_limits"]
        self.overlap, self.duplicate_limits = settings["overlap"], limits and np.array(limits, np.float32)
        self.effort: str = settings["effort"]
        self.min_size: float | None = settings["min_size"]
        self.stages = parse_stages(settings["stages"])
        self.size: tuple[int, int] | None = settings["size"] and tuple(settings["size"])  # as declared: width, height
        self.provenance = settings["provenance"]
        self.trained_on = np.frombuffer(base64.b64decode(settings["trained_on"]), "<u8")
        self._needs_colour = bool(settings["needs_colour"])
        self._finest_step, self._smallest_object = float(settings["finest_step"]), float(settings["smallest_object"])

    def _check_fixed(self, effort: str, min_size: float | None) -> None:
        check_effort(effort)
        if effort not in ("balanced", self.effort):
            raise _fixed("effort", self.effort)
        if min_size is not None and check_min_size(min_size) != self.min_size:
            raise _fixed("min-size", f"{self.min_size:g}" if self.min_size else "the model's default")


def is_export(path: Path) -> bool:
    """Whether a file says that `edge-runtime export` wrote it. The producer's name is near the start."""
    with path.open("rb") as file:
        return PRODUCER.encode() in file.read(32)


def _fixed(option: str, value: str) -> EdgeError:
    return EdgeError(f"this export has {option} fixed at {value}: export again with --{option}, or use the .edge model")


def _read(path: Path) -> bytes:
    require(path.stat().st_size <= LARGEST_MODEL, f"over {LARGEST_MODEL >> 20} MB, so not from `edge-runtime export`")
    return path.read_bytes()
